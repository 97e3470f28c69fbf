"""The further keys of a draft: each column's options, the order of dates, a split, a flag."""

from __future__ import annotations

from typing import Any

from molcore.internal import needs_an_order, proven_order
from molcore_schemas._drafting.guesses import Guesses
from molcore_schemas._drafting.sniffing import SampledFile
from molcore_schemas._drafting.survey import Survey, SurveyedColumn, describes_cases

FEWEST_TO_SPLIT = 200
# A flag's threshold is set on the severe cases, so it needs many, from many groups.
FEWEST_SEVERE, FEWEST_GROUPS = 100, 50


def typed(column: SurveyedColumn) -> tuple[dict[str, Any], str | None]:
    """The column's entry under `columns`, and its comment."""
    kind, proposal = column.drafted
    keys, note = {"type": kind, **proposal.options}, proposal.note
    if "missing" in keys:  # the list takes the place of the usual one
        keys["missing"] = [*keys["missing"], *column.markers]
    return keys, note


def time_column(guesses: Guesses) -> SurveyedColumn | None:
    """The date of each case, or else its year, if the cases are spread over enough of them."""
    survey = guesses.top or guesses.surveys[0]
    cases = survey.cases(guesses.case)
    if cases.max() < FEWEST_TO_SPLIT:
        return None
    columns = [c for c in survey.columns.values() if c.n_filled > 0.9 * len(survey)]
    others = {"birth", "born", "dob", "built", "due", "expiry", "next", "last"}
    dates = [
        c for c in columns if c.kind == "date" and c.n_values >= 10 and not others & {*c.words}
    ]
    years = [c for c in columns if c.words == ["year"] and c.kind == "number" and c.n_values >= 3]
    of_cases = (c for c in years if survey is guesses.top or describes_cases(c, cases))
    return next(iter([*dates, *of_cases]), None)


def flag_for(guesses: Guesses) -> tuple[str, str] | None:
    """The grade from which cases are rare, yet enough to set a flag on; and the line's comment."""
    severe = guesses.counts[::-1].cumsum()[::-1]
    rare = [i for i, n in enumerate(severe) if i and FEWEST_SEVERE <= n <= severe[0] / 4]
    if not rare or not guesses.ordered_by:
        return None
    share = severe[rare[0]] / severe[0]
    note = f"flags cases so that 9 in 10 of the most severe {share:.0%} are caught"
    group = guesses.group and (guesses.top or guesses.surveys[0]).find(guesses.group)
    if group and group.n_values < FEWEST_GROUPS:
        return guesses.scale[rare[0]], f"OPTIONAL: {note}; with so few groups, more may be missed"
    # Numbers may run either way. Severe grades are seldom the commoner ones.
    sure = guesses.ordered_by != "numbers" or guesses.counts[0] > 2 * guesses.counts[-1]
    return guesses.scale[rare[0]], f"{'GUESS' if sure else 'OPTIONAL'}: {note}"


def date_orders(tables: list[Survey], dates: list[SurveyedColumn]) -> dict[SampledFile, str | None]:
    """For each file whose dates need an order, the one that they show, or None."""
    orders = {}
    for table in tables:
        columns = [own for column in dates if (own := table.find(column.name))]
        for number, file in enumerate(table.files):
            rows = table.file_of_row == number
            texts = [text for column in columns for text in column.text[rows].dropna().unique()]
            if needs_an_order(texts):
                orders[file] = proven_order(texts)
    return orders
