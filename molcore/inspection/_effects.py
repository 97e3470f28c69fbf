"""The chance of a severe grade as one feature changes (its partial dependence), and its plot."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from molcore._assessment import most_responsible
from molcore._data.cases import Cases, require_cases
from molcore._data.scale import expected_ranks
from molcore._data.splits import group_codes, sample
from molcore._privacy import common_values, is_common
from molcore.errors import MolError, collected_warnings, did_you_mean
from molcore.inspection._values import (
    columns_of,
    is_free,
    is_ordered,
    label_of,
    parts_of,
    round_quantiles,
    values_by_case,
    views_with,
)
from molcore.inspection._variants import Change, variants

COLUMNS = ["feature", "shape", "value", "label", "cases", "chance", "rank", "strength", "omitted"]
MOST_FEATURES = 300
MOST_VALUES = 30
MOST_PARTS = 12
DESCRIBED_CASES = 20_000
FINDINGS = 60_000
FREE_FINDINGS = 6_000
"""About this many changed findings are assessed. Texts and pictures take longer to encode."""
FEWEST_TRIED = 20
MOST_TRIED = 400
POOL = 3_000
SWAPS = 4
GRID = np.array([0.03, 0.12, 0.25, 0.38, 0.5, 0.62, 0.75, 0.88, 0.97])


def feature_effects(
    model: Any, cases: Cases, at_least: Any = None, *, random_state: int | None = 0
) -> pd.DataFrame:
    """For each feature, the chance of a severe grade if the cases had each of its values.

    A value is given to every finding that has the feature, and all else stays as it is. Texts,
    tags and pictures are swapped between cases instead, and the words or tags that go with the
    highest and lowest chances are listed. This describes the model, and need not be a cause.

    A model with context goes by how a case's findings differ. So under it only the most
    responsible finding of each case gets the value, unless the column never differs within a case.

    Parameters
    ----------
    model : any fitted estimator on `Cases`
    cases : Cases
        The values are taken from these, and the chance is averaged over a sample of them.
    at_least : a grade, optional
        The least severe grade that counts as severe. Default: the most severe grade.

    Returns
    -------
    A row for each value of each feature, the strongest feature first. `shape` is "curve" or
    "bars". `cases` counts those with the value, or nearest to it, and `rank` is their expected
    place on the scale. `strength` is the standard deviation of the chance over the feature's
    values. `omitted` counts the values that are left out, as those of under 10 cases or 3
    groups are.

    Examples
    --------
    >>> from molcore import Cases, JointMOL
    >>> table = pd.DataFrame({"depth": np.arange(200.0), "side": ["left", "right"] * 100})
    >>> cases = Cases.from_wide(table, {"crack": ["depth", "side"]})
    >>> model = JointMOL("sparse-linear").fit(cases, table["depth"] > 150)
    >>> feature_effects(model, cases)["feature"].unique().tolist()
    ['depth', 'side']
    """
    require_cases(cases)
    scale = model.classes_.tolist()
    rng = np.random.default_rng(random_state)
    columns = columns_of(cases)
    if at_least is not None and at_least not in scale[1:]:
        raise MolError(f"at_least must be one of {scale[1:]}.{did_you_mean(at_least, scale)}")
    if len(columns) > MOST_FEATURES:
        raise MolError(f"Effects are measured for at most {MOST_FEATURES} features.")
    severe = len(scale) - 1 if at_least is None else scale.index(at_least)
    cases = cases[sample(len(cases), DESCRIBED_CASES, rng)]
    features = [feature for column in columns if (feature := _Feature.of(cases, column))]

    budget = FREE_FINDINGS if any(is_free(cases, column) for column in columns) else FINDINGS
    load = sum(f.n_changes for f in features) * cases.counts().sum() / max(len(cases), 1)
    size = int(np.clip(budget / max(load, 1), FEWEST_TRIED, MOST_TRIED))
    pool = sample(len(cases), POOL, rng)
    with collected_warnings():
        pool = pool[np.argsort(expected_ranks(model.assess(cases[pool]).proba))]
    tables = [feature.effects(model, severe, pool, size, rng) for feature in features]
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


@dataclass
class _Feature:
    """A column, and the values to try in it.

    `counts` has the number of cases with each value. It is empty where cells are swapped instead.
    """

    cases: Cases
    column: Hashable
    cells: pd.Series
    counts: pd.Series
    shape: str = "bars"
    omitted: int = 0

    @classmethod
    def of(cls, cases: Cases, column: Hashable) -> _Feature | None:
        cells = values_by_case(cases, column)
        filled = cells.dropna()
        if not len(filled):
            return None
        if is_free(cases, column) or isinstance(filled.iloc[0], tuple):
            return cls(cases, column, filled, pd.Series([], dtype=int))
        groups = group_codes(cases.groups, len(cases))
        grid = round_quantiles(cells, GRID, groups) if is_ordered(cells) else []
        if len(grid) > 1:
            middles = pd.Series(grid[:-1]) + pd.Series(grid).diff().iloc[1:].to_numpy() / 2
            nearest = pd.Series(middles.searchsorted(filled), filled.index)
            counts = nearest.index.to_series().groupby(nearest.to_numpy()).nunique()
            counts = counts.reindex(range(len(grid)), fill_value=0).set_axis(grid)
            feature = cls(cases, column, cells, counts, "curve")
        else:
            counts = common_values(cells, groups).head(MOST_VALUES)
            feature = cls(cases, column, cells, counts, "bars", filled.nunique() - len(counts))
        empty = cells.index[cells.isna()].unique()
        if len(counts) and is_common(empty, groups):
            feature.counts = pd.Series(
                [*counts, len(empty)], pd.Index([*counts.index, None], object)
            )
        return feature

    @property
    def n_changes(self) -> int:
        return len(self.counts) or SWAPS

    def effects(
        self, model: Any, severe: int, pool: np.ndarray, size: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """`pool` has cases from mild to severe. Even steps through it stand well for all."""
        holders = pool[np.isin(pool, self.cells.index)]
        holders = holders if len(holders) else self.cells.index.unique().to_numpy()
        size = min(size if len(self.counts) else max(size, MOST_TRIED // SWAPS), len(holders))
        tried = self.cases[holders[((np.arange(size) + 0.5) * len(holders) / size).astype(int)]]
        donors = self.cells.iloc[rng.integers(len(self.cells), size=SWAPS * len(tried))]
        if len(self.counts):
            settings = [[value] * len(tried) for value in self.counts.index.tolist()]
        else:
            settings = [donors.iloc[swap::SWAPS].tolist() for swap in range(SWAPS)]
        changed = self._changed_findings(model, tried)
        changes = [self._set(tried, changed, values) for values in settings]
        found = [variant.proba for variant in variants(model, tried, changes)]
        chance = np.array([proba[:, severe:].sum(axis=1) for proba in found])
        rank = np.array([expected_ranks(proba) for proba in found])
        if len(self.counts):
            table = self._by_value(chance, rank)
        else:
            table = self._by_part(donors, chance, rank)
        labels = [label_of(value) for value in table["value"]]
        return table.assign(feature=str(self.column), shape=self.shape, label=labels)

    def _changed_findings(self, model: Any, tried: Cases) -> dict[str, np.ndarray]:
        """For each view that has the column, a mask of the findings that get another value."""
        views = views_with(tried, self.column)
        if not model.capabilities.context or self._is_alike_within_cases:
            return {view: np.ones(len(tried.case_index(view)), bool) for view in views}
        with collected_warnings():
            by_view = model.assess(tried).by_view
        shares = {view: by_view[view].responsibility for view in views}
        leading_views, rows = most_responsible(tried, shares)
        return {
            view: np.isin(np.arange(len(shares[view])), rows[leading_views == view])
            for view in views
        }

    @property
    def _is_alike_within_cases(self) -> bool:
        return bool(self.cells.groupby(level=0).nunique().max() <= 1)

    def _set(self, tried: Cases, changed: dict[str, np.ndarray], values: list[Any]) -> Change:
        """Each of the `changed` findings gets its case's entry in `values`."""
        change = {}
        for view, is_changed in changed.items():
            cells = tried.findings(view)[self.column].tolist()
            owner = tried.case_index(view)
            for row in np.flatnonzero(is_changed).tolist():
                cells[row] = values[owner[row]]
            change[view, self.column] = cells
        return change

    def _by_value(self, chance: np.ndarray, rank: np.ndarray) -> pd.DataFrame:
        means = chance.mean(axis=1)
        weights = self.counts.to_numpy()
        spread = np.average((means - np.average(means, weights=weights)) ** 2, weights=weights)
        values = pd.Series(self.counts.index.tolist(), dtype=object)
        table = pd.DataFrame({"value": values, "cases": weights, "chance": means})
        return table.assign(rank=rank.mean(axis=1), strength=spread**0.5, omitted=self.omitted)

    def _by_part(self, donors: pd.Series, chance: np.ndarray, rank: np.ndarray) -> pd.DataFrame:
        """A first row for any cell, and then the parts whose cells move the chance most surely."""
        kind = self.cases.types.get(self.column)
        groups = group_codes(self.cases.groups, len(self.cases))
        parts = donors.map(lambda cell: parts_of(cell, kind)).reset_index(drop=True).explode()
        owners = donors.index[parts.index]
        common = common_values(parts.set_axis(owners), groups)

        def moves(found: np.ndarray) -> np.ndarray:
            """Each swap against the same case's other swaps, in the order of `donors`."""
            return np.asarray((found - found.mean(axis=0)).T.ravel() * SWAPS / (SWAPS - 1))

        swaps = pd.DataFrame({"chance": moves(chance), "rank": moves(rank)}).iloc[parts.index]
        means = swaps.groupby(parts.to_numpy(object)).mean().loc[common.index]
        surest = (means["chance"].abs() * common**0.5).nlargest(MOST_PARTS).index
        rows = means.loc[surest].assign(value=surest, cases=common[surest])
        any_cell = {"value": "(any)", "cases": donors.index.nunique(), "chance": 0.0, "rank": 0.0}
        table = pd.DataFrame([any_cell, *rows.to_dict("records")])
        return table.assign(
            chance=(table["chance"] + chance.mean()).clip(0, 1),
            rank=table["rank"] + rank.mean(),
            strength=chance.var(axis=0, ddof=1).mean() ** 0.5,
            omitted=self.omitted or parts.nunique() - len(rows),
        )


if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

CHANCE = "chance of a severe grade"
MOST_PANELS = 12
COLOUR = "#2f6fb0"
LABEL_WIDTH = 22


def plot_effects(
    effects: pd.DataFrame, feature: str | None = None, ax: Axes | None = None
) -> Figure | SubFigure:
    """Draw one feature's curve or bars, or those of the twelve strongest.

    Parameters
    ----------
    effects : the result of `feature_effects`
    feature : str, optional
    ax : matplotlib axes, optional
        Where to draw one feature. Default: a new figure.

    Returns
    -------
    The matplotlib figure.
    """
    known = effects["feature"].unique().tolist()
    if feature is not None and feature not in known:
        raise MolError(f"There are no effects of {feature!r}.{did_you_mean(feature, known)}")
    shown = known[:MOST_PANELS] if feature is None else [feature]
    panels = _new_panels(len(shown)) if ax is None else [ax]
    for name, axes in zip(shown, panels, strict=False):
        draw_effect(axes, effects[effects["feature"] == name], effects["chance"].max())
        axes.set_title(name, parse_math=False)
    return panels[0].figure


def _new_panels(count: int) -> list[Axes]:
    from matplotlib import pyplot

    across = min(count, 3)
    down = math.ceil(count / across)
    figure = pyplot.figure(figsize=(4.5 * across, 3.5 * down), layout="constrained")
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def draw_effect(axes: Axes, rows: pd.DataFrame, top: float) -> None:
    """Draw one feature's rows. All share the `top` of the axis of chances, so that they compare."""
    from matplotlib.ticker import PercentFormatter

    axes.spines[["top", "right"]].set_visible(False)
    limits = (0, max(top * 1.15, 0.01))
    percent = PercentFormatter(1, decimals=0 if top > 0.05 else 1)
    if rows["shape"].iloc[0] == "bars":
        _draw_bars(axes, rows.sort_values("chance"))
        axes.set(xlim=limits, xlabel=CHANCE)
        axes.xaxis.set_major_formatter(percent)
    else:
        _draw_curve(axes, rows)
        axes.set(ylim=limits, ylabel=CHANCE)
        axes.yaxis.set_major_formatter(percent)


def _draw_bars(axes: Axes, rows: pd.DataFrame) -> None:
    bars = axes.barh(range(len(rows)), rows["chance"], color=COLOUR)
    axes.bar_label(bars, [f"{chance:.0%}" for chance in rows["chance"]], padding=2)
    axes.set_yticks(range(len(rows)), map(wrapped, rows["label"]), parse_math=False)
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.locator_params("x", nbins=3)


def _draw_curve(axes: Axes, rows: pd.DataFrame) -> None:
    filled = rows[rows["value"].notna()]
    places = pd.Series(filled["value"].tolist())
    if places.dtype.kind == "m":
        places = places.dt.total_seconds() / 3600
        axes.set_xlabel("hour")
    axes.plot(places, filled["chance"], "o-", color=COLOUR, markersize=4)
    for chance in rows["chance"][rows["value"].isna()]:
        axes.axhline(chance, color="0.4", linestyle="--", linewidth=1, label="if empty")
        axes.legend(frameon=False)
    if places.dtype.kind == "M":
        ends = filled.iloc[[0, -1]]
        axes.set_xticks(ends["value"].tolist(), ends["label"])
    else:
        axes.locator_params("x", nbins=5)
        axes.ticklabel_format(axis="x", useOffset=False)


def wrapped(label: str) -> str:
    return textwrap.fill(label, LABEL_WIDTH, max_lines=2, placeholder="…")
