import copy

import numpy as np
import pandas as pd
import pytest

from molcore import BlendedMOL, Cases, FlatModel, JointMOL
from molcore._methods.case_level import CaseLevelModel, best_joint_share, case_rows
from molcore.datasets import make_synthetic
from molcore.evaluation import all_scores
from molcore.internal import Segments, ViewEncoder


@pytest.fixture(scope="module")
def averaged():
    """Simulated cases whose grade follows the mean of their findings, and not the worst."""
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(900), rng.integers(1, 6, 900))
    table = pd.DataFrame({"case": owner, "x": rng.normal(size=len(owner))})
    y = np.searchsorted([-0.3, 0.4], table.groupby("case")["x"].mean() + rng.normal(size=900) / 8)
    cases = Cases.from_findings({"v": table}, "case")
    return cases[:400], y[:400], cases[400:], y[400:]


@pytest.fixture(scope="module")
def blend(averaged):
    return BlendedMOL("sparse-linear", random_state=0).fit(*averaged[:2])


def test_where_the_max_rule_fails_the_blend_is_as_good_as_flat(averaged, blend):
    rivals = [m.fit(*averaged[:2]) for m in (JointMOL("sparse-linear"), FlatModel(random_state=0))]
    ours, joint, flat = (
        all_scores(m.assess(averaged[2]), averaged[3])["rps"] for m in (blend, *rivals)
    )
    assert ours < 1.1 * flat < 0.7 * joint
    assert blend.joint_share_ < 0.3
    assert not blend.capabilities.monotone


def test_where_the_max_rule_holds_the_blend_is_the_joint_model():
    data = make_synthetic("C2,5H3,5", 300, random_state=0)
    blend, joint = (m(random_state=0).fit(data.cases, data.y) for m in (BlendedMOL, JointMOL))
    assert blend.capabilities.monotone
    assert np.allclose(blend.predict_proba(data.cases), joint.predict_proba(data.cases))


def test_the_grades_of_findings_never_contradict_their_cases(averaged, blend):
    result = blend.assess(averaged[2])
    by_case = result.findings.groupby("case")
    deciding = result.findings.loc[by_case["responsibility"].idxmax(), "grade"]
    assert by_case["grade"].max().tolist() == deciding.tolist() == result.cases["grade"].tolist()
    of_findings, owner = result.by_view["v"].proba, averaged[2].case_index("v")
    assert (of_findings.cumsum(axis=1) > result.proba.cumsum(axis=1)[owner] - 1e-9).all()
    alone = np.bincount(owner)[owner] == 1
    assert np.allclose(of_findings[alone], result.proba[owner[alone]])


def test_the_size_of_a_case_does_not_drag_its_findings_down(blend):
    """The joint part is all but sure of the large case, and the case-level part is not."""
    table = pd.DataFrame({"case": 0, "x": [2.0] * 30 + [-2.0] * 200})
    cases, joint = Cases.from_findings({"v": table}, "case"), copy.copy(blend)
    joint.case_level_, mostly_joint = None, copy.copy(blend)
    mostly_joint.joint_share_ = 0.9
    before, after = (model.assess(cases).by_view["v"].proba for model in (joint, mostly_joint))
    assert np.abs(after - before).max() < 0.11


@pytest.mark.parametrize(("n_groups", "least", "most"), [(4_000, 0.2, 0.3), (4, 0.35, 0.6)])
def test_the_share_is_nearer_the_usual_one_the_fewer_groups_say_otherwise(n_groups, least, most):
    group = np.arange(4_000) % n_groups
    step = np.random.default_rng(0).normal(size=(4_000, 1))
    best_flat_share = 0.75 + np.where(group % 2, 0.6, -0.6)[:, None]
    joint = -best_flat_share * step
    assert least < best_joint_share(joint, joint + step, group, 0.4) < most


def test_a_case_level_model_that_is_outclassed_on_a_sample_is_not_fitted_to_all(monkeypatch):
    sizes, fit = [], CaseLevelModel.fit

    def counted(features, units, rng, **options):
        sizes.append(len(units))
        return fit(features, units, rng)

    monkeypatch.setattr("molcore._methods.case_level.TRIAL_CASES", 200)
    monkeypatch.setattr(CaseLevelModel, "fit", counted)
    data = make_synthetic("C2,5H3,5", 700, random_state=0)
    assert BlendedMOL("kernel", random_state=0).fit(data.cases, data.y).joint_share_ == 1
    assert sizes == [200]


def test_a_cases_row_is_what_pandas_makes_of_its_findings():
    table = pd.DataFrame({"case": [0, 0, 0, 2], "x": [1, np.nan, 4, 2], "kind": list("aabb")})
    cases = Cases.from_findings({"v": table}, "case", ids=range(3))
    X = ViewEncoder.fit(cases, "v").encode(cases.findings("v"))
    row = case_rows({"v": (X, Segments(cases.case_index("v")))}, ["v"], 3)
    numbers, indicators = (
        pd.DataFrame(part).groupby(table["case"]) for part in (X.numbers, X.indicators.toarray())
    )
    expected = pd.concat([numbers.mean(), numbers.min(), numbers.max()], axis=1).reindex(range(3))
    assert row.numbers[:, 0].tolist() == [3, 0, 1]
    assert np.allclose(row.numbers[:, 1:], expected, equal_nan=True, atol=1e-6)
    assert np.allclose(
        row.indicators.toarray(),
        ((indicators.mean() + indicators.max()) / 2).reindex(range(3)).fillna(0),
    )
