"""Turns what formats 1 to 3 stored of their training cases into today's profile.

They kept one summary for drift. Format 3 kept another, `expectations`, for four checks of new
cases, and a migrated model makes only those four.
"""

from collections.abc import Iterator

import numpy as np

from molcore._monitoring.magnitudes import MOST_SHIFT, Magnitudes
from molcore._monitoring.measures import FILLED, FLAG_NAMES, ITSELF, TIMED, Key
from molcore._monitoring.usual import name_hash
from molcore._privacy import FEWEST_CASES, FEWEST_GROUPS
from molcore._storage.kinds import Fields

N_STAND_INS = 2_000
"""So many numbers between the stored quantiles stand for those of training."""
ROUGH = 0.1
"""Every mishap is allowed this lead for each row, as the old summaries are rough."""
MARGIN = 2
_ASPECT_OF_VALUES = {"number": ITSELF, "category": ITSELF, "tags": "rarest tag"}


def upgraded_profile(header: Fields) -> Fields:
    """The profile of an old `model.json`."""
    old = header.get("profile") or {"watched": [], "grouped": False}
    if "features" in old:
        old = _of_format_1(old)
    watched = [entry | {"key": list(_key(*entry["key"]))} for entry in old["watched"]]
    # Under `history`, what was expected of earlier findings was of the cases that read them.
    views = header["spec"]["views"]
    of_own_cases = [entry for entry in watched if not views.get(entry["key"][0], {}).get("earlier")]
    recorded = list(_recorded(of_own_cases, header["expectations"]))
    group_sizes = [expected["filled"][3] for expected in header["expectations"].values()]
    largest_group = round(max(group_sizes, default=1))
    return old | {
        "watched": watched,
        "recorded": recorded,
        "largest_group": largest_group,
        "examples": _examples(watched, header["kinds"], largest_group),
    }


def _examples(watched: list[Fields], kinds: Fields, largest_group: int) -> Fields:
    """A middling number, or the commonest category or tag, of each column.

    Old profiles count findings, so the cases and groups that have a value can only be estimated.
    A value is taken only if it has twice as many as the gate for privacy asks for.
    """
    by_key = {Key(*entry["key"]): entry for entry in watched}
    enough_cases = MARGIN * max(FEWEST_CASES, FEWEST_GROUPS * largest_group)
    examples: Fields = {}
    for key, entry in by_key.items():
        bins, counts = entry["bins"], entry["counts"]
        if not (key.view and bins) or key.aspect != _ASPECT_OF_VALUES.get(
            kinds.get(key.column, "")
        ):
            continue
        presence = by_key[Key.presence(key.view)]
        n_cases = dict(zip(presence["bins"], presence["counts"], strict=False)).get("True", 0)
        example: object
        if isinstance(bins[0], str):
            example = [bins[0]] if key.aspect else bins[0]
            n_findings = counts[0]
        else:
            example = float(f"{bins[len(bins) // 2]:.3g}")
            n_findings = sum(counts[:-1])
        if n_cases * n_findings >= enough_cases * sum(counts) > 0:
            examples.setdefault(key.view, {})[key.column] = example
    return examples


def _of_format_1(old: Fields) -> Fields:
    """In the layout of format 2. Format 1 knew nothing of groups or of aspects."""
    ranks = [str(rank) for rank in range(len(old["grades"]))]
    entries = [{"key": ["grades"], "bins": ranks, "counts": [*old["grades"], 0, 0]}]
    for view, features in old["features"].items():
        counts = [*old["views"][view], 0, 0]
        entries.append({"key": ["presence", view], "bins": FLAG_NAMES, "counts": counts})
        for name, entry in features.items():
            entries.append({"key": ["feature", view, name, ITSELF], **entry})
    return {"watched": entries, "grouped": False}


def _key(kind: str, *names: str) -> Key:
    if kind == "presence":
        return Key.presence(*names)
    return Key(*names) if kind == "feature" else Key("", kind)


def _recorded(watched: list[Fields], expectations: Fields) -> Iterator[Fields]:
    """The entries that new cases are checked by."""
    by_key = {Key(*entry["key"]): entry for entry in watched}
    columns = dict.fromkeys(key[:2] for key in by_key if key.view and key.column in expectations)
    for view in dict.fromkeys(view for view, _ in columns):
        filled = [expectations[column]["filled"] for of, column in columns if of == view]
        yield by_key[Key.presence(view)] | {"allowances": {"column-empty": _allowance(*filled)}}
    for view, column in columns:
        expected = expectations[column]
        if "timed" in expected:
            yield _flag(Key(view, column, TIMED), expected["timed"], "times-gone")
        if entry := by_key.get(Key(view, column)):
            yield _of_values(entry, expected)
        else:
            yield _flag(Key(view, column, FILLED), expected["filled"], "column-empty")


def _flag(key: Key, usual: list[float], code: str) -> Fields:
    share, _, n, *_ = usual
    counts = [round(n * (1 - share)), round(n * share), 0, 0]
    allowances = {code: _allowance(usual)}
    return {"key": list(key), "bins": FLAG_NAMES, "counts": counts, "allowances": allowances}


def _of_values(entry: Fields, expected: Fields) -> Fields:
    allowances = {"column-empty": _allowance(expected["filled"])}
    *filled, _ = entry["counts"]
    details: Fields = {}
    if "quantiles" in expected:
        quantiles = expected["quantiles"]
        places = np.linspace(0, len(quantiles) - 1, N_STAND_INS)
        numbers = np.interp(places, np.arange(len(quantiles)), quantiles)
        counts = Magnitudes.count(numbers, np.searchsorted(entry["bins"], numbers))
        each = sum(filled) / N_STAND_INS
        details["magnitudes"] = [[step, slot, n * each] for step, slot, n in counts]
        details["limits"] = [quantiles[0], quantiles[-1]]
        allowances["unit-change"] = _allowance(expected["log"], expected["place"])
    elif "common" in expected:
        names = entry["bins"]
        details["typical"] = [name if name in expected["common"] else None for name in names]
        details["known"] = list(map(name_hash, names))
        details["n_outside"] = filled[-1] + expected["unseen"][0] * sum(filled)
        allowances["new-category"] = _allowance(expected["unseen"], *expected["common"].values())
    return entry | details | {"allowances": allowances}


def _allowance(*usual: list[float]) -> list[list[float]]:
    """From how much the cases of a group and of a run had in common, which ends each list."""
    in_groups, in_runs = np.max([each[-2:] for each in usual], axis=0).tolist()
    return [[MOST_SHIFT, ROUGH + 3 * in_groups, ROUGH + 3 * in_runs]]
