"""The effects of texts, tags and pictures, found by giving cases the cells of other cases."""

import numpy as np
import pandas as pd

from molcore._privacy import common_values
from molcore.inspection._grid import standing_out
from molcore.inspection._trials import Feature, Trials
from molcore.inspection._values import parts_of

SWAPS = 4
"""Each tried case gets this many cells at random, and one more for a part that stands out."""
FEWEST_TRIED = 100
FEWEST_SWAPS = 10
MOST_SOUGHT = 8
MOST_PARTS = 12
MOST_READ = 100_000
"""About this many words or tags are read to find those that stand out."""


def swap_effects(
    trials: Trials, feature: Feature, size: int, rng: np.random.Generator
) -> pd.DataFrame:
    """A first row for any cell, and then the parts whose cells move the chance most surely.

    The parts are words or tags. Those that stand out may be too rare to come up by chance, so
    cells that have them are sought.
    """
    filled = feature.filled
    tried = trials.sample(filled.index, max(size, FEWEST_TRIED))
    read, parts = _read(filled, trials.cases.types.get(feature.column), rng)
    common = common_values(parts.set_axis(filled.index[parts.index]), trials.groups)
    sought = standing_out(parts, feature.chances[parts.index], common.index, MOST_SOUGHT)

    # A donor is the position of a filled cell, and a round has one for each tried case.
    rounds = list(rng.choice(read, (SWAPS, len(tried))))
    in_swaps = _parts_by_swap(parts, np.concatenate(rounds))
    if len(sought):
        turns = np.resize(sought, len(tried))
        holders = {part: parts.index[parts == part] for part in sought}
        rounds.append(np.array([rng.choice(holders[part]) for part in turns]))
        in_swaps = pd.concat(
            [in_swaps, pd.Series(turns, np.arange(len(turns)) + SWAPS * len(tried))]
        )
    chance, rank = trials.outcomes(feature, tried, [filled.iloc[each].tolist() for each in rounds])

    n_swaps = in_swaps.value_counts().reindex(common.index, fill_value=0)
    n_swaps = n_swaps[(n_swaps >= FEWEST_SWAPS) | n_swaps.index.isin(sought)]
    in_swaps = in_swaps[in_swaps.isin(n_swaps.index)]
    rows = pd.DataFrame(
        {"chance": _means(chance, in_swaps).clip(0, 1), "rank": _means(rank, in_swaps)}
    )
    usual = chance[:SWAPS].mean()
    moves = (rows["chance"] - usual).abs()
    surest = (moves * n_swaps**0.5).nlargest(MOST_PARTS).index
    rows = rows.loc[surest].assign(value=surest, cases=common[surest])

    n_cases = filled.index[read].nunique()
    any_cell = {"value": "(any)", "cases": n_cases, "chance": usual, "rank": rank[:SWAPS].mean()}
    spread = chance[:SWAPS].var(axis=0, ddof=1).mean() ** 0.5
    shares = rows["cases"] / n_cases
    by_one_part = moves[surest] * (shares * (1 - shares)) ** 0.5
    return pd.DataFrame([any_cell, *rows.to_dict("records")]).assign(
        shape="bars", strength=max([spread, *by_one_part]), omitted=parts.nunique() - len(rows)
    )


def _read(
    filled: pd.Series, kind: str | None, rng: np.random.Generator
) -> tuple[np.ndarray, pd.Series]:
    """The positions of as many cells as can be read soon, and their parts by those positions."""
    cells = filled.to_numpy(object)
    found: dict[int, list[str]] = {}
    n_parts = 0
    for position in rng.permutation(len(cells)).tolist():
        found[position] = parts_of(cells[position], kind)
        n_parts += len(found[position])
        if n_parts > MOST_READ and len(found) >= SWAPS * FEWEST_TRIED:
            break
    return np.array(list(found)), pd.Series(found, dtype=object).explode().dropna()


def _parts_by_swap(parts: pd.Series, donors: np.ndarray) -> pd.Series:
    """The parts of each donor's cell, indexed by the donor's place among `donors`."""
    swaps = pd.DataFrame({"donor": donors}).join(parts.rename("part"), on="donor", how="inner")
    return swaps["part"]


def _means(found: np.ndarray, in_swaps: pd.Series) -> pd.Series:
    """For each part, the mean outcome if all tried cases had a cell with it.

    Only some of them had one. How they fared with other cells tells how they differ from the
    rest, and a regression on that takes the difference out.
    """
    at_random = found[:SWAPS]
    with_others = np.tile(at_random.mean(axis=0), (len(found), 1))
    with_others[:SWAPS] = (at_random.sum(axis=0) - at_random) / (SWAPS - 1)
    x = with_others.ravel()[in_swaps.index] - at_random.mean()
    y = found.ravel()[in_swaps.index]
    terms = pd.DataFrame({"x": x, "y": y, "xx": x * x, "xy": x * y})
    by_part = terms.groupby(in_swaps.to_numpy(object))
    mean = by_part.mean()
    # Where a part's cases are too alike to give a slope, it moves all cases by the same amount.
    prior = with_others.var() / by_part.size()
    slope = (mean["xy"] - mean["x"] * mean["y"] + prior) / (mean["xx"] - mean["x"] ** 2 + prior)
    return mean["y"] - slope.fillna(1).clip(0, 1) * mean["x"]
