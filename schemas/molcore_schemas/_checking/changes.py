"""Warnings where one of a table's files is written unlike the one before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN, listed
from molcore_schemas._checking.part import Part, column_type
from molcore_schemas._columns.base import ColumnType
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import Problem

FEWEST_ROWS = 20
# The evidence, and the options that would mend the column in one file.
Change = tuple[str, dict[str, object]] | None


def check_changes(parts: list[Part], kinds: dict[str, str]) -> Iterator[Problem]:
    """Jumps in a column's coding, unit or share of empty cells, and in the mix of grades."""
    if len(parts) < 2:
        return
    spec, source = parts[0].spec, parts[0].source
    for column in source.features:
        values = {p: p.frame[f"feature:{column}"] for p in parts if len(p.table) >= FEWEST_ROWS}
        values = {p: own[~p.faulty] if p.faulty.any() else own for p, own in values.items()}
        yield from _jumps(
            column, values, partial(_of_feature, column_type(spec, column, kinds[column]))
        )
    roles = {column: f"grade:{view}" for view, column in source.grades.items()}
    roles |= {column: role for role, column in source.labels.items() if role == "label"}
    for column, role in roles.items():
        ranks = {part: part.frame[role][part.frame[role] > UNKNOWN] for part in parts}
        yield from _jumps(column, ranks, partial(_of_grades, spec.scale))


def check_coverage(records: Dataset) -> Iterator[Problem]:
    """Files of cases that have no finding of a view which is common in the others.

    If a year's file of findings is missing, its cases would be graded too low.
    """
    files, own = records.listed_in, [n for n, view in records.spec.views.items() if view.data]
    if files is None or len(files.categories) < 2:
        return
    n_cases = np.bincount(files.codes, minlength=len(files.categories))
    for view in own:
        owners = files.codes[np.unique(records.cases.case_index(view))]
        found = np.bincount(owners, minlength=len(n_cases))
        share = found.sum() / max(1, n_cases[found > 0].sum())
        for i in np.flatnonzero((found == 0) & (share * n_cases >= FEWEST_ROWS / 2)):
            fault = (
                f"none of its {n_cases[i]:,} cases has a finding in view {view!r}, against "
                f"{share:.0%} of those in other files"
            )
            remedy = f"If a file of findings is missing, add it to views.{view}.data."
            yield Problem(files.categories[i], fault, remedy)


def _jumps(
    column: str, values: dict[Part, pd.Series], compare: Callable[[pd.Series, pd.Series], Change]
) -> Iterator[Problem]:
    """Each file is held against the last one that was usual, so slow trends raise no alarm."""
    parts = [part for part, own in values.items() if len(own) >= FEWEST_ROWS]

    def odd_ones(order: list[Part]) -> list[tuple[Part, Part, str, dict[str, object]]]:
        found, usual = [], order[0]
        for part in order[1:]:
            if change := compare(values[usual], values[part]):
                found.append((part, usual, *change))
            else:
                usual = part
        return found

    found = odd_ones(parts) if parts else []
    if len(found) > len(parts) / 2:  # then it is rather the first files that are unusual
        found = min(found, odd_ones(parts[::-1]) or found, key=len)
    for options in dict.fromkeys(tuple(change[3]) for change in found):
        (part, usual, evidence, setting), *more = (c for c in found if tuple(c[3]) == options)
        fault = f"beside {usual.table.file}, {evidence}"
        fault += f"; likewise {listed([c[0].table.file for c in more], 50)}" if more else ""
        remedy = f"If the file means the same, set {part.setting(column, setting)}."
        yield Problem(part.table.file, fault, remedy, column)


def _of_feature(kind: ColumnType, before: pd.Series, after: pd.Series) -> Change:
    then, now = (own.dropna() if own.hasnans else own for own in (before, after))
    if min(len(then), len(now)) >= FEWEST_ROWS and (change := kind.change(then, now)):
        return change
    shares = 1 - len(then) / len(before), 1 - len(now) / len(after)
    low, high = sorted(shares)
    if high - low > 0.7 or (low < 0.05 and high > 0.35 + 1 / np.sqrt(min(len(before), len(after)))):
        evidence = f"{shares[1]:.0%} of its cells are empty, against {shares[0]:.0%}"
        return evidence, {"missing": ["..."]} if shares[1] < shares[0] else {"aliases": ["..."]}
    return None


def _of_grades(scale: list[object], before: pd.Series, after: pd.Series) -> Change:
    then, now = (np.bincount(own, minlength=len(scale)) / len(own) for own in (before, after))
    # Distances are the share of cases that would need another grade; chance alone gives some.
    moved, if_reversed = np.abs(now - then).sum() / 2, np.abs(now[::-1] - then).sum() / 2
    chance = np.sqrt(len(scale) * (1 / len(before) + 1 / len(after))) / 2
    reverses = moved > 0.12 + chance and if_reversed < moved / 3
    if not reverses and moved < 0.3 + chance:
        return None
    mixes = [
        ", ".join(f"{grade} {share:.0%}" for grade, share in zip(scale, mix, strict=True) if share)
        for mix in (now, then)
    ]
    evidence = (
        f"the mix of grades {'reverses' if reverses else 'jumps'}: {mixes[0]}, against {mixes[1]}"
    )
    meant = scale[::-1] if reverses else ["..."] * len(scale)
    return evidence, {"map": dict(zip(scale, meant, strict=True))}
