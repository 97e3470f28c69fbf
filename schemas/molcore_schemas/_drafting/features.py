"""Which columns may be features, which would give the label away, and which form a view."""

from __future__ import annotations

from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from molcore.limits import MAX_CATEGORIES
from molcore_schemas._drafting.grades import GRADE_WORDS
from molcore_schemas._drafting.identity import ID_WORDS, named_id
from molcore_schemas._drafting.survey import SurveyedColumn
from molcore_schemas._text import words_of

VERDICT_WORDS = {*GRADE_WORDS, "eval", "evaluation", "status", "outcome", "result"}
VERDICT_WORDS |= {"pathology", "diagnosis"}
GIVES_AWAY, MARKS_A_GRADE, SUSPICIOUS = 0.96, 0.9, 0.3


class Reason(NamedTuple):
    """Why a column or table is left out. Those of one `kind` are named in one warning."""

    words: str
    kind: Literal["leak", "id", "lacking"] | None = None


ID = Reason("it looks like an id", "id")


def leaks(evidence: str) -> Reason:
    return Reason(f"it may leak the label ({evidence})", "leak")


def unfit(column: SurveyedColumn) -> Reason | None:
    """Why the column cannot be a feature, whatever the grades are."""
    n_rows, filled, plain = len(column.text), column.n_filled, column.kind in ("number", "category")
    is_a_mark = column.kind == "category" and 10 <= filled <= n_rows / 2  # such as Y or nothing
    if column.n_values < 2 and not is_a_mark:
        return Reason("it is constant")
    counts_rows = column.n_values == n_rows > 20 and (column.numbers.diff()[1:] == 1).all()
    many = ID_WORDS & set(column.words) and column.whole and column.n_values > filled / 10
    if plain and (named_id(column) or counts_rows or many):
        return ID
    if column.kind == "category" and column.n_values > min(MAX_CATEGORIES, max(20, filled / 4)):
        return ID
    if column.kind == "number" and len(column.strays) > 10:
        return Reason("it mixes numbers with many other values")
    return None


def leak(
    name: str, text: pd.Series, numbers: pd.Series, ranks: pd.Series, words: set[str]
) -> Reason | None:
    """Why the values seem to give the grades away. `words` in a name make that likelier."""
    known = ranks.notna() & text.notna()
    y, x, numbers, n = ranks[known], text[known], numbers[known], int(known.sum())
    if n < 20 or y.nunique() < 2 or x.nunique() < 2:
        return None
    correlation, few = 0.0, x.nunique() <= 30
    if numbers.nunique() > 1:
        if y[numbers.notna()].nunique() > 1:
            correlation = abs(numbers.rank().corr(y.where(numbers.notna()).rank()))
        if not few:
            x = np.ceil(numbers.rank(pct=True, method="min") * min(200, n // 4)).fillna(-1)
    # Each half predicts the other, as a column of many values would otherwise seem to know all.
    half = np.random.default_rng(0).random(n) < 0.5
    counts = y[half].groupby(x[half]).value_counts().unstack(fill_value=0)
    seen = ~half & x.isin(counts.index).to_numpy()
    hits = x[seen].map(counts.idxmax(axis=1)) == y[seen]
    chance = y.value_counts(normalize=True).max()
    lookup = (hits.mean() - chance) / (1 - chance) if len(hits) > n / 4 else 0.0
    strength = float(max(correlation, lookup, 0.0))
    if strength >= GIVES_AWAY or (strength >= SUSPICIOUS and words & set(words_of(name))):
        return leaks(f"association {strength:.2f}")
    for grade in counts.columns[counts.sum() >= 10] if few else ():  # as a count of deaths does
        said, true = x[seen].map(counts[grade] > counts.sum(axis=1) / 2), y[seen] == grade
        if said.nunique() == true.nunique() == 2 and said.corr(true) >= MARKS_A_GRADE:
            return leaks("it all but marks one grade")
    return None


def guess_views(features: list[SurveyedColumn]) -> tuple[dict[str, list[str]], list[str], str]:
    """Views, shared columns, and what the guess rests on."""
    prefixes = Counter(
        c.words[0] for c in features if len(c.words) > 1 or (c.words and c.name[-1].isdigit())
    )
    keys: dict[str, Any] = {}
    for column in features:
        empty = column.text.isna().to_numpy()
        if column.words and prefixes[column.words[0]] > 1:
            keys[column.name] = column.words[0]
        elif empty.any():
            keys[column.name] = empty.tobytes()
    patterns = {
        c.text.isna().to_numpy().tobytes(): keys[c.name]
        for c in features
        if isinstance(keys.get(c.name), str)
    }
    views: dict[Any, list[str]] = {}
    for name, key in keys.items():
        views.setdefault(patterns.get(key, key), []).append(name)
    if len(views) < 2:
        return {"main": [column.name for column in features]}, [], "nothing sets any columns apart"
    named = {key if isinstance(key, str) else columns[0]: columns for key, columns in views.items()}
    shared = [column.name for column in features if column.name not in keys]
    return named, shared, "from prefixes of names, and from which columns are empty together"
