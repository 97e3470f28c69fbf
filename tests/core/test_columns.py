"""Each type of column, from a table to a stored model's probabilities."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

from molcore import Cases, FlatModel, JointMOL, LocalApproximationMOL, MolError, MolWarning
from molcore._encoding.embedding import WordPairs
from molcore.columns import ColumnType, Encoded, register
from molcore.internal import (
    ViewEncoder,
    describe,
    dump_estimator,
    load_estimator,
    temporary_registrations,
)
from molcore.ordinal import FrankHall

RNG = np.random.default_rng(0)
N = 500
WORDS = RNG.choice(["deep", "wide", "rusty", "crack", "dent", "not"], (N, 3))
DAYS = pd.Timestamp("2015-01-01") + pd.to_timedelta(RNG.integers(2000, size=N), "D")
HOURS = RNG.integers(24, size=N)
LESSONS = {
    "words": ([" ".join(row) for row in WORDS], "text", (WORDS == "deep").any(axis=1)),
    "pairs": (
        [" ".join(row) for row in WORDS],
        "text",
        ["not deep" in " ".join(row) or "not wide" in " ".join(row) for row in WORDS],
    ),
    "tags in lists": (WORDS.tolist(), None, (WORDS == "dent").any(axis=1)),
    "tags in text": (
        [" | ".join(row) for row in WORDS],
        {"type": "tags", "separator": "|"},
        (WORDS == "dent").any(axis=1),
    ),
    "trend": (DAYS.date, None, DAYS.year > 2017),
    "season": (DAYS, None, DAYS.month.isin([11, 12, 1, 2])),
    "weekday": (DAYS.strftime("%m/%d/%Y"), "date", DAYS.day_of_week > 4),
    "night": ([datetime.time(h, 30) for h in HOURS], None, (HOURS > 20) | (HOURS < 4)),
    "clock": ([f"{h % 12 or 12}:10 {'AP'[h // 12]}M" for h in HOURS], "time", HOURS < 6),
}


def cases_of(values, kind=None):
    table = pd.DataFrame({"x": values, "other": 1.0})
    return Cases.from_wide(table, {"v": ["x", "other"]}, types=kind and {"x": kind})


def error(model, cases, y, cut):
    return -model.fit(cases[:cut], y[:cut]).score(cases[cut:], y[cut:])


@pytest.mark.parametrize("lesson", LESSONS)
def test_what_a_type_holds_is_learned_and_survives_storage(lesson):
    values, kind, y = LESSONS[lesson]
    cases, model = cases_of(values, kind), JointMOL("sparse-linear", random_state=0)
    assert error(model, cases, np.asarray(y), 400) <= 0.04
    files = dump_estimator(model)
    assert set(files) == {"estimator.json", "arrays.npz"}
    assert b"molcore" not in files["estimator.json"]
    assert np.array_equal(load_estimator(files).predict_proba(cases), model.predict_proba(cases))
    assert np.allclose(model.predict_proba(cases[[7]]), model.predict_proba(cases)[7], atol=1e-7)


def test_midnight_is_between_its_neighbours():
    cases = cases_of(["23:59", "00:01", "12:00"], "time")
    X = ViewEncoder.fit(cases, "v").transform(cases.findings("v"))
    assert np.linalg.norm(X[0] - X[1]) < 0.02 < 2 < np.linalg.norm(X[0] - X[2])


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        (["01/02/2020", "03/04/2020"], "date", "day-first or month-first"),
        (["13/02/2020", "02/13/2020"], "date", "cannot be read"),
        (["25:00", "1:00"], "time", "times of day"),
        ([1.5, 2.5], "image", "paths or the bytes"),
        (["a", "b"], "txt", "Did you mean 'text'"),
        (["a", "b"], {"type": "text", "encoder": "letters"}, "no encoder 'letters'"),
        ([1, 2], {"type": "number", "encoder": "an/encoder"}, "only text or pictures"),
    ],
)
def test_what_a_type_cannot_take_is_refused(values, kind, message):
    with pytest.raises(MolError, match=message):
        JointMOL().fit(cases_of(values, kind), [0, 1])


def test_the_order_of_dates_that_training_proved_holds_for_later_ones():
    encoder = ViewEncoder.fit(cases_of(["13/02/2020", "01/02/2020"], "date"), "v")
    later = encoder.measures(cases_of(["03/02/2020"]).findings("v"))
    assert later["x", "weekday"].tolist() == ["Monday"]


def test_word_pairs_are_scikit_learns_tf_idf():
    texts = [*LESSONS["words"][0], "", "Unheard of"]
    settings = {"min_df": 2, "sublinear_tf": True, "token_pattern": r"\w+"}
    parts = [TfidfVectorizer(ngram_range=(n, n), **settings).fit_transform(texts) for n in (1, 2)]
    stems = [re.sub(r"(\w{1,5})\w*", r"\1ø", text) for text in texts]
    parts.append(TfidfVectorizer(**settings).fit_transform(stems))
    expected = np.hstack([part.toarray() for part in parts])
    assert np.allclose(WordPairs().fit_transform(texts).toarray(), expected, atol=1e-6)
    assert WordPairs().fit_transform(["one", "two"]).shape == (2, 0)


def test_an_encoder_learns_from_training_alone_and_strange_text_is_warned_of():
    values, _, y = LESSONS["words"]
    cases = cases_of([*values, "zebra stripes", "zebra stripes"], "text")
    model = JointMOL("sparse-linear").fit(cases, [*y * 1, None, None])
    assert "zebra" not in model.encoders_["v"].embeddings["x"].transformer.terms_
    with pytest.warns(MolWarning, match="no word that is familiar from training in 2 findings"):
        model.predict(cases)


@pytest.mark.parametrize(
    "model", [JointMOL("sparse-linear"), LocalApproximationMOL(FrankHall(LogisticRegression(C=99)))]
)
def test_each_of_many_categories_keeps_its_own_grade(model):
    code = np.random.default_rng(0).integers(150, size=2500)
    assert error(model, cases_of([f"k{c}" for c in code]), code % 3, 2000) < 0.02


def test_rare_categories_are_told_apart_in_the_dense_matrix_too():
    cases = cases_of([f"k{c}" for c in range(900)])
    X = ViewEncoder.fit(cases, "v").transform(cases.findings("v"))
    assert X.shape[1] < 600
    assert len(np.unique(X, axis=0)) == 900


@pytest.mark.parametrize("gap", " -")
def test_a_new_category_borrows_from_those_that_share_its_words(gap):
    names = [state + gap + part for state in ("broken", "dirty") for part in "abcdefg"] * 10
    model = JointMOL("sparse-linear").fit(cases_of(names), ["broken" in name for name in names])
    with pytest.warns(MolWarning, match="Only their words count"):
        assert model.predict(cases_of(["broken z", "dirty z"])).tolist() == [True, False]


@pytest.mark.parametrize("base", ["kernel", None], ids=["joint", "svm"])
@pytest.mark.parametrize("damage", ["wild", "sentinel", "skew"])
def test_wild_values_sentinels_and_skew_cost_next_to_nothing(damage, base):
    x = np.random.default_rng(0).random(700)
    y = np.searchsorted([0.3, 0.7], x)
    if damage == "skew":
        x = np.exp(18 * x)
    else:
        x[: 1 if damage == "wild" else 40] = 9999999999 if damage == "wild" else -999999
    model = JointMOL(base, random_state=0) if base else LocalApproximationMOL()
    assert error(model, cases_of(x), y, 400) < 0.05


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, lambda t: t.convert_dtypes(dtype_backend="pyarrow")]
)
def test_polars_and_arrow_tables_give_the_same_model(convert):
    table = pd.DataFrame({"case": np.arange(N) // 2, "n": HOURS, "kind": WORDS[:, 0], "on": DAYS})
    table = table.assign(n=table["n"].where(HOURS > 1), kind=table["kind"].where(HOURS < 22))
    y, found = HOURS[::2] > 9, []
    for given in (table, convert(table)):
        many, wide = (
            Cases.from_findings({"v": given}, "case"),
            Cases.from_wide(given, {"v": ["kind"]}),
        )
        proba = (
            JointMOL("sparse-linear", random_state=0).fit(many, pl.Series(y)).predict_proba(many)
        )
        found.append(np.append(proba, wide.counts()))
    assert np.allclose(*found)


def test_values_are_shown_as_people_write_them():
    row = {"n": 1 / 3, "on": DAYS[0], "at": datetime.time(9, 5), "tags": ("b", "a"), "none": None}
    cases = Cases.from_wide(pd.DataFrame([row]), {"v": list(row)})
    shown = {"n": "0.333333", "on": str(DAYS[0].date()), "at": "09:05", "tags": "a; b"}
    assert describe(cases, "v") == [shown]


@pytest.mark.parametrize(
    ("others", "keys", "gap"),
    [
        ("管道 阀门 表面 检查 今天", "完好 锈蚀 断裂", ""),
        ("配管 を 点検 した バルブ", "正常 さび 亀裂", ""),
        ("ท่อ วาล์ว ตรวจ วันนี้ ผนัง", "ปกติ สนิม แตก", ""),
        ("पाइप सतह जाँच आज दीवार", "नाली नीला नाला", " "),
        ("குழாய் சுவர் இன்று", "பல பால் பலி", " "),
    ],
    ids=["Chinese", "Japanese", "Thai", "Hindi", "Tamil"],
)
def test_a_word_is_learned_in_any_script(others, keys, gap):
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    texts = [
        gap.join(rng.permutation([*rng.choice(others.split(), 5), keys.split()[k]])) for k in y
    ]
    assert error(JointMOL("sparse-linear", random_state=0), cases_of(texts, "text"), y, 200) < 0.05


@pytest.mark.parametrize("kind", ["category", "tags"])
def test_another_spelling_is_the_category_of_training(kind):
    names = ["Black ice", "01", "Aa", "AA"]
    model = JointMOL("sparse-linear").fit(cases_of(names * 20, kind), [0, 1, 2, 3] * 20)
    assert model.predict(cases_of(["BLACK  ICE", "1", "Aa", "AA"], kind)).tolist() == [0, 1, 2, 3]


def test_only_what_training_makes_surprising_marks_a_case():
    n = np.arange(200)
    table = pd.DataFrame(
        {
            "surface": np.where(n % 2, "wet", "dry"),
            "city": [f"c{i // 20}" for i in n],
            "depth": n % 7 * 1.0,
            "year": 2018 + n % 2,
            "width": n % 5 * 1.0,
        }
    )
    views = {"v": ["surface", "city", "depth", "year"], "w": ["width"]}
    model = JointMOL("sparse-linear").fit(Cases.from_wide(table, views, groups=n // 20), n % 2)
    new = table[:7].assign(city="elsewhere", year=2030)
    new.loc[0, "surface"], new.loc[1, "surface"] = "icy", None
    new.loc[2, "depth"], new.loc[3, "depth"], new.loc[4, "width"] = 700, np.nan, np.nan
    with pytest.warns(MolWarning):
        doubts = model.assess(Cases.from_wide(new, views)).doubts
    assert {reason: np.flatnonzero(marked).tolist() for reason, marked in doubts.items()} == {
        "new-category:surface": [0],
        "column-empty:surface": [1],
        "out-of-range:depth": [2],
        "column-empty:depth": [3],
        "column-empty:w": [4],
    }


def test_encoded_columns_know_their_source_and_unit():
    table = pd.DataFrame(
        {"depth": [1, 30, np.nan], "on": DAYS[:3], "kind": list("aab"), "note": ["x y", "x", "z"]}
    )
    encoder = ViewEncoder.fit(
        Cases.from_wide(table, {"v": list(table)}, types={"note": "text"}), "v"
    )
    X, columns = encoder.encode(table), encoder.encoded_columns()
    numbers, indicators = (
        [(c.column, c.value) for c in columns[p]] for p in ("numbers", "indicators")
    )
    assert numbers == [("depth", ""), ("depth", "empty"), ("on", "trend"), *2 * [("on", "season")]]
    assert columns["numbers"][0].encode(np.array([30.0])) == X.numbers[1, 0]
    first = [indicators[j] for j in X.indicators[[0]].indices]
    assert first == [("on", DAYS[0].day_name()), ("kind", "a"), ("note", "x"), ("note", "x…")]


def test_a_type_from_outside_is_registered_in_one_call():
    @dataclass
    class Bearing(ColumnType):
        name = "bearing"

        @classmethod
        def fit(cls, column):
            return cls()

        def values(self, column):
            return column.map({"N": 0, "E": 90, "S": 180, "W": 270}).to_numpy(float)

        def encode(self, values):
            return Encoded.of(numbers=np.cos(np.radians(values))[:, None])

    with temporary_registrations():
        register(Bearing)
        model = JointMOL("kernel").fit(cases_of(list("NS" * 9), "bearing"), [0, 1] * 9)
        stored = load_estimator(dump_estimator(model))
        assert stored.predict(cases_of(list("SN"))).tolist() == [1, 0]


def embedded(texts):
    """A vector for each text, which is a number."""
    return np.array([np.random.default_rng(int(text)).normal(size=48) for text in texts])


@pytest.mark.parametrize("model", [JointMOL("trees"), JointMOL("trees", context=True), FlatModel()])
def test_trees_grade_repeated_values_alike_alone_and_in_company(model):
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(400), rng.integers(1, 5, 400))
    note, depth = rng.integers(8, size=(2, len(owner)))
    findings = pd.DataFrame({"case": owner, "note": note.astype(str), "depth": depth / 7})
    y = np.digitize(np.bincount(owner, note % 3 + depth / 7) + rng.normal(0, 0.5, 400), [2, 4])
    types = {"note": {"type": "text", "encoder": FunctionTransformer(embedded)}}
    cases = Cases.from_findings({"flaw": findings}, "case", types=types)
    together = model.set_params(random_state=0).fit(cases, y).predict_proba(cases)
    alone = np.vstack([model.predict_proba(cases[[case]]) for case in range(60)])
    assert np.allclose(alone, together[:60], atol=1e-6)
