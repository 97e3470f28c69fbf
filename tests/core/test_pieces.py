"""Sentences and patches as findings. All of the data is simulated."""

import io
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

from molcore import BlendedMOL, Cases, FlatModel, JointMOL, MolError
from molcore.columns import open_picture
from molcore.decisions import Costs, DecidingModel
from molcore.errors import collected_warnings
from molcore.internal import dump_estimator, load_estimator
from molcore.pieces import Cutter, Patches, cut_cell, heat_map
from support import needs_torch

FILLER = [f"word{i}" for i in range(150)]
TYPES = {"note": {"type": "text", "pieces": "sentences"}}


def notes(n, seed):
    """One sentence sets the grade. Its words are harmless when they are in different sentences."""
    rng, rows = np.random.default_rng(seed), []
    for case, grade in enumerate(rng.integers(3, size=n)):
        sentences = [[*rng.choice(FILLER, 5)] for _ in range(rng.integers(4, 12))]
        for word in rng.choice(["rust", "crack"], rng.integers(1, 4)):
            sentences[rng.integers(len(sentences))].append(f"no {word}")
        place = rng.integers(len(sentences))
        sentences[place] = [*rng.choice(FILLER, 4), ["paint", "rust", "crack"][grade]]
        texts = [" ".join(sentence).capitalize() + "." for sentence in sentences]
        start = sum(len(text) + 1 for text in texts[:place])
        rows.append([case, " ".join(texts), grade, start, start + len(texts[place])])
    return pd.DataFrame(rows, columns=["case", "note", "y", "start", "end"])


def cases_of(table, types=TYPES, **options):
    features = table.drop(columns=["y", "start", "end"], errors="ignore")
    return Cases.from_findings({"v": features}, "case", types=types, **options)


def pointing(model, table):
    pieces = model.assess(cases_of(table)).pieces
    top = pieces.loc[pieces.groupby("case")["responsibility"].idxmax()]
    return (top["start"].to_numpy(int) == table["start"])[table["y"] > 0].mean()


TRAIN, TEST = notes(300, 0), notes(200, 1)


@pytest.fixture(scope="module")
def model():
    return JointMOL("sparse-linear", random_state=0).fit(cases_of(TRAIN), TRAIN["y"])


def test_a_deciding_sentence_with_no_familiar_word_and_a_long_text_are_doubted(model):
    harmless = "Word1 word2 no rust."
    texts = [harmless, f"{harmless} Der Träger ist gerissen.", " ".join([harmless] * 200)]
    table = pd.DataFrame({"case": range(3), "note": texts})
    stored = load_estimator(dump_estimator(model), list)
    with collected_warnings():
        doubts = stored.assess(cases_of(table)).doubts
    assert {reason: rows.nonzero()[0].tolist() for reason, rows in doubts.items()} == {
        "unfamiliar-text:note": [1],
        "many-pieces:note": [2],
    }
    assert not model.assess(cases_of(TEST)).doubts


def saved_otherwise(text):
    text = text.replace(". ", ".\r\n", 2).replace(". ", ".<br />", 1)
    text = text.replace("crack", "cra\u00adck").replace("rust", "\u200eru\u200bst")
    return " \r\n\ufeff" + unicodedata.normalize("NFD", text) + "\t"


def test_a_text_has_the_same_chances_however_it_was_saved_and_its_own_places(model):
    clean = TEST[:30].assign(note="Café word1 word2. " + TEST["note"])
    worn = clean.assign(note=clean["note"].map(saved_otherwise))
    expected, found = (model.assess(cases_of(table)) for table in (clean, worn))
    assert np.array_equal(found.proba, expected.proba)
    assert not found.doubts
    for ours, theirs in zip(found.pieces.itertuples(), expected.pieces.itertuples(), strict=True):
        piece = worn["note"][ours.case][ours.start : ours.end]
        visible = unicodedata.normalize("NFC", piece).translate(
            dict.fromkeys([0xAD, 0x200B, 0x200E])
        )
        assert visible == clean["note"][ours.case][theirs.start : theirs.end]


def test_another_cutter_is_given_one_form_of_a_text_and_its_places_are_taken_back():
    class Halves(Cutter):
        def cut(self, cell):
            first, second = cell.split("\n\n")
            yield (0, len(first)), first
            yield (len(first) + 2, len(cell)), second

    note = "  cafe\u0301\r\n\r\n<p>rust\n"
    assert list(cut_cell(Halves(), note)) == [((2, 7), "café", 4), ((11, 18), "<p>rust", 7)]


def test_sentences_grade_better_than_whole_texts_and_point_to_the_one_that_decides(model):
    whole = JointMOL("sparse-linear").fit(cases_of(TRAIN, {"note": "text"}), TRAIN["y"])
    ours, theirs = (-m.score(cases_of(TEST), TEST["y"]) for m in (model, whole))
    assert ours < 0.5 * theirs
    assert pointing(model, TEST) > 0.9
    assert model.summary()["pieces"].startswith("sentences, with")


@pytest.mark.parametrize("decisions", [[], [Costs(under=9)]], ids=["plain", "costs"])
def test_a_finding_has_the_grade_of_its_deciding_piece_and_shares_out_its_responsibility(decisions):
    table = TRAIN.assign(case=TRAIN["case"] // 2, title="Seen. " + TEST["note"].str[:9])[:120]
    cases = cases_of(table.fillna(""), TYPES | {"title": {"type": "text", "pieces": "lines"}})
    model = DecidingModel(BlendedMOL("sparse-linear"), decisions)
    result = model.fit(cases, table.groupby("case")["y"].max()).assess(cases)
    pieces = result.pieces
    assert " ".join(pieces) == "case view finding column grade responsibility chance start end"
    assert set(pieces["column"]) == {"note", "title"}
    by_finding, findings = pieces.groupby("finding"), result.findings
    deciding = pieces.loc[by_finding["responsibility"].idxmax(), "grade"]
    assert by_finding["grade"].max().tolist() == deciding.tolist() == findings["grade"].tolist()
    assert np.allclose(by_finding["responsibility"].sum(), findings["responsibility"])
    assert "pieces" in repr(result)


def test_a_stored_model_cuts_by_itself_in_any_company_and_any_chunks(model, monkeypatch):
    expected = model.assess(cases_of(TEST)).pieces.query("case >= 150").reset_index(drop=True)
    monkeypatch.setattr("molcore._methods.base.CHUNK", 20)
    monkeypatch.setattr("molcore._methods.pieces.CUT_AT_ONCE", 7)
    monkeypatch.setattr("molcore._methods.pieces.ENCODED_AT_ONCE", 7)
    found = load_estimator(dump_estimator(model)).assess(cases_of(TEST[150:], None)).pieces
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.filterwarnings("ignore:.*(is empty in|no word that)")
def test_an_empty_text_has_a_grade_and_no_pieces_and_a_huge_one_is_refused(model):
    result = model.assess(cases_of(pd.DataFrame({"case": [0, 1, 2], "note": [None, " ", "Rust"]})))
    assert not np.isnan(result.proba).any()
    assert result.pieces[["case", "start", "end"]].to_numpy().tolist() == [[2, 0, 4]]
    assert model.assess(cases_of(TEST)[:0]).pieces.empty
    for text in ("Rust. " * 170_000, "Rust\n" * 100_001):
        with pytest.raises(MolError, match=r"Column 'note' of view 'v'.*Split it") as refusal:
            model.assess(cases_of(pd.DataFrame({"case": [0], "note": [text]})))
        assert refusal.value.code == "too-large"


def test_pieces_keep_their_other_features_beside_uncut_views_and_partial_grades():
    rng, n = np.random.default_rng(0), len(TRAIN)
    gauge = pd.DataFrame({"case": np.arange(n + 30), "level": rng.random(n + 30)})
    y = np.maximum(TRAIN["y"].reindex(gauge.index, fill_value=0), 2 * (gauge["level"] > 0.8))
    table = TRAIN[["case", "note"]].assign(site=rng.choice(["a", "b"], n), grade=TRAIN["y"][::9])
    cases = Cases.from_findings(
        {"v": table, "g": gauge}, "case", grades={"v": "grade"}, types=TYPES
    )
    model = JointMOL("sparse-linear", random_state=0).fit(cases, y.mask(y.index < 40), at_least=y)
    assert "site" in model.pieces_.encoders["v/note"].columns
    new = {"v": TEST[["case", "note"]].assign(site="a"), "g": gauge[:200]}
    result = model.assess(Cases.from_findings(new, "case"))
    assert (result.by_view["v"].ranks == TEST["y"]).mean() > 0.8
    assert result.ranks[gauge["level"][:200] > 0.9].min() == 2


def test_large_data_is_learned_from_each_findings_likeliest_pieces(monkeypatch):
    monkeypatch.setattr("molcore._methods.piece_problem.FEWEST_KEPT", 7)
    for name, value in {"TRIAL_CASES": 200, "MOST_BYTES": 1}.items():
        monkeypatch.setattr(f"molcore._methods.piece_fitting.{name}", value)
    model = JointMOL("sparse-linear", random_state=0).fit(cases_of(TRAIN), TRAIN["y"])
    again = model.with_same_choices().fit(cases_of(TRAIN), TRAIN["y"])
    assert again.pieces_.weights == model.pieces_.weights
    assert min(pointing(model, TEST), pointing(again, TEST)) > 0.9


def test_marks_teach_which_of_two_sentences_that_always_come_together_decides():
    y = np.arange(80) % 2
    table = pd.DataFrame({"case": range(80), "note": np.where(y, "We called. It broke.", "Fine.")})
    for start, end in ((0, 10), (11, 20)):
        mark = {"column": "note", "start": start + 2, "end": end - 2}
        marks = [mark if severe and i < 20 else None for i, severe in enumerate(y)]
        cases = cases_of(table).with_deciding_pieces({"v": marks})[::-1]
        pieces = JointMOL("sparse-linear").fit(cases, y[::-1]).assess(cases[:1]).pieces
        assert pieces.set_index("start")["responsibility"][start] > 0.7


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ([], "needs 1 marks"),
        ([{"column": "other", "start": 0, "end": 1}], "must name a column"),
        ([{"column": "note", "start": 3}], "needs 'start', 'end'"),
    ],
)
def test_a_mark_that_says_no_place_is_refused(marks, message):
    with pytest.raises(MolError, match=message):
        cases_of(TEST[:1]).with_deciding_pieces({"v": marks})


def test_pieces_that_do_not_suit_the_column_or_the_method_are_named():
    for pieces, message in (("sentence", "Did you mean 'sentences'"), ("patches", "Use one of")):
        with pytest.raises(MolError, match=message):
            cases_of(TEST, {"note": {"type": "text", "pieces": pieces}})
    flat = FlatModel().fit(cases_of(TEST[:30]), TEST["y"][:30])
    with pytest.raises(MolError, match="has no pieces"):
        _ = flat.assess(cases_of(TEST[:30])).pieces


def saved(pixels, form="PNG", **options):
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def plate(rng, flawed, width=96, height=64):
    """A grey plate, and the middle of its dark spot."""
    pixels, x, y = rng.normal(160, 6, (height, width)), *rng.integers(4, [width - 4, height - 4])
    pixels[y - 4 : y + 4, x - 4 : x + 4] -= 130 * flawed
    return saved(pixels), x, y


def darkest(pictures):
    return np.array([[np.min(open_picture(picture))] for picture in pictures], dtype=float)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("size", [(3, 2), (90, 50), (700, 300)])
def test_patches_cover_the_upright_picture_once(form, size):
    (exif := Image.Exif())[274] = 6  # the camera was on its side
    picture = saved(np.zeros(size[::-1]), form, exif=exif)
    covered = np.zeros(open_picture(picture).size[::-1], int)
    for (left, top, right, bottom), _ in Patches().cut(picture):
        covered[top:bottom, left:right] += 1
        assert 0 < right - left <= 28
        assert 0 < bottom - top <= 28
    assert covered.shape == size
    assert (covered == 1).all()


def test_a_picture_with_too_many_pixels_is_refused_from_its_header():
    Image.new("1", (9_000, 6_000)).save("huge.png")
    with pytest.raises(MolError, match="54,000,000 pixels"):
        Patches().check("huge.png")


def pictures_given_to_the_network(monkeypatch):
    """A list that grows by each picture that the default encoder's network is run on."""
    from transformers import Dinov2Model

    pictures, forward = [], Dinov2Model.forward

    def recording(network, pixel_values, **options):
        pictures.extend(pixel_values)
        return forward(network, pixel_values=pixel_values, **options)

    monkeypatch.setattr(Dinov2Model, "forward", recording)
    return pictures


@pytest.mark.parametrize("pretrained", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_patch_with_the_flaw_decides_in_small_and_in_tiled_pictures(pretrained, monkeypatch):
    column = {"type": "image", "pieces": Patches(tile=96)}
    passes = []
    if pretrained:
        needs_torch()
        passes = pictures_given_to_the_network(monkeypatch)
    else:
        column["encoder"] = FunctionTransformer(darkest)
    rng, y = np.random.default_rng(0), np.arange(16) % 2
    table = pd.DataFrame({"case": range(16), "photo": [plate(rng, flawed)[0] for flawed in y]})
    model = JointMOL("sparse-linear", random_state=0).fit(cases_of(table, {"photo": column}), y)
    assert len(passes) == (16 if pretrained else 0)
    for size in ((96, 64), (288, 192)):
        picture, x, y = plate(rng, True, *size)
        with collected_warnings():
            result = model.assess(cases_of(pd.DataFrame({"case": [0], "photo": [picture]}), {}))
        assert ("many-pieces:photo" in result.doubts) == (size != (96, 64))
        pieces = result.pieces
        top = pieces.loc[pieces["responsibility"].idxmax()]
        assert top["left"] - 6 <= x < top["right"] + 6
        assert top["top"] - 6 <= y < top["bottom"] + 6
    assert len(pieces) == 6 * 64

    Path("plate.png").write_bytes(picture)
    shown = np.asarray(heat_map("plate.png", pieces), dtype=int)
    rows, columns = np.nonzero(shown[:, :, 0] - shown[:, :, 2] > 200)  # the frame
    assert np.abs(np.array([columns.mean(), rows.mean()]) * 288 / 448 - [x, y]).max() < 16
