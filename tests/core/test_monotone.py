"""A further finding never lowers a grade, a risk or a flag. The data is simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from molcore import Cases, JointMOL
from molcore.decisions import Costs, DecidingModel, Flag
from molcore.errors import collected_warnings

TYPES = {"note": {"type": "text", "pieces": "sentences"}}
NOTES = ["All is well.", "A deep crack. All is well.", "Some rust. A deep crack.", "Some rust."]


def findings(n_cases, rng):
    case = np.repeat(np.arange(n_cases), rng.integers(1, 4, n_cases))
    columns = {"x": rng.random(len(case)), "note": rng.choice(NOTES, len(case))}
    table = pd.DataFrame({"case": case, "kind": rng.choice([*"abc"], len(case)), **columns})
    return table, rng.random(len(table)) < 0.7


def cases_of(table, in_first, types=None):
    tables = {"first": table[in_first], "second": table[~in_first].drop(columns="note")}
    return Cases.from_findings(tables, "case", range(table["case"].max() + 1), types=types)


@cache
def fitted(base, loss, decided):
    """The grades follow the mean of the findings, so the data itself breaks the rule."""
    table, in_first = findings(170, rng := np.random.default_rng(0))
    level = table.groupby("case")["x"].mean() + rng.normal(0, 0.15, 170)
    y = np.digitize(level, [0.45, 0.55, 0.85])  # a narrow and a rare grade, which AMAE favours
    model = JointMOL("sparse-linear" if base == "pieces" else base, loss=loss, random_state=0)
    if loss != "mae" or decided:
        model = fitted(base, "mae", False).with_same_choices().set_params(loss=loss)
    if decided:
        matrix = [[0, 1, 1, 1], [9, 0, 9, 9], [1, 1, 0, 1], [5, 5, 5, 0]]
        model = DecidingModel(model, [Costs(matrix=matrix), Flag(at_least=2, miss_rate=0.2)])
    with collected_warnings():
        return model.fit(cases_of(table, in_first, TYPES if base == "pieces" else None), y)


@pytest.mark.parametrize(
    ("base", "loss", "decided"),
    [
        *((base, "amae", False) for base in ("auto", "kernel", "trees", "pieces")),
        *(("sparse-linear", loss, True) for loss in ("mae", "amae")),
        *(("sparse-linear", loss, False) for loss in ("mae", "mse", "amae", "oci")),
    ],
)
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), spread=st.sampled_from([1, 1, 100]), gaps=st.booleans())
def test_a_further_finding_lowers_nothing(base, loss, decided, seed, spread, gaps):
    model, rng = fitted(base, loss, decided), np.random.default_rng(seed)
    table, in_first = findings(300, rng)
    more, more_in_first = findings(300, rng)
    more["x"] = (0.5 + spread * (more["x"] - 0.5)).mask(gaps & (rng.random(len(more)) < 0.3))
    with collected_warnings():
        before = model.assess(cases_of(table, in_first))
        after = model.assess(cases_of(pd.concat([more, table]), np.r_[more_in_first, in_first]))
    assert len(set(before.ranks)) > 1
    assert (after.ranks >= before.ranks).all()
    assert (after.proba.cumsum(axis=1) <= before.proba.cumsum(axis=1) + 1e-9).all()
    if decided:
        assert (after.cases["risk"] >= before.cases["risk"] - 1e-9).all()
        assert (after.cases["flag"] >= before.cases["flag"]).all()
