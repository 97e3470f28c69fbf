"""Categories: words or codes that name kinds."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.internal import MAX_CATEGORIES, listed
from molcore_schemas._columns.base import ColumnType, Doubt, Origin, Proposal, Rule, Sample
from molcore_schemas._spec.fields import Section, Values
from molcore_schemas._text import bare, category_name, yaml_text


class Category(ColumnType):
    name, dtype, coerce = "category", "category", True

    class Options(Section):
        values: Values | None = None

    @cached_property
    def _blanks(self) -> set[str]:
        """A category that is allowed by name, such as None, is no marker."""
        return super()._blanks - {value.lower() for value in self.options.values or () if value}

    @cached_property
    def rules(self) -> list[Rule]:
        if self.options.values is None:
            return []
        allowed = [category_name(value) for value in self.options.values]
        remedy = f"Correct it, or change `columns.{self.column}.values` in the spec."
        return [Rule("isin", (allowed,), "the category is not allowed", remedy)]

    def value(self, text: str, origin: Origin) -> str:
        return category_name(text)

    def array(self, values: list[Any]) -> pd.Categorical:
        codes, names = pd.factorize(np.array(values, dtype=object), sort=True)
        return pd.Categorical.from_codes(codes, pd.Index(names, dtype=str), validate=False)

    def summary(self, values: pd.Series) -> str:
        counts = values.value_counts()
        return listed([name[:24] for name in counts.index[counts > 0]], 3)

    def doubts(self, cells: Any) -> Iterator[Doubt]:
        counts = pc.value_counts(cells.drop_null())
        found = respellings(counts.to_pylist()) if len(counts) <= MAX_CATEGORIES else {}
        share = pc.mean(pc.is_in(cells.drop_null(), pa.array(list(found)))).as_py() if found else 0
        # A long list that was typed by hand always has a few, and they cost little.
        if found and (len(counts) <= 100 or share >= 0.05):
            shown = dict(list(found.items())[:6])
            pairs = "; ".join(f"{rare!r} and {usual!r}" for rare, usual in shown.items())
            fault = f"some categories differ only in letter case, spacing or punctuation: {pairs}"
            setting = yaml_text({self.column: {"map": shown}})
            yield Doubt(list(found), fault, f"If they are the same, set columns: {setting}.")

    def change(self, before: pd.Series, after: pd.Series) -> tuple[str, dict[str, Any]] | None:
        then, now = _counts(before), _counts(after)
        if len(then) == len(now) == 1:  # such as the region that each file is about
            return None
        gone, new = _common_only_in(then, now), _common_only_in(now, then)
        if not gone or not new:
            return None
        evidence = f"its coding seems to change: it has {listed(new)}, and none of {listed(gone)}"
        return evidence, {"map": dict.fromkeys(new[:5], "...")}

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal:
        digits = sample.share(str.isdecimal) > 0.5
        return Proposal(note="GUESS: the digits look like codes" if digits else None)


def respellings(counts: list[dict[str, Any]]) -> dict[str, str]:
    """Each rarer spelling of a category, with the usual one. `counts` is Arrow's value_counts."""
    usual: dict[str, str] = {}
    found = {}
    for entry in sorted(counts, key=lambda entry: -entry["counts"]):
        name = category_name(entry["values"])
        if usual.setdefault(bare(name), name) != name:
            found[entry["values"]] = usual[bare(name)]
    return found


def _counts(values: pd.Series) -> dict[str, int]:
    counts = np.bincount(values.array.codes).tolist()
    return {name: n for name, n in zip(values.array.categories.tolist(), counts, strict=False) if n}


def _common_only_in(own: dict[str, int], other: dict[str, int]) -> list[str]:
    """The categories that are too common in `own` for chance to keep them out of `other`."""
    total = sum(own.values())
    least = max(0.02, 6 / min(total, sum(other.values()))) * total
    common = {name: n for name, n in own.items() if n >= least and name not in other}
    return sorted(common, key=lambda name: -common[name]) * (sum(common.values()) >= 0.1 * total)
