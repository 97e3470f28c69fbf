"""Warnings about cells that can be read, but may not mean what they are read as."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore_schemas._checking.linking import Linked, families
from molcore_schemas._checking.part import Part, column_type
from molcore_schemas._columns import TYPES
from molcore_schemas._columns.base import Sample
from molcore_schemas._problems import Problem
from molcore_schemas._reading.arrays import chained, mask_of, matching, spread_sample
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import NUMBER, yaml_text

_INFERRED = ("number", "category")


def check_columns(
    spec: Spec, parts: list[Part], cells: list[dict[str, Any]], kinds: dict[str, str]
) -> Iterator[Problem]:
    """`cells` has each part's `feature_cells`. A column is judged on all its files together."""
    for column, kind in kinds.items():
        holders = [(p, own[column]) for p, own in zip(parts, cells, strict=True) if column in own]
        if not holders:
            continue
        everywhere = chained([own for _, own in holders])
        if not spec.column_spec(column).declared_type and (
            problem := _undeclared(holders[0][0], column, kind, everywhere)
        ):
            yield problem
            continue
        for texts, fault, remedy in column_type(spec, column, kind).doubts(everywhere):
            shown = ((part, mask_of(pc.is_in(own, pa.array(texts)))) for part, own in holders)
            part, rows = next((part, rows) for part, rows in shown if rows.any())
            yield replace(
                part.table.problem(np.flatnonzero(rows)[:1], column, fault, remedy), values=()
            )


def _undeclared(part: Part, column: str, kind: str, cells: Any) -> Problem | None:
    """A column that is read as numbers or categories, but seems to be of a type to declare."""
    sample = spread_sample(cells, 300)
    if kind == "number" and matching(sample, NUMBER).all():
        return None
    texts = Sample(column, sample.to_pylist(), part.origin)
    for name, other in TYPES.items():
        if name not in _INFERRED and (proposal := other.recognise(texts)):
            setting = yaml_text(
                {column: {"type": name, **proposal.options} if proposal.options else name}
            )
            fault = (
                f"it looks like the type {name}, but with no type declared it is read as a {kind}"
            )
            remedy = f"Set columns: {setting}, or {yaml_text({column: kind})} to leave it so."
            return Problem(part.table.file, fault, remedy, column, values=texts.texts[:1])
    return None


def check_groups(spec: Spec, linked: Linked) -> Iterator[Problem]:
    """Groups such as 007 and 7 may be one patient, who would be on both sides of the holdout."""
    if "group" not in linked.facts:
        return
    groups = pd.Series(linked.facts["group"].unique())
    family = families(groups)
    twice = groups[np.bincount(family)[family] > 1]
    if len(twice):
        first, second, *_ = twice[family[twice.index] == family[twice.index[0]]]
        part = next(
            p for p in linked.parts if "group" in p.frame and (p.frame["group"] == second).any()
        )
        n_groups = len(set(family[twice.index]))
        fault = (
            f"{n_groups:,} {'groups are' if n_groups > 1 else 'group is'} spelt in two ways, such "
            f"as {first!r} and {second!r}, so their cases may fall on both sides of the holdout"
        )
        setting = yaml_text({spec.group: {"map": {second: first}}})
        remedy = f"If they are the same, spell them alike, or set columns: {setting}."
        row = np.flatnonzero(part.frame["group"] == second)[:1]
        yield replace(part.table.problem(row, spec.group, fault, remedy), values=())
