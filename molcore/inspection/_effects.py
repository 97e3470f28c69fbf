"""The chance of a severe grade as one feature changes, which is its partial dependence."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases, require_cases
from molcore._data.splits import sample
from molcore._privacy import common_values, is_common
from molcore.errors import MolError, collected_warnings, did_you_mean
from molcore.inspection._grid import curve_points, standing_out
from molcore.inspection._swaps import SWAPS, swap_effects
from molcore.inspection._trials import Feature, Trials
from molcore.inspection._values import columns_of, is_free, is_ordered, label_of

COLUMNS = [
    "feature",
    "shape",
    "value",
    "label",
    "cases",
    "chance",
    "rank",
    "strength",
    "omitted",
    "title",
]
MOST_FEATURES = 300
COMMONEST, MOST_BARS = 20, 30
DESCRIBED_CASES = 20_000
FINDINGS = 60_000
FREE_FINDINGS = 6_000
"""About this many changed findings are assessed. Texts and pictures take longer to encode."""
FEWEST_TRIED = 20
MOST_TRIED = 400


def feature_effects(
    model: Any, cases: Cases | Assessment, at_least: Any = None, *, random_state: int | None = 0
) -> pd.DataFrame:
    """For each feature, the chance of a severe grade if the cases had each of its values.

    A value is given to every finding that has the feature, and all else stays as it is. Texts,
    tags and pictures are swapped between cases instead, and the words or tags that go with the
    highest and lowest chances are listed. This describes the model, and need not be a cause.

    A curve has points at both ends and over the usual values. It also has them wherever the
    model's chances stand out, as at a sentinel, a rare high value or a narrow band. Rare
    categories, tags and words that stand out are listed in the same way.

    A model with context goes by how a case's findings differ. So under it only the most
    responsible finding of each case gets the value, unless the column never differs within a case.

    Parameters
    ----------
    model : any fitted estimator on `Cases`
    cases : Cases, or the model's `Assessment` of them
        The values are taken from these, and the chance is averaged over a sample of them. Of
        `Cases`, at most 20,000 are read.
    at_least : a grade, optional
        The least severe grade that counts as severe. Default: the most severe grade.

    Returns
    -------
    A row for each value of each feature, the strongest feature first. `shape` is "curve" or
    "bars". `cases` counts those with the value, or with one near it, and `rank` is their expected
    place on the scale. `strength` is the standard deviation of the chance over the feature's
    values. `omitted` counts the values that are left out, as those of under 10 cases or 3
    groups are. `title` is the feature's name, or its plain name if a history has made it.

    Examples
    --------
    >>> from molcore import Cases, JointMOL
    >>> table = pd.DataFrame({"depth": np.arange(200.0), "side": ["left", "right"] * 100})
    >>> cases = Cases.from_wide(table, {"crack": ["depth", "side"]})
    >>> model = JointMOL("sparse-linear").fit(cases, table["depth"] > 150)
    >>> feature_effects(model, cases)["feature"].unique().tolist()
    ['depth', 'side']
    """
    subject = cases.subject if isinstance(cases, Assessment) else cases
    require_cases(subject)
    scale = model.classes_.tolist()
    rng = np.random.default_rng(random_state)
    columns = columns_of(subject)
    if at_least is not None and at_least not in scale[1:]:
        raise MolError(f"at_least must be one of {scale[1:]}.{did_you_mean(at_least, scale)}")
    if len(columns) > MOST_FEATURES:
        raise MolError(f"Effects are measured for at most {MOST_FEATURES} features.")
    if not isinstance(cases, Assessment):
        with collected_warnings():
            cases = model.assess(cases[sample(len(cases), DESCRIBED_CASES, rng)])
    trials = Trials(model, cases, len(scale) - 1 if at_least is None else scale.index(at_least))
    plans = [(feature, _values_to_try(trials, feature)) for feature in trials.features()]

    budget = FREE_FINDINGS if any(is_free(subject, column) for column in columns) else FINDINGS
    n_changes = sum(len(values.counts) or SWAPS for _, values in plans)
    load = n_changes * subject.counts().sum() / max(len(subject), 1)
    size = int(np.clip(budget / max(load, 1), FEWEST_TRIED, MOST_TRIED))
    tables = []
    for feature, values in plans:
        if values.counts:
            table = _value_effects(trials, feature, values, size)
        else:
            table = swap_effects(trials, feature, size, rng)
            table["omitted"] += values.omitted
        labels = [label_of(value) for value in table["value"]]
        title = subject.plain_names.get(feature.column, str(feature.column))
        tables.append(table.assign(feature=str(feature.column), label=labels, title=title))
    tables.sort(key=lambda table: -table["strength"].iloc[0])
    if not tables:
        return pd.DataFrame(columns=COLUMNS)
    return pd.concat(tables, ignore_index=True)[COLUMNS]


def kept_directions(model: Any) -> dict[str, str]:
    """The columns whose effect on a case is sure to keep one direction: "up" or "down" for each.

    "up" says that more is never milder. A column is listed if all views that have it agree.
    """
    if not model.capabilities.monotone:
        return {}
    by_view = getattr(model, "directions_", {})
    found: dict[str, set[str | None]] = {}
    for view, encoder in model.encoders_.items():
        for column in encoder.columns:
            found.setdefault(str(column), set()).add(by_view.get(view, {}).get(column))
    return {name: way for name, ways in found.items() if len(ways) == 1 and (way := ways.pop())}


class _Values(NamedTuple):
    """The values to try, with the cases that each stands for. With none, cells are swapped."""

    counts: dict[Any, int]
    shape: str = "bars"
    omitted: int = 0


def _values_to_try(trials: Trials, feature: Feature) -> _Values:
    column, cells, filled, chances = feature
    if is_free(trials.cases, column) or isinstance(filled.iloc[0], tuple):
        return _Values({})
    points = curve_points(filled, chances, trials.groups) if is_ordered(cells) else {}
    if len(points) > 1:
        values = _Values(points, "curve")
    else:
        common = common_values(filled, trials.groups)
        rarer = standing_out(filled, chances, common.index[COMMONEST:], MOST_BARS - COMMONEST)
        counts = common.head(COMMONEST).to_dict() | common.loc[rarer].to_dict()
        values = _Values(counts, "bars", filled.nunique() - len(counts))
    empty = cells.index[cells.isna()].unique()
    if values.counts and is_common(empty, trials.groups):
        values.counts[None] = len(empty)
    return values


def _value_effects(trials: Trials, feature: Feature, values: _Values, size: int) -> pd.DataFrame:
    """Each value in turn is given to all of the same few cases."""
    tried = trials.sample(feature.cells.index, size)
    outcomes = trials.outcomes(feature, tried, [[value] * len(tried) for value in values.counts])
    chance = outcomes.chance.mean(axis=1)
    weights = list(values.counts.values())
    spread = np.average((chance - np.average(chance, weights=weights)) ** 2, weights=weights)
    return pd.DataFrame(
        {
            "shape": values.shape,
            "value": pd.Series(list(values.counts), dtype=object),
            "cases": weights,
            "chance": chance,
            "rank": outcomes.rank.mean(axis=1),
            "strength": spread**0.5,
            "omitted": values.omitted,
        }
    )
