"""Writes the keys `read` and `files` of a draft."""

from __future__ import annotations

from collections.abc import Collection

from molcore.internal import name_key, orders_shown
from molcore_schemas._drafting.files import Unread
from molcore_schemas._drafting.survey import Recoding, SampledFile, Survey
from molcore_schemas._drafting.text import Draft, Mark
from molcore_schemas._paths import short_names


def write_reading(
    draft: Draft, surveys: list[Survey], undecoded: Unread, used: Collection[str], dates: list[str]
) -> None:
    """How to read: once for what all files share, and under `files` for what differs.

    `used` has the keys of the spec's columns, and `dates` the names of those that hold dates.
    """
    tables = [table for table in surveys if not table.nested]
    files = {file: table for table in tables for file in table.files}
    orders = _date_orders(surveys, dates)
    common = dict(set.intersection(*(set(file.read.items()) for file in files)))
    common.pop("skip_lines", None)  # lines are counted in one file
    order, *other_orders = set(orders.values()) or {None}
    if order and not other_orders and not undecoded.by_table:
        common["dates"] = order  # requests and short files then need no proof of their own
    unread = [path for table in tables for path in undecoded.by_table.get(table, [])]
    encoding = {"encoding": undecoded.encoding}
    again = f"or draft again with {undecoded.options(unread)}"
    if unread and undecoded.serves_all and not common:
        note = f"{unread[0].name} is in another encoding; name that here, {again}"
        draft.add("read", encoding, Mark.FILL_IN, note)
        unread = []
    elif common:
        draft.add("read", dict(sorted(common.items())))

    short = short_names(map(str, [*(file.path for file in files), *unread]))
    draft.add("files", note="what differs in some files")
    first_entry = draft.next_line
    for file, table in files.items():
        recodings = table.recodings.get(file, {})
        _write_file(
            draft,
            short[str(file.path)],
            read={key: value for key, value in file.read.items() if key not in common},
            dates_unproven=file in orders and orders[file] is None,
            recodings={name: recodings[name] for name in recodings if name_key(name) in used},
            renamed=table.renamed,
        )
    for path in unread:
        draft.add(short[str(path)], depth=1)
        note = f"it is in another encoding, so it was not examined; name that here, {again}"
        draft.add("read", encoding, Mark.FILL_IN, note, depth=2)
    if draft.next_line == first_entry:  # nothing differs
        draft.lines.pop()


def _date_orders(surveys: list[Survey], dates: list[str]) -> dict[SampledFile, str | None]:
    """For each file whose dates need an order, the one that they prove, or None."""
    orders = {}
    for table in surveys:
        columns = list(filter(None, map(table.find, dates)))
        for place, file in enumerate(table.files):
            rows = table.file_of_row == place
            texts = [text for column in columns for text in column.text[rows].dropna().unique()]
            if shown := orders_shown(texts):
                orders[file] = shown.pop()
    return orders


def _write_file(
    draft: Draft,
    name: str,
    read: dict[str, str],
    dates_unproven: bool,
    recodings: dict[str, Recoding],
    renamed: dict[str, str],
) -> None:
    if read or dates_unproven or recodings or renamed:
        draft.add(name, depth=1)
    if read or dates_unproven:
        draft.add("read", depth=2)
    for key, value in read.items():
        draft.add(key, value, depth=3)
    if dates_unproven:
        note = "no date shows whether it is day-first or month-first; say, and uncomment"
        draft.add("dates", "day-first", Mark.FILL_IN, note, depth=3)
    if recodings or renamed:
        draft.add("columns", depth=2)
    for column, header in renamed.items():
        note = "the other tables know its rows by this name"
        draft.add(column, {"aliases": [header]}, Mark.GUESS, note, depth=3)
    for column, (_, entries, clear) in recodings.items():
        if clear:
            draft.warnings.append(f"Line {draft.next_line} guesses what codes of {column!r} mean.")
            note = "matched by spelling, and by how common each value is"
        else:
            note = "what these codes mean is not clear; correct this, and uncomment"
        mark = Mark.GUESS if clear else Mark.FILL_IN
        draft.add(column, {"map": entries}, mark, note, depth=3)
