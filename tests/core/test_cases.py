import numpy as np
import pandas as pd
import pytest

from molcore import Cases, MolError
from molcore.internal import FeatureTable, group_folds, group_split

MASSES = pd.DataFrame({"exam": ["c", "a", "c"], "size": [1.0, 2.0, 3.0]}, index=[10, 11, 12])


def test_a_wide_view_is_absent_only_where_all_its_own_columns_are_empty():
    table = pd.DataFrame({"x": [1, None, None], "k": [None, "u", ""], "age": [5, 6, 7]})
    cases = Cases.from_wide(table, {"v": ["x", "k"]}, shared=["age"])
    assert cases.counts().ravel().tolist() == [1, 1, 0]
    assert cases.findings("v")["age"].tolist() == [5, 6]


def test_a_present_column_overrides_emptiness():
    table = pd.DataFrame({"x": [1, None], "has": [False, True]})
    assert Cases.from_wide(table, {"v": ["x"]}, present={"v": "has"}).case_index("v").tolist() == [
        1
    ]


@pytest.mark.parametrize(
    ("key", "ids", "labels"),
    [
        ([2, 0, 2], ["c", "a", "c"], [10, 12, 11, 10, 12]),
        (slice(1, None), ["b", "c"], [10, 12]),
        (np.array([True, True, False]), ["a", "b"], [11]),
        (-1, ["c"], [10, 12]),
        ([], [], []),
    ],
)
def test_indexing_keeps_findings_with_their_cases(key, ids, labels):
    part = Cases.from_findings({"mass": MASSES}, "exam", ids=["a", "b", "c"])[key]
    assert part.ids.tolist() == ids
    assert part.findings("mass").index.tolist() == labels
    assert part.ids[part.case_index("mass")].tolist() == MASSES["exam"][labels].tolist()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Cases.from_wide(MASSES, {"m": ["sise"]}), "Did you mean 'size'"),
        (lambda: Cases.from_findings({"m": MASSES}, "exam", ids=["a"]), "'c', which are not in"),
        (lambda: Cases.from_findings({"m": MASSES}, "exam", ids=["a", "c", "a"]), "repeat 'a'"),
        (
            lambda: Cases.from_findings({"m": MASSES, "n": MASSES.assign(exam=1)}, "exam"),
            "is text in the views 'm' but not",
        ),
        (
            lambda: Cases.from_wide(MASSES.assign(p=None), {"m": ["size"]}, present={"m": "p"}),
            "'p' is empty in 10, 11, 12",
        ),
        (
            lambda: Cases.from_wide(MASSES, {"m": ["size"]}, groups=MASSES["exam"][::-1]),
            "another order",
        ),
        (
            lambda: Cases.from_findings({"m": MASSES}, "exam").with_finding_grades(
                {"m": MASSES["size"]}
            ),
            "another order",
        ),
        (lambda: Cases.from_wide(MASSES, {f"v{i}": ["size"] for i in range(201)}), "limit is 200"),
        (
            lambda: Cases.from_findings({"m": MASSES.iloc[[0] * 100_001]}, "exam"),
            "limit is 100,000",
        ),
    ],
)
def test_bad_tables_are_refused(build, message):
    with pytest.raises(MolError, match=message):
        build()


def test_a_grade_of_an_absent_finding_is_refused():
    with pytest.raises(MolError, match="a grade but no features in 3 cases"):
        Cases.from_wide(MASSES.assign(x=None), {"m": ["x"]}, grades={"m": "size"})


def test_tools_that_want_an_array_are_refused_at_once():
    with pytest.raises(TypeError, match="Cases cannot be turned into an array"):
        np.asarray(Cases.from_wide(MASSES, {"m": ["size"]}))


def test_splits_keep_groups_whole():
    rng = np.random.default_rng(0)
    groups = rng.integers(40, size=300)
    folds = group_folds(groups, 3, rng)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(300))
    for train, test in [*folds, group_split(groups, 0.25, rng)]:
        assert not set(groups[train]) & set(groups[test])
        assert 60 < len(test) < 120


def test_joined_cases_keep_their_findings_grades_groups_and_extras():
    graded = MASSES.assign(kind=pd.Categorical(["u", "v", "u"]), grade=[1, 2, 3])
    first = Cases.from_findings({"m": graded}, "exam", grades={"m": "grade"}, groups=["g", "h"])
    other = pd.DataFrame({"exam": ["d"], "kind": pd.Categorical(["t"]), "size": [9]})
    second = Cases.from_findings({"m": other}, "exam", ids=["b", "d"], groups=["h", "i"])
    parts = [part.with_extras({"site": pd.Series(["x"], index=[1])}) for part in (first, second)]
    whole = Cases.concat(parts)
    assert whole.ids.tolist() == ["c", "a", "b", "d"]
    assert whole.groups.tolist() == ["g", "h", "h", "i"]
    assert whole.case_index("m").tolist() == [0, 0, 1, 3]
    assert whole.findings("m").index.tolist() == [10, 12, 11, 0]
    assert whole.findings("m").to_numpy().tolist() == [[1, "u"], [3, "u"], [2, "v"], [9, "t"]]
    assert whole.findings("m")["kind"].dtype == "category"
    assert whole.finding_grades("m").fillna(0).tolist() == [1, 3, 2, 0]
    assert whole.extras["site"].index.tolist() == [1, 3]


def test_groups_that_only_some_joined_cases_have_are_dropped():
    grouped = Cases.from_wide(MASSES, {"m": ["size"]}, groups=MASSES["exam"])
    assert Cases.concat([grouped, Cases.from_wide(MASSES, {"m": ["size"]})]).groups is None


def test_a_frame_of_arrays_keeps_their_dtypes_and_then_holds_the_values():
    arrays = {"x": np.array([1.0, 2.0]), "path": np.array(["a.png", None])}
    table = FeatureTable(arrays, labels=pd.Index([7, 7]))
    assert table.take(np.array([1])).frame.to_dict("index") == {7: {"x": 2.0, "path": None}}
    assert table.frame.dtypes.tolist() == [float, object]
    table.frame["x"] = 5.0
    assert table.array("x").tolist() == [5.0, 5.0]
