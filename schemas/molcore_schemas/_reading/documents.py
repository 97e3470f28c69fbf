"""JSON, JSON Lines and YAML: the values in a file's text, and which of them are its records."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from molcore.limits import MAX_DEPTH, MAX_YAML_CHARACTERS
from molcore_schemas._problems import DataError, Problem, failure
from molcore_schemas._reading import yaml_text
from molcore_schemas._reading.envelopes import records_in
from molcore_schemas._reading.objects import (
    Objects,
    Record,
    RepeatedKey,
    are_objects,
    unique_fields,
)
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.records import record_columns
from molcore_schemas._reading.table import Parts, Table
from molcore_schemas._reading.wanted import Wanted

FILE = "file"
"""In a file that is one record, this field has the file's name, unless the record has its own."""
JSON_LINES = (".jsonl", ".ndjson")
YAML = (".yaml", ".yml")
DOCUMENTS = (".json", ".geojson", *JSON_LINES, *YAML)

_SPACE = re.compile(r"[\s\ufeff]*")
_MOST_DAMAGED = 1_000
_VALUES_FOR_EACH_CHARACTER = 10
"""Aliases may make a YAML file hold so many. Far more would be a bomb."""


class Document(NamedTuple):
    """The records of one file.

    Attributes
    ----------
    lines, unit : the number of each record, and whether that is its "line" or "record".
    damaged : the text of each line of JSON Lines that is not JSON.
    is_one_record : whether the file is a record, and no list of them.
    """

    file: str
    records: list[Record]
    lines: list[int]
    unit: str
    damaged: dict[int, list[str]]
    is_one_record: bool = False


class _Values(NamedTuple):
    """The values that follow each other in a file, with the lines on which they begin."""

    values: list[Any]
    lines: list[int]
    damaged: dict[int, list[str]]


def read_document(
    file: str, text: str, ending: str, wanted: Wanted | None, options: ReadOptions, shift: int = 0
) -> Document:
    """Find the records that have the `wanted` fields. With None, an object is always a record.

    `shift` is the number of the file's lines before this text.
    """
    if ending in YAML:
        values, lines, damaged = _yaml_values(file, text)
    else:
        decimal = options.decimal_mark or "."
        values, lines, damaged = _json_values(file, text, decimal, ending in JSON_LINES, 1 + shift)
    if not values and not PurePath(file).name.startswith("part-"):  # Spark leaves empty parts
        raise failure("no-rows", file, "the file is empty", "Export the records again.")
    if ending in JSON_LINES or len(values) != 1:
        if are_objects(values):
            return Document(file, values, lines, "line", damaged)
        values = [[item for value in values for item in _items(value)]]
    (value,) = values
    records = _items(value)
    if wanted is not None and isinstance(value, Mapping):
        records = records_in(file, value, wanted, options.sheet)
    if not are_objects(records):
        number = next(at for at, item in enumerate(records, 1) if not isinstance(item, Mapping))
        fault = "it is no object with named fields"
        remedy = 'Write each record as in {"id": 1, "size": 2}.'
        problem = Problem(
            file, fault, remedy, lines=[number], code="unreadable-file", unit="record"
        )
        raise DataError([problem])
    if len(records) == 1 and records[0] is value:
        name = PurePath(file).name.rpartition(ending)[0] or PurePath(file).stem
        return Document(file, [{**value, FILE: value.get(FILE, name)}], [1], "record", {}, True)
    return Document(file, records, list(range(1, len(records) + 1)), "record", damaged)


def table_of(
    name: str, documents: Sequence[Document], wanted: Wanted, options: ReadOptions
) -> Table:
    """The records of one or more files, as one table.

    Its caller sees to the required columns, as one block of a file may well lack a field.
    """
    first, *others = documents
    table = Table(name, [], [], np.array(first.lines, int), wanted, unit=first.unit, is_whole=False)
    if others:
        parts, lines = Parts.of([(each.file, np.array(each.lines, int)) for each in documents])
        table = replace(table, lines=lines, parts=parts)
    records = [record for document in documents for record in document.records]
    columns = record_columns(Objects(records, table.place), wanted, options.decimal_mark or ".")
    return replace(table.with_columns(columns), damaged=first.damaged)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json_values(file: str, text: str, decimal: str, by_line: bool, line: int) -> _Values:
    """Numbers keep their text, with this decimal mark. `by_line`, a faulty line spoils no other."""
    decoder = json.JSONDecoder(
        object_pairs_hook=unique_fields,
        parse_int=str,
        parse_float=str if decimal == "." else lambda number: number.replace(".", decimal),
        parse_constant=lambda name: None if name == "NaN" else name,
    )
    found = _Values([], [], {})
    first_line = line
    counted = 0
    start = _after_space(text, 0)
    while start < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not by_line or not found.values or len(found.damaged) == _MOST_DAMAGED:
                raise _not_json(file, error, first_line) from None
            end = text.find("\n", start) + 1 or len(text)
            found.damaged[line] = [text[start:end].strip()]
        except RecursionError:
            fault = "it nests deeper than the limit of about 1,000"
            raise _on_line(file, line, fault, "Export plainer records.", "too-large") from None
        except RepeatedKey as error:
            fault = f"in the value that begins here, an object has the key {error.key!r} twice"
            raise _on_line(file, line, fault, "Keep one.", "repeated-column") from None
        else:
            found.values.append(value)
            found.lines.append(line)
        start = _after_space(text, end)
    return found


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _not_json(file: str, error: json.JSONDecodeError, first_line: int) -> DataError:
    fault = f"it is not valid JSON at character {error.colno}: {error.msg}"
    remedy = "Mend it, export it again, or give the file its true ending."
    return _on_line(file, first_line - 1 + error.lineno, fault, remedy, "unreadable-file")


def _on_line(file: str, line: int, fault: str, remedy: str, code: str) -> DataError:
    return DataError([Problem(file, fault, remedy, lines=[line], code=code)])


def _yaml_values(file: str, text: str) -> _Values:
    if len(text) > MAX_YAML_CHARACTERS:
        fault = f"it has {len(text):,} characters; the limit for YAML is {MAX_YAML_CHARACTERS:,}"
        raise failure("too-large", file, fault, "Save it as JSON Lines, or in several files.")
    most_values = _VALUES_FOR_EACH_CHARACTER * len(text) + 1
    try:
        roots = yaml_text.composed(text, MAX_DEPTH, most_values)
        roots = [root for root in roots if not yaml_text.is_null(root)]
        values = list(map(yaml_text.plain_value, roots))
    except yaml_text.YamlError as error:
        remedy = "Mend it, or export it again."
        raise _on_line(file, error.line, error.fault, remedy, error.kind) from None
    return _Values(values, [root.start_mark.line + 1 for root in roots], damaged={})
