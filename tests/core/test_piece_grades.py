"""Learning from the grades of single pieces, and asking for them. All of the data is simulated."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import FunctionTransformer

from molcore import BlendedMOL, Cases, FlatModel, JointMOL, MolError
from molcore.active import CRITERIA, Criterion, suggest
from molcore.columns import open_picture
from molcore.errors import collected_warnings
from molcore.internal import dump_estimator, list_pieces, load_estimator

SCALE = ["sound", "worn", "unsafe"]
FILLER = [f"word{i}" for i in range(150)]
SIGNS = [["paint", "dust"], ["rust", "dent", "leak", "wear"], ["crack", "break", "hole"]]
SENTENCES = {"note": {"type": "text", "pieces": "sentences"}}


class Notes:
    """Notes of sentences, each with a grade. Most are sound, and flaws come together."""

    def __init__(self, n, seed):
        rng = np.random.default_rng(seed)
        texts, ranks = [], []
        for share in rng.beta(0.6, 4, size=n):
            of_note = rng.choice(3, rng.integers(4, 14), p=[1 - share, share * 0.7, share * 0.3])
            words = [
                [*rng.choice(FILLER, rng.integers(3, 9)), rng.choice(SIGNS[r])] for r in of_note
            ]
            texts.append(" ".join(" ".join(each).capitalize() + "." for each in words))
            ranks.append(of_note)
        self.table = pd.DataFrame({"note": texts})
        self.cases = Cases.from_wide(self.table, {"v": ["note"]}, types=SENTENCES)
        self.ranks = np.array([of_note.max() for of_note in ranks])
        self.pieces = list_pieces(self.cases).assign(grade=np.take(SCALE, np.concatenate(ranks)))

    def y(self, n_known):
        return [SCALE[rank] if at < n_known else None for at, rank in enumerate(self.ranks)]

    def fit(self, n_cases, pieces, method=JointMOL, **options):
        model = method("sparse-linear", scale=SCALE, random_state=0, **options)
        return model.fit(self.cases.with_piece_grades(pieces), self.y(n_cases))

    def answers(self, picks):
        return picks[["finding", "start"]].astype(int).merge(self.pieces.astype({"start": int}))

    def errors(self, model):
        above = 1 - model.assess(self.cases).proba.cumsum(axis=1)[:, :-1]
        return above - (self.ranks[:, None] > np.arange(2))

    def rps(self, model):
        return (self.errors(model) ** 2).sum(axis=1).mean()


TRAIN, TEST = Notes(300, 0), Notes(600, 1)
UNGRADED = TRAIN.pieces[TRAIN.pieces["position"] >= 25]
SOME = UNGRADED.sample(300, random_state=0)
POOL, GRADED = TRAIN.cases[25:], TRAIN.cases[:25]


@pytest.fixture(scope="module")
def of_cases():
    return TRAIN.fit(25, None)


@pytest.fixture(scope="module")
def of_pieces():
    return TRAIN.fit(25, SOME)


def test_graded_pieces_follow_their_findings():
    cases = TRAIN.cases.with_piece_grades(SOME)
    moved = Cases.concat([TEST.cases[:3], cases[::-1]]).piece_grades()
    assert (moved["position"] == 3 + 299 - moved["finding"]).all()
    found, given = (
        set(zip(t["finding"], t["start"], t["grade"], strict=True)) for t in (moved, SOME)
    )
    assert found == given
    assert cases.with_piece_grades(None).piece_grades().empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"finding": 999}, "no findings '?999"),
        ({"column": "other"}, "no column 'other' that is cut"),
        ({"end": 0}, "with something between"),
        ({"start": None}, "with something between"),
        ({"view": "w"}, "'w'"),
        ({"grade": "bad"}, "not on the scale"),
        ({"finding": int(np.argmin(TRAIN.ranks)), "grade": "worn"}, "above its finding or its"),
    ],
)
def test_a_grade_that_fits_no_piece_or_contradicts_its_case_is_refused(change, message):
    with pytest.raises(MolError, match=message):
        TRAIN.fit(25, SOME[:1].assign(**change))


def test_graded_pieces_teach_the_grades_of_cases(of_cases, of_pieces):
    assert TEST.rps(of_pieces) < 0.3 * TEST.rps(of_cases)
    stored = load_estimator(dump_estimator(of_pieces))
    assert np.array_equal(TEST.errors(stored), TEST.errors(of_pieces))
    again = of_pieces.with_same_choices().fit(TRAIN.cases.with_piece_grades(SOME), TRAIN.y(25))
    assert np.allclose(TEST.errors(again), TEST.errors(of_pieces), atol=0.1)


def test_cases_stay_calibrated_when_the_doubtful_pieces_are_graded(of_cases):
    model, asked = of_cases, SOME[:0]
    for _ in range(2):
        pool = TRAIN.cases.with_piece_grades(asked)[25:]
        picks = suggest(model, pool, 75, graded=GRADED, query="piece", random_state=0)
        asked = pd.concat([asked, TRAIN.answers(picks)])
        model = TRAIN.fit(25, asked)
    assert not asked.duplicated(["finding", "start"]).any()
    assert (asked["grade"] != "sound").mean() > 2 * (UNGRADED["grade"] != "sound").mean()
    assert np.abs(TEST.errors(model).mean(axis=0)).max() < 0.06
    assert TEST.rps(model) < 0.7 * TEST.rps(TRAIN.fit(25, SOME[:150]))


def test_the_bound_that_a_piece_gives_its_case_is_not_taken_for_a_graded_case(of_pieces):
    worst = SOME["grade"].map(SCALE.index).groupby(SOME["position"]).max()
    at_least = worst.map(SCALE.__getitem__).reindex(range(300))
    model = JointMOL("sparse-linear", scale=SCALE, random_state=0)
    model.fit(TRAIN.cases.with_piece_grades(SOME), TRAIN.y(25), at_least=at_least)
    assert np.array_equal(TEST.errors(model), TEST.errors(of_pieces))


@pytest.mark.parametrize(
    ("n_cases", "options"),
    [
        (0, {}),
        (0, {"method": BlendedMOL, "loss": "amae"}),
        (0, {"context": True}),
        (1, {}),
        (3, {"context": True}),
    ],
)
def test_pieces_are_enough_with_few_graded_cases_or_none(n_cases, options, of_cases):
    model = TRAIN.fit(n_cases, SOME, **options)
    assert TEST.rps(model) < 0.5 * TEST.rps(of_cases)
    assert not load_estimator(dump_estimator(model)).assess(TEST.cases).doubts
    assert len(suggest(model, POOL[:20], 3, query="mixed")) == 3


def test_a_view_that_only_ungraded_cases_have_is_doubted_beside_graded_pieces():
    table = TRAIN.table.assign(depth=np.where(np.arange(300) % 2, 1.0, np.nan))
    cases = Cases.from_wide(table, {"v": ["note"], "pit": ["depth"]}, types=SENTENCES)
    model = JointMOL(scale=SCALE).fit(cases.with_piece_grades(SOME))
    with collected_warnings():
        assert model.assess(cases[:4]).doubts["untrained-view:pit"].tolist() == [0, 1, 0, 1]
    with pytest.raises(MolError):
        FlatModel(scale=SCALE).fit(cases.with_piece_grades(SOME))


def test_a_mild_sentence_does_not_clear_the_paragraph_that_it_is_in():
    types = {"note": {"type": "text", "pieces": "paragraphs"}}
    cases = Cases.from_wide(TRAIN.table, {"v": ["note"]}, types=types)
    mild = UNGRADED[UNGRADED["grade"] == "sound"]
    model = JointMOL("sparse-linear", scale=SCALE, random_state=0)
    model.fit(cases.with_piece_grades(mild), TRAIN.y(25))
    risk = 1 - model.assess(cases).proba[:, 0]
    assert abs(risk.mean() - (TRAIN.ranks[:25] > 0).mean()) < 0.1


def test_sensitivities_through_pieces_equal_finite_differences():
    rng = np.random.default_rng(0)
    words = rng.choice(["rust", "crack", "paint", "dust"], (120, 3), p=[0.1, 0.1, 0.4, 0.4])
    table = pd.DataFrame({"case": np.arange(120) // 2, "note": ["\n".join(w) for w in words]})
    cases = Cases.from_findings(
        {"v": table}, "case", types={"note": {"type": "text", "pieces": "lines"}}
    )
    y = ((words == "rust") + 2 * (words == "crack")).reshape(60, -1).max(axis=1)
    model = JointMOL("sparse-linear", dependence=1.5, random_state=0).fit(cases, y)
    model.pieces_ = pieces = replace(model.pieces_, weights=[0.0, 0.3, -1.0], dependence=2.0)
    ((key, scorer),) = pieces.models.items()
    some = cases[:6]

    def above(change):
        changed = replace(scorer, weights=scorer.weights + change)
        model.pieces_ = replace(pieces, models={key: changed})
        return 1 - model.assess(some).proba[:, 0]

    G = model.sensitivities(some)[:, 0]
    p = above(0.0)
    steps = 1e-5 * np.eye(len(scorer.weights))[:, :, None]
    slopes = np.column_stack([(above(step) - p) / 1e-5 for step in steps])
    expected = slopes / np.sqrt(p * (1 - p))[:, None] * np.linalg.norm(scorer.prior, axis=1)
    assert np.allclose(G @ G.T, expected @ expected.T, rtol=1e-2)


def test_a_sentence_that_is_graded_settles_its_copies(of_pieces):
    copies = ["Word1 word2 word3 rust."] * 30 + ["Word4 word5 word6 crack."] * 20
    pool = Cases.from_wide(pd.DataFrame({"note": copies}), {"v": ["note"]}, types=SENTENCES)

    def gains(cases):
        picks = suggest(of_pieces, cases, 50, query="piece", criteria=["variance-reduction"])
        return picks[picks["position"] < 30]["variance-reduction"]

    answered = pool.with_piece_grades(list_pieces(pool)[:10].assign(grade="worn"))
    assert len(gains(answered)) == 20
    assert gains(answered).max() < gains(pool).max() / 3


def test_a_mix_costs_its_reading_and_never_asks_about_a_piece_and_its_case(of_cases):
    picks = suggest(of_cases, POOL, 999, graded=GRADED, query="mixed", budget=25, random_state=0)
    lengths = TRAIN.table["note"].str.len()
    read = (picks["end"] - picks["start"]).fillna(picks["case"].map(lengths)).to_numpy(float)
    assert np.allclose(picks["cost"], (read + 100) / (lengths[25:].mean() + 100))
    assert 24 < picks["cost"].sum() <= 25
    is_whole = picks["column"].isna()
    assert not set(picks["case"][is_whole]) & set(picks["case"][~is_whole])

    shares = [
        suggest(of_cases, POOL[:60], 20, query="mixed", costs={"piece": cost})["column"]
        .notna()
        .mean()
        for cost in (0.01, 50)
    ]
    assert shares[0] > 0.9 > 0.1 > shares[1]


def test_every_criterion_scores_pieces_or_says_that_it_cannot(of_cases):
    def longest_note(candidates):
        assert len(candidates.points) == len(candidates.proba) == len(candidates)
        return candidates.cases.findings("v")["note"].str.len()

    of_cases_alone = ["decision-doubt", "driver-doubt"]
    for name in CRITERIA.keys() - of_cases_alone:
        assert len(suggest(of_cases, POOL[:20], 3, query="piece", criteria=[name])) == 3
    with pytest.raises(MolError, match="not defined for this model and query"):
        suggest(of_cases, POOL[:20], query="piece", criteria=of_cases_alone)
    for query in ("piece", "mixed"):
        picks = suggest(of_cases, POOL, 1, query=query, criteria=[Criterion("long", longest_note)])
        assert picks["case"][0] == TRAIN.table["note"][25:].str.len().idxmax()


def test_only_open_pieces_are_asked_about(of_cases, monkeypatch):
    notes = ["Dry. Wet.", None, "Old.", "New. Red."]
    table = pd.DataFrame({"case": [0, 1, 1, 2], "note": notes, "grade": [None] * 3 + ["sound"]})
    pool = Cases.from_findings({"v": table}, "case", types=SENTENCES, grades={"v": "grade"})
    pool = pool.with_piece_grades(list_pieces(pool)[:1].assign(grade="worn"))
    for model in (None, of_cases):
        with collected_warnings():
            picks = suggest(model, pool, 9, query="piece")
            assert suggest(model, pool[2:], query="piece").empty
        assert sorted(picks[["case", "finding", "start", "end"]].to_numpy().tolist()) == [
            [0, 0, 5, 9],
            [1, 2, 0, 4],
        ]

    monkeypatch.setattr("molcore.active._queries.MOST_PIECES", 100)
    picks = suggest(of_cases, POOL, 999, query="piece", strategy="random", random_state=0)
    assert 50 < len(picks) == len(TRAIN.answers(picks)) < 150
    assert (picks["case"] == picks["finding"]).all()

    with pytest.raises(MolError, match="no pieces to ask about"):
        suggest(None, Cases.from_wide(TRAIN.table, {"v": ["note"]}), query="piece")


def darkest(cells):
    return np.array([[np.min(open_picture(cell))] for cell in cells], dtype=float)


def test_graded_patches_alone_teach_which_pictures_are_flawed():
    rng, photos, y = np.random.default_rng(0), [], np.arange(40) % 2
    for flawed in y:
        pixels = rng.normal(150, 9, (32, 32))
        pixels[9:11, 21:23] -= 90 * flawed
        Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
        photos.append(file.getvalue())
    column = {"type": "image", "pieces": "patches", "encoder": FunctionTransformer(darkest)}
    cases = Cases.from_wide(
        pd.DataFrame({"photo": photos}), {"v": ["photo"]}, types={"photo": column}
    )
    picks = suggest(None, cases[:20], 40, query="piece", criteria=["diversity"], random_state=0)
    assert (picks["cost"] == 0.25).all()
    is_flaw = (picks["left"] == 20) & (picks["top"] == 8) & (picks["case"] % 2 == 1)
    graded = cases[:20].with_piece_grades(picks.assign(grade=is_flaw.astype(int)))
    risk = JointMOL(random_state=0).fit(graded).predict_proba(cases[20:])[:, 1]
    assert risk[1::2].min() > risk[::2].max()


@pytest.mark.parametrize(("n_cases", "in_time"), [(0, False), (20, False), (20, True)])
def test_pieces_of_several_findings_columns_and_views_are_learned_and_asked(n_cases, in_time):
    notes = TRAIN.table["note"]
    visits = pd.DataFrame(
        {"case": np.arange(200) // 2, "note": notes[:200], "title": "Seen. Done."}
    )
    tables = {
        "pit": pd.DataFrame({"case": range(0, 100, 3), "depth": 1.0}),
        "visit": visits,
        "letter": pd.DataFrame({"case": range(50, 100), "note": notes[200:250].to_numpy()}),
    }
    types = SENTENCES | {"title": SENTENCES["note"]}
    cases = Cases.from_findings(tables, "case", ids=range(100), types=types)
    cases.times = np.arange(100) if in_time else None
    truth = TRAIN.pieces.assign(rank=TRAIN.pieces["grade"].map(SCALE.index))
    of_visits = truth[truth["finding"] < 200].assign(view="visit")
    of_letters = truth[truth["finding"].between(200, 249)].assign(view="letter")
    of_letters["finding"] -= 200
    asked = pd.concat([of_visits[::4], of_letters[::2]])
    ranks = TRAIN.ranks[:200].reshape(100, 2).max(axis=1)
    ranks[50:] = np.maximum(ranks[50:], TRAIN.ranks[200:250])
    y = [SCALE[rank] if at < n_cases else None for at, rank in enumerate(ranks)]

    partly_graded = cases.with_piece_grades(asked)
    model = JointMOL("sparse-linear", scale=SCALE, random_state=0).fit(partly_graded, y)
    with collected_warnings():
        risk = 1 - model.assess(cases).proba[:, 0]
        picks = suggest(model, partly_graded[n_cases:], 40, graded=cases[:n_cases], query="mixed")
    assert roc_auc_score(ranks > 0, risk) > 0.8
    pieces = picks.dropna(subset="column")
    naming = ["view", "finding", "column", "start", "end"]
    assert len(pieces.merge(list_pieces(cases), on=naming)) == len(pieces) > 0
    assert pieces.merge(asked, on=naming).empty
