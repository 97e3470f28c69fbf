"""Reads a spec from YAML, and reports its faults by line and key."""

from __future__ import annotations

from pathlib import Path
from typing import Any, get_args, get_origin

import numpy as np
import yaml
from pydantic import BaseModel, ValidationError

from molcore import MolError
from molcore.errors import did_you_mean
from molcore_schemas._fields import reason
from molcore_schemas._paths import within
from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.cells import Cells
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import named
from molcore_schemas._spec.columns import Codebook, ColumnSpec
from molcore_schemas._spec.model import Spec

MAX_BYTES = 1_000_000
MAX_DEPTH = 12
MAX_VALUES = 200_000

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def load_spec(path: str | Path, data_dir: str | Path | None = None) -> Spec:
    """The spec in a YAML file. Its data files are relative to `data_dir`, or else to the file.

    Worksheets are always relative to the file, as `data_dir` is often not the user's to write.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise MolError(f"{path} is larger than a spec may be ({MAX_BYTES:,} bytes).")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise MolError(f"Cannot read the spec {path}: {error.strerror}.") from None
    except UnicodeError:
        raise MolError(f"The spec {path} is not UTF-8 text. Save it as UTF-8.") from None
    spec, home = parse_spec(text, str(path)), path.absolute().parent
    folder = home if data_dir is None else Path(data_dir).absolute()
    spec = with_references(spec.with_paths(lambda name: within(folder, name)), home, folder)
    return spec.replace(
        worksheets=[str(home / name) for name in spec.worksheets], path=str(path.absolute())
    )


def parse_spec(text: str, source: str = "the spec") -> Spec:
    document = _Document(text, source)
    if not isinstance(document.value, dict):
        raise MolError(f"{source} must hold keys such as name, data, scale and views.")
    for key in sorted({"path", "recorded_by"} & set(document.value)):
        raise MolError(f"{source}: unknown key {key!r}. Name the files under `data`.")
    try:
        return Spec.model_validate(document.value)
    except ValidationError as error:
        faults = dict.fromkeys(document.describe(fault) for fault in error.errors()[:30])
        raise MolError("\n".join(faults)) from None


class _Document:
    """YAML whose scalars all stay text, so that `NO`, `007` and `1.10` mean what they say."""

    def __init__(self, text: str, source: str) -> None:
        self._source, self._n_values = source, 0
        self._lines: dict[tuple[Any, ...], int] = {}
        try:
            self._check_depth(text)
            root = yaml.compose(text, _Loader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            place = f"{source}, line {mark.line + 1}" if mark else source
            raise MolError(
                f"{place}: not valid YAML: {getattr(error, 'problem', error)}."
            ) from None
        self.value = None if root is None else self._convert(root, ())

    def _check_depth(self, text: str) -> None:
        """Before composing, which recurses."""
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise MolError(f"{self._source} nests deeper than the limit of {MAX_DEPTH}.")

    def _convert(self, node: yaml.Node, keys: tuple[Any, ...]) -> Any:
        self._n_values += 1
        if self._n_values > MAX_VALUES or len(keys) > MAX_DEPTH:
            raise MolError(f"{self._source} holds more than the limit of {MAX_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*keys, i)) for i, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        seen = set()
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise MolError(f"{self._source}, line {line}: a key must be plain text.")
            if key.value in seen:
                raise MolError(f"{self._source}, line {line}: the key {key.value!r} is repeated.")
            seen.add(key.value)
            self._lines[(*keys, key.value)] = line
            converted = self._convert(value, (*keys, key.value))
            if key.value == "<<" and isinstance(converted, dict):
                mapping = converted | mapping
            elif keys[-1:] == ("map",) and "columns" in keys:
                mapping[key.value] = "" if _is_null(value) else converted
            elif keys == ("views",) or keys[-1:] == ("params",) or not _is_null(value):
                mapping[key.value] = converted
        return mapping

    def describe(self, fault: Any) -> str:
        keys = tuple(fault["loc"])
        known = next((keys[:n] for n in range(len(keys), 0, -1) if keys[:n] in self._lines), ())
        place = f"{self._source}, line {self._lines[known]}" if known else self._source
        name = ".".join(str(key) for key in keys if not isinstance(key, int))
        if fault["type"] == "missing":
            return f"{place}: the key {name!r} is missing."
        if fault["type"] == "extra_forbidden":
            fields = _keys_at(Spec, keys[:-1])
            hint = did_you_mean(keys[-1], fields) or f" The keys here are {', '.join(fields)}."
            return f"{place}: unknown key {name!r}.{hint}"
        message = reason(fault)
        if keys == ("name",):
            message = "use up to 100 letters, digits, spaces, dots, hyphens and underscores"
        if fault["type"] == "model_type":
            fields = _keys_at(Spec, keys)
            message = f"must hold keys and values, such as {{{[*fields, 'key'][0]}: ...}}"
        end = "" if message.endswith("?") else "."
        return f"{place}: {name + ': ' if name else ''}{message}{end}"


def _keys_at(kind: Any, path: tuple[Any, ...]) -> list[str]:
    """The keys of the section that `path` leads to, starting from the type `kind`."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {
            field.alias or name: field.annotation
            for name, field in kind.model_fields.items()
            if not field.exclude
        }
        return _keys_at(fields.get(path[0]), path[1:]) if path else list(fields)
    inside = path[1:] if get_origin(kind) is dict else path
    return [key for option in get_args(kind) for key in _keys_at(option, inside)]


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def with_references(spec: Spec, home: Path, data_dir: Path) -> Spec:
    """Each code book is read into its column's `map`, so that a stored model needs no file.

    `home` is the spec's folder. A code book may also lie with the data.
    """

    def resolved(own: ColumnSpec) -> ColumnSpec:
        if book := own.codebook:
            path = (home if (home / book.file).exists() else data_dir) / book.file
            own = own.replace(map=_meanings(book, path) | own.map)
        if own.encoder and (home / own.encoder).is_dir() and not _is_a_name(own.encoder):
            own = own.replace(encoder=str((home / own.encoder).resolve()))
        return own

    def each(columns: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
        return {name: resolved(own) for name, own in columns.items()}

    files = {name: own.replace(columns=each(own.columns)) for name, own in spec.files.items()}
    return spec.replace(columns=each(spec.columns), files=files)


def _is_a_name(encoder: str) -> bool:
    """A plugin's encoder stays what it is, though a folder may have its name."""
    from molcore.internal import is_pretrained  # needs scikit-learn

    return not is_pretrained(encoder)


def _meanings(book: Codebook, path: Path) -> dict[str, str]:
    table = read_table(path, list(filter(None, [book.code, book.meaning, *book.where])), book.read)
    if table.damaged:
        raise DataError(table.damage())
    taken = {table.position(column) for column in (book.code, book.meaning, *book.where) if column}
    others = [name for place, name in enumerate(named(table.header)) if place not in taken]
    if len(others) < (not book.code) + (not book.meaning):
        raise failure("missing-column", path.name, "a code book needs two columns", "")
    columns = [book.code or others.pop(0), book.meaning or others.pop(0)]
    rows = np.ones(len(table), dtype=bool)
    for column, values in book.where.items():
        rows &= Cells(table.column(column)).among(values)
    meanings: dict[str, str] = {}
    for code, meaning in zip(
        *(table.column(c).filter(rows).to_pylist() for c in columns), strict=True
    ):
        if code and meanings.setdefault(code, meaning) != meaning:
            remedy = "Pick the rows of one column with the code book's `where`."
            raise failure("bad-value", path.name, f"the code {code!r} has two meanings", remedy)
    if not meanings:
        raise failure("no-rows", path.name, "no code is left", "Check the code book's `where`.")
    return meanings
