"""The scores of parts of the cases: by the values of columns, by group, and the unusual apart."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from molcore._evaluation.scores import ScoredCases, all_scores
from molcore._privacy import is_common
from molcore._statistics import share_interval
from molcore.decisions._base import decision_scores
from molcore.inspection._values import EMPTY, is_ordered, label_of, round_quantiles

MOST_LABELS = 60
MOST_BINS = 12
MOST_PATTERNS = 6
FEWEST_ERRORS = 20
OTHERS = "(all others)"
ANY_NUMBER = "(any number)"


def by_values(
    test: ScoredCases, columns: Sequence[pd.Series], *, records: bool
) -> list[dict[str, Any]]:
    """A row for each value of a column, or each combination of several columns' values.

    A column is indexed by the position of the case, which counts under each value that it has.
    The rarest values beyond `MOST_LABELS` are put together. Unless `records` are wanted, so are
    those that may not be shown.
    """
    everyone = pd.DataFrame(index=pd.RangeIndex(len(test.truth)))
    groups = None if records else test.groups
    labels = [_binned(column, groups).rename(i) for i, column in enumerate(columns)]
    table = reduce(pd.DataFrame.join, labels, everyone).fillna(EMPTY)
    parts = {
        " & ".join(key): members.index.unique()
        for key, members in table.groupby(list(table), observed=True)
    }
    by_size = sorted(parts, key=lambda name: -len(parts[name]))
    shown = {
        name for name in by_size[:MOST_LABELS] if records or is_common(parts[name], test.groups)
    }
    rare = [parts.pop(name) for name in by_size if name not in shown]
    if rare:
        parts[OTHERS] = np.unique(np.concatenate(rare))
    return [{"value": name, **_part(test, np.asarray(rows))} for name, rows in parts.items()]


def _binned(values: pd.Series, groups: np.ndarray | None) -> pd.Series:
    """Labels in their own order. Dates go by day, month, quarter or year, and numbers by range."""
    values = values.explode().dropna() if values.dtype == object else values.dropna()
    if values.dtype.kind == "M":
        for unit in "DMQY":
            periods = values.dt.to_period(unit)
            if periods.nunique() <= MOST_BINS:
                break
        labels = periods.astype("category").cat.rename_categories(str)
    elif not is_ordered(values):
        labels = values.astype(str).astype("category")
    elif values.nunique() <= MOST_BINS:
        labels = values.astype("category").cat.rename_categories(label_of)
    elif edges := round_quantiles(values, np.arange(1, 6) / 6, groups):
        ends = list(map(label_of, edges))
        ranges = [f"{start} to under {end}" for start, end in pairwise(ends)]
        names = [f"under {ends[0]}", *ranges, f"{ends[-1]} or more"]
        places = pd.Series(edges).searchsorted(values, side="right")
        labels = pd.Series(pd.Categorical.from_codes(places, names), values.index)
    else:
        labels = pd.Series(ANY_NUMBER, values.index, "category")
    return labels.cat.set_categories(list(dict.fromkeys([*labels.cat.categories, EMPTY])))


def by_views(test: ScoredCases) -> list[dict[str, Any]]:
    """A row for each of the commonest combinations of views."""
    cases = test.result.subject
    present = cases.counts() > 0
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    patterns = packed.view(f"V{packed.shape[1]}").ravel()  # far quicker than unique(axis=0)
    _, first, which, counts = np.unique_all(patterns)
    rows = []
    for pattern in np.argsort(-counts, kind="stable")[:MOST_PATTERNS]:
        views = np.array(cases.views)[present[first[pattern]]]
        rows.append({"value": ", ".join(views), **_part(test, which == pattern)})
    return rows


def unusual_apart(test: ScoredCases, unusual: np.ndarray) -> dict[str, Any]:
    """The cases that are unlike training, their features, and the scores with and without them."""
    marked = pd.notna(unusual)
    features = pd.Series(unusual[marked], dtype=object).value_counts().head(5)
    parts = {"Unusual cases": marked, "The others": ~marked}
    return {
        "cases": int(marked.sum()),
        "features": [[name, int(count)] for name, count in features.items()],
        "error_share": _share_of_error(test, marked),
        "parts": [{"value": name, **_part(test, at)} for name, at in parts.items() if at.any()],
    }


def worst_group(test: ScoredCases) -> tuple[str, dict[str, Any] | None]:
    """The name and figures of a group that holds most of the error, far beyond its share."""
    names = test.result.subject.groups
    errors = np.abs(test.result.ranks - test.truth)
    if names is None or np.count_nonzero(errors) < FEWEST_ERRORS:
        return "", None
    inside = test.groups == np.bincount(test.groups, errors).argmax()
    share = _share_of_error(test, inside)
    if share <= 0.5 or inside.all() or errors[inside].mean() < 2 * errors[~inside].mean():
        return "", None
    parts = {"That group": inside, "The others": ~inside}
    return str(names[inside][0]), {
        "error_share": share,
        "case_share": float(inside.mean()),
        "parts": [{"value": label, **_part(test, at)} for label, at in parts.items()],
    }


def _share_of_error(test: ScoredCases, mask: np.ndarray) -> float:
    errors = np.abs(test.result.ranks - test.truth)
    return float(errors[mask].sum() / (errors.sum() or 1))


def _part(test: ScoredCases, rows: np.ndarray) -> dict[str, Any]:
    """The counts and scores of some of the cases."""
    whole = test.result
    truth = test.truth[rows]
    severe = test.severe[rows]
    # The scores need only these arrays, so the cases themselves are not cut out.
    decisions = {name: column[rows] for name, column in whole.decisions.items()}
    part = replace(whole, ranks=whole.ranks[rows], proba=whole.proba[rows], decisions=decisions)
    missed = test.missed[rows][severe]
    groups = test.groups[rows][severe]
    return {
        "cases": len(truth),
        "severe": len(missed),
        "missed": int(missed.sum()),
        "missed_interval": share_interval(missed, groups, 0.975) if len(missed) else None,
        "metrics": all_scores(part, truth) | decision_scores(test.model, part, truth),
    }
