"""Evidence that one of a table's files is written unlike those before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import Change, type_named
from molcore.errors import listed
from molcore.internal import UNKNOWN
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import GROUP
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable, stacked
from molcore_schemas._problems import Problem

FEWEST_ROWS = 20
_SEASON = 13  # files, for monthly ones to reach back a year
Comparison = Callable[[ParsedTable, ParsedTable], Change | None]


def check_changes(tables: list[ParsedTable], columns: Columns) -> Iterator[Problem]:
    """Jumps in a column's coding, unit or share of empty cells, and in the mix of grades."""
    if not (tables := [own for own in tables if (~own.faulty).sum() >= FEWEST_ROWS]):
        return
    layout = tables[0].layout
    for column in layout.features:
        yield from _jumps(column, tables, partial(_of_feature, columns, column))
    roles = {column: f"grade:{view}" for view, column in layout.grades.items()}
    roles |= {column: role for role, column in layout.labels.items() if role == "label"}
    for column, role in roles.items():
        graded = [own for own in tables if (own.ranks[role] != UNKNOWN).sum() >= FEWEST_ROWS]
        yield from _jumps(column, graded, partial(_of_grades, role))
        for own in graded:
            yield from _reversed_rows(column, role, own)


def check_coverage(links: Links) -> Iterator[Problem]:
    """Files of cases that have no finding of a view which is common in the others.

    If a year's file of findings is missing, its cases would be graded too low.
    """
    files = links.listing
    if len(files) < 2 or files[0].layout.view:
        return
    file_of_case = np.repeat(np.arange(len(files)), list(map(len, files)))[links.first_rows]
    n_cases = np.bincount(file_of_case, minlength=len(files))
    for view in dict.fromkeys(own.layout.view for own in links.tables if own.layout.view):
        cases = stacked([t.case[t.present[view]] for t in links.tables if t.layout.view == view])
        found = np.bincount(file_of_case[pd.unique(cases[cases != NO_CASE])], None, len(files))
        share = found.sum() / max(1, n_cases[found > 0].sum())
        for i in np.flatnonzero((found == 0) & (share * n_cases >= FEWEST_ROWS / 2)):
            fault = (
                f"none of its {n_cases[i]:,} cases has a finding in view {view!r}, against "
                f"{share:.0%} of those in other files"
            )
            remedy = f"If a file of findings is missing, add it to views.{view}.data."
            yield Problem(files[i].table.file, fault, remedy, code="missing-findings")


def _jumps(column: str, tables: list[ParsedTable], compare: Comparison) -> Iterator[Problem]:
    """A file is odd if it is unlike all the latest usual ones, so that slow trends and seasons
    raise no alarm."""

    def odd_ones(order: list[ParsedTable]) -> list[tuple[ParsedTable, ParsedTable, Change]]:
        found, usual = [], order[:1]
        for own in order[1:]:
            change = compare(usual[-1], own)
            if change and all(compare(earlier, own) for earlier in usual[-_SEASON:-1]):
                found.append((own, usual[-1], change))
            else:
                usual.append(own)
        return found

    found = odd_ones(tables)
    if len(found) > len(tables) / 2:  # then it is rather the first files that are unusual
        found = min(found, odd_ones(tables[::-1]) or found, key=len)
    for code in dict.fromkeys(change.code for _, _, change in found):
        (own, usual, change), *more = (entry for entry in found if entry[2].code == code)
        fault = f"beside {usual.table.file}, {change.evidence}"
        fault += f"; likewise {listed([entry[0].table.file for entry in more], 50)}" * bool(more)
        remedy = f"If the file means the same, set {own.setting(column, change.options)}."
        yield Problem(own.table.file, fault, remedy, column, code=code)


def _of_other_places(before: ParsedTable, after: ParsedTable) -> bool:
    """Whether each file is about its own few groups, such as cities. Those differ by nature."""
    if GROUP not in before.ids or GROUP not in after.ids:
        return False
    then, now = pd.unique(before.ids[GROUP]), pd.unique(after.ids[GROUP])
    return min(len(then), len(now)) <= 3 and not np.isin(now, then).any()


def _of_feature(
    columns: Columns, column: str, before: ParsedTable, after: ParsedTable
) -> Change | None:
    values = [own.values[column][~own.faulty] for own in (before, after)]
    then, now = (own[pd.notna(own)] for own in values)
    enough = min(len(then), len(now)) >= FEWEST_ROWS
    change = type_named(columns.kinds[column]).compare_files(then, now) if enough else None
    shares = 1 - len(then) / len(values[0]), 1 - len(now) / len(values[1])
    (low, high), chance = sorted(shares), 1 / np.sqrt(min(map(len, values)))
    if not change and (high - low > 0.7 or (low < 0.05 and high > 0.35 + chance)):
        evidence = f"{shares[1]:.0%} of its cells are empty, against {shares[0]:.0%}"
        key = "missing" if shares[1] < shares[0] else "aliases"
        change = Change("column-empty", evidence, {key: ["..."]})
    natural = change and change.code != "missing-marker" and _of_other_places(before, after)
    return None if natural else change


def _of_grades(role: str, before: ParsedTable, after: ParsedTable) -> Change | None:
    scale = before.spec.scale
    ranks = [own.ranks[role][own.ranks[role] != UNKNOWN] for own in (before, after)]
    then, now = (np.bincount(own, minlength=len(scale)) / len(own) for own in ranks)
    # Distances are the share of cases that would need another grade; chance alone gives some.
    moved, if_reversed = np.abs(now - then).sum() / 2, np.abs(now[::-1] - then).sum() / 2
    chance = np.sqrt(len(scale) * (1 / len(ranks[0]) + 1 / len(ranks[1]))) / 2
    graded = [(own, np.flatnonzero(own.ranks[role] != UNKNOWN)) for own in (before, after)]
    directions, means = _trends(role, graded)
    agreement, shift = directions.prod(), (means[1] - means[0]) * directions[0]
    reverses = agreement < 0 or (
        not agreement and moved > 0.12 + chance and if_reversed < moved / 3
    )
    explained = agreement > 0 and shift * np.sign(ranks[1].mean() - ranks[0].mean()) > 0.2
    if not reverses and (moved < 0.3 + chance or explained or _of_other_places(before, after)):
        return None
    mixes = [
        ", ".join(f"{grade} {share:.0%}" for grade, share in zip(scale, mix, strict=True) if share)
        for mix in (now, then)
    ]
    what = "the mix of grades " + ("reverses" if reverses else "jumps")
    what = "the grades run the other way with the features" if agreement < 0 else what
    meant = scale[::-1] if reverses else ["..."] * len(scale)
    evidence = f"{what}: {mixes[0]}, against {mixes[1]}"
    return Change("grade-change", evidence, {"map": dict(zip(scale, meant, strict=True))})


def _reversed_rows(column: str, role: str, own: ParsedTable) -> Iterator[Problem]:
    """A year of reversed grades may also lie within a file or a query that has all years."""
    graded = np.flatnonzero(own.ranks[role] != UNKNOWN)
    blocks = np.array_split(graded, np.clip(len(graded) // 100, 1, 8))
    directions, _ = _trends(role, [(own, rows) for rows in blocks])
    if directions.min() < 0 < directions.max():
        odd = np.flatnonzero(directions == (-1 if directions.sum() >= 0 else 1))
        first, last = own.table.lines[[blocks[odd[0]][0], blocks[odd[-1]][-1]]]
        fault = f"from about {own.table.unit} {first} to {last}, the grades run the other way"
        fault += " with the features"
        remedy = "If they are reversed there, put those rows in a file with its own `map`."
        yield Problem(own.table.file, fault, remedy, column, code="grade-change")


def _trends(role: str, blocks: list[tuple[ParsedTable, np.ndarray]]) -> tuple[Any, Any]:
    """For each block of graded rows: whether the grades rise (1) or fall (-1) with the number that
    follows them best, or neither clearly (0); and that number's mean, in standard deviations."""
    blocks = [(own, rows[:: 1 + len(rows) // 500]) for own, rows in blocks]
    ends = np.cumsum([len(rows) for _, rows in blocks])
    best: tuple[Any, ...] = (0.0, *np.zeros((2, len(blocks))))
    numeric = [column for column, values in blocks[0][0].values.items() if values.dtype == float]
    for column in numeric if len(blocks) > 1 else ():
        x = np.concatenate([own.values[column][rows] for own, rows in blocks])
        x = np.where(np.isnan(x), np.nan, np.searchsorted(np.sort(x), x))  # ranks, for outliers
        deviation = 0 if np.isnan(x).all() else np.nanstd(x)
        r, n, means = np.zeros((3, len(blocks)))
        for i, ((own, rows), own_x) in enumerate(zip(blocks, np.split(x, ends[:-1]), strict=True)):
            own_x, y = own_x[known := ~np.isnan(own_x)], own.ranks[role][rows][known]
            if len(y) >= FEWEST_ROWS and (spread := own_x.std() * y.std()):
                r[i], n[i] = (own_x * (y - y.mean())).mean() / spread, len(y)
                means[i] = own_x.mean() / deviation
        if (strength := np.abs(r) @ np.sqrt(n)) > best[0]:
            best = strength, np.sign(r) * (np.abs(r) > np.maximum(0.15, 4 / np.sqrt(n + 1))), means
    _, directions, means = best
    if directions.min() < 0 < directions.max():
        # Over another range of the number, the grades may well turn around.
        directions *= abs(means[directions > 0].mean() - means[directions < 0].mean()) < 0.7
    return directions, means
