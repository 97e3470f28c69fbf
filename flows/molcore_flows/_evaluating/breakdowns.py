"""The scores of parts of the cases: by a label, by the views present, and the unusual apart."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from molcore.internal import all_scores, decision_scores
from molcore_flows._evaluating.sitting import Sitting

MOST_LABELS = 60
MOST_PERIODS = 12
MOST_PATTERNS = 6
FEWEST_ERRORS = 20
EMPTY, OTHERS = "(empty)", "(all others)"


def by_label(sitting: Sitting, labels: np.ndarray) -> list[dict[str, Any]]:
    """A row per label, in order. Beyond `MOST_LABELS`, the rarest are put together."""
    texts = pd.Series(labels, dtype=object).fillna(EMPTY).astype(str)
    common = texts.value_counts().index[:MOST_LABELS]
    texts = texts.where(texts.isin(common), OTHERS)
    names = pd.DataFrame({"text": texts.unique()})
    names["last"] = names["text"].isin([EMPTY, OTHERS])
    names["number"] = pd.to_numeric(names["text"].str.partition(" ")[0], errors="coerce")
    return [
        {"value": name, **_part(sitting, (texts == name).to_numpy())}
        for name in names.sort_values(["last", "number", "text"])["text"]
    ]


def period_labels(periods: np.ndarray) -> np.ndarray:
    """Each case's day, month, quarter or year: the finest of which there are not too many.

    Numbers stand for themselves, or for the stretch that they lie in.
    """
    values = pd.Series(periods)
    if values.dtype.kind == "M":
        for unit in "DMQY":
            if (labels := values.dt.to_period(unit)).nunique() <= MOST_PERIODS:
                break
        return labels.astype(str).to_numpy(object)
    if values.nunique() <= MOST_PERIODS:
        return values.map("{:.12g}".format).to_numpy(object)
    stretches = values.groupby(pd.qcut(values, 6, labels=False, duplicates="drop"))
    starts, ends = (stretches.transform(way).map("{:.12g}".format) for way in ("min", "max"))
    return (starts + " to " + ends).to_numpy(object)


def by_views(sitting: Sitting) -> list[dict[str, Any]]:
    """A row for each of the commonest combinations of views."""
    cases = sitting.result.subject
    present = cases.counts() > 0
    packed = np.ascontiguousarray(np.packbits(present, axis=1))
    patterns = packed.view(f"V{packed.shape[1]}").ravel()  # far quicker than unique(axis=0)
    _, first, which, counts = np.unique_all(patterns)
    return [
        {
            "views": [
                view for view, has in zip(cases.views, present[first[p]], strict=True) if has
            ],
            **_part(sitting, which == p),
        }
        for p in np.argsort(-counts, kind="stable")[:MOST_PATTERNS]
    ]


def unusual_apart(sitting: Sitting) -> dict[str, Any] | None:
    """The cases that are unlike training, their features, and the scores with and without them."""
    if sitting.unusual is None:
        return None
    marked = pd.notna(sitting.unusual)
    features = pd.Series(sitting.unusual[marked], dtype=object).value_counts().head(5)
    parts = {"Unusual cases": marked, "The others": ~marked}
    return {
        "cases": int(marked.sum()),
        "features": [[name, int(count)] for name, count in features.items()],
        "error_share": _share_of_error(sitting, marked),
        "parts": [{"value": name, **_part(sitting, at)} for name, at in parts.items() if at.any()],
    }


def worst_group(sitting: Sitting) -> dict[str, Any] | None:
    """The group that holds most of the error, if that is far more than its share of the cases."""
    names, errors = sitting.result.subject.groups, np.abs(sitting.result.ranks - sitting.truth)
    if names is None or np.count_nonzero(errors) < FEWEST_ERRORS:
        return None
    inside = sitting.groups == np.bincount(sitting.groups, errors).argmax()
    share = _share_of_error(sitting, inside)
    if share <= 0.5 or inside.all() or errors[inside].mean() < 2 * errors[~inside].mean():
        return None
    name = str(names[inside][0])
    parts = {name: inside, "The other groups": ~inside}
    return {
        "name": name,
        "error_share": share,
        "case_share": float(inside.mean()),
        "parts": [{"value": label, **_part(sitting, at)} for label, at in parts.items()],
    }


def _share_of_error(sitting: Sitting, mask: np.ndarray) -> float:
    errors = np.abs(sitting.result.ranks - sitting.truth)
    return float(errors[mask].sum() / (errors.sum() or 1))


def _part(sitting: Sitting, mask: np.ndarray) -> dict[str, Any]:
    """The scores need only these arrays, so the cases themselves are not cut out."""
    whole, truth = sitting.result, sitting.truth[mask]
    decisions = {name: column[mask] for name, column in whole.decisions.items()}
    part = replace(whole, ranks=whole.ranks[mask], proba=whole.proba[mask], decisions=decisions)
    metrics = all_scores(part, truth) | decision_scores(sitting.model, part, truth)
    return {"cases": len(truth), "metrics": metrics}
