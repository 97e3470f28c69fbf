"""Which features matter in each view, and which way they push, by shuffling their values."""

import re
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.splits import sample
from molcore._evaluation.scores import ranked_probability_scores
from molcore._evaluation.variants import variants

MOST_FINDINGS = 2_000
MOST_RICH_FINDINGS = 600
"""Text and pictures are encoded again for each feature that is shuffled."""
MOST_FEATURES = 300
DESCRIBED = 8
FEWEST = 5
SLIGHT = 0.005
"""A change of fewer steps on the scale is not called a push."""
WORD = re.compile(r"\w[\w'-]*")


def feature_importance(
    model: Any, cases: Cases, truth: np.ndarray, rng: np.random.Generator
) -> dict[str, list[dict[str, Any]]]:
    """Per view, {feature, rise, up, down}, by falling rise in the ranked probability score.

    `up` and `down` list the values that raise and lower a finding's grade most, in words, for the
    leading features. The result is empty for very wide data.
    """
    if sum(cases.findings(view).shape[1] for view in cases.views) > MOST_FEATURES:
        return {}
    types = cases.types
    findings = MOST_RICH_FINDINGS if {"text", "image"} & set(types.values()) else MOST_FINDINGS
    rows = sample(len(cases), max(20, int(findings * len(cases) / cases.counts().sum())), rng)
    cases, truth = cases[rows], truth[rows]
    importance: dict[str, list[dict[str, Any]]] = {}
    for view in cases.views:
        if len(rows := np.unique(cases.case_index(view))) < 2:
            continue
        own = cases[rows]
        table = own.findings(view)
        shuffled = [(name, table[name].iloc[rng.permutation(len(table))]) for name in table]
        unchanged = table.columns[0], table.iloc[:, 0]
        usual, *others = variants(model, own, view, [unchanged, *shuffled])
        scores = [ranked_probability_scores(p, truth[rows]).mean() for p, _ in [usual, *others]]
        rises, importance[view] = np.array(scores[1:]) - scores[0], []
        for place, i in enumerate(np.argsort(-rises, kind="stable")):
            name, values = shuffled[i]
            pushes = pd.Series(dtype=float)
            if place < DESCRIBED and types.get(name) != "image":
                pushes = _pushes(table[name], values, others[i][1] - usual[1], types.get(name))
            enough = max(SLIGHT, pushes.abs().max() / 3) if len(pushes) else SLIGHT
            up, down = (p[p > enough].nlargest(4).index.tolist() for p in (pushes, -pushes))
            row = {"feature": str(name), "rise": float(rises[i]), "up": up, "down": down}
            importance[view].append(row)
    return importance


def _pushes(before: pd.Series, after: pd.Series, change: np.ndarray, kind: str | None) -> pd.Series:
    """By label, the mean change in the findings that gained it, or its reverse if they lost it."""
    old, new = (_labels(values, before, kind) for values in (before, after))
    moves = [
        (label, sign * step)
        for had, has, step in zip(old, new, change, strict=True)
        for labels, sign in ((has - had, 1), (had - has, -1))
        for label in sorted(labels)
    ]
    steps = pd.DataFrame(moves, columns=["label", "step"]).groupby("label")["step"]
    # Rare labels are drawn toward 0, so that chance does not put them first.
    return (steps.sum() / (steps.count() + 4 * FEWEST))[steps.count() >= 2 * FEWEST].astype(float)


def _labels(values: pd.Series, among: pd.Series, kind: str | None) -> list[set[str]]:
    """Each value as what a person would call it: a third of the range, a category, or its words."""
    if values.dtype.kind in "iufmM" and among.nunique() > 2:
        names = {"M": ["early dates", "middle dates", "late dates"]}.get(
            values.dtype.kind, ["low values", "middling values", "high values"]
        )
        if values.dtype.kind == "m":
            quarters = (values.dt.total_seconds() // (6 * 3600)).fillna(4).to_numpy(int)
            names, places = ["night", "morning", "afternoon", "evening"], quarters
        else:
            low, high = among.quantile([1 / 3, 2 / 3])
            places = ((values > low).astype(int) + (values >= high) * (values > low)).to_numpy()
        return [{[*names, "empty"][p]} for p in np.where(values.isna(), len(names), places)]
    return [_parts(value, kind) for value in values.tolist()]


def _parts(value: Any, kind: str | None) -> set[str]:
    if isinstance(value, tuple):
        return set(value)
    if pd.isna(value):
        return {"empty"}
    if kind == "text":
        return set(WORD.findall(value.lower()))
    return {f"{value:g}" if isinstance(value, float) else str(value)}
