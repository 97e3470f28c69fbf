import numpy as np
import pandas as pd
import pytest

from molcore import Cases, MolError
from molcore._data.splits import group_folds, group_split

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
