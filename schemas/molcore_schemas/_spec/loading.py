"""Reads a spec from YAML with the code books that it names, and reports faults by line and key."""

from __future__ import annotations

from pathlib import Path
from typing import get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from molcore import MolError
from molcore.errors import did_you_mean
from molcore_schemas._fields import reason
from molcore_schemas._paths import within
from molcore_schemas._reading.yaml_text import YamlError, composed, fields_of, is_null
from molcore_schemas._spec.codebooks import read_codebook
from molcore_schemas._spec.columns import ColumnSpec, keys_of_types
from molcore_schemas._spec.model import Spec

MAX_BYTES = 1_000_000
MAX_DEPTH = 12
MAX_VALUES = 200_000

_Keys = tuple[str | int, ...]
"""The way to a value in a spec, by keys and places in lists."""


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
    spec = parse_spec(text, str(path))
    home = path.absolute().parent
    folder = within(Path.cwd(), str(data_dir or home))
    spec = _with_references(spec.with_paths(lambda name: within(folder, name)), home, folder)
    return spec.replace(
        worksheets=[within(home, name) for name in spec.worksheets], path=str(path.absolute())
    )


def parse_spec(text: str, source: str = "the spec") -> Spec:
    """The spec in this YAML text, with its paths as they are written."""
    document = _Document(text, source)
    if not isinstance(document.value, dict):
        raise MolError(f"{source} must hold keys such as name, data, scale and views.")
    for key in sorted({"path", "recorded_by", "accepted_once"} & set(document.value)):
        raise MolError(f"{source}: unknown key {key!r}. Name the files under `data`.")
    try:
        return Spec.model_validate(document.value)
    except ValidationError as error:
        faults = dict.fromkeys(document.describe(fault) for fault in error.errors()[:30])
        raise MolError("\n".join(faults)) from None


class _Document:
    """YAML whose scalars all stay text, so that `NO`, `007` and `1.10` mean what they say."""

    def __init__(self, text: str, source: str) -> None:
        self._source = source
        self._lines: dict[_Keys, int] = {}
        try:
            roots = composed(text, MAX_DEPTH, MAX_VALUES)
            self.value = self._convert(roots[0], ()) if len(roots) == 1 else None
        except YamlError as error:
            raise MolError(f"{source}, line {error.line}: {error.fault}.") from None

    def _convert(self, node: yaml.Node, keys: _Keys) -> object:
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*keys, i)) for i, item in enumerate(node.value)]
        return self._convert_mapping(node, keys)

    def _convert_mapping(self, node: yaml.Node, keys: _Keys) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key, line, value in fields_of(node):
            self._lines[(*keys, key)] = line
            converted = self._convert(value, (*keys, key))
            if key == "<<" and isinstance(converted, dict):
                mapping = converted | mapping
            elif not is_null(value):
                mapping[key] = converted
            elif keys[-1:] == ("map",) and "columns" in keys:  # the code means no value
                mapping[key] = ""
            elif keys == ("views",) or keys[-1:] == ("params",):  # elsewhere, null is the default
                mapping[key] = converted
        return mapping

    def describe(self, fault: ErrorDetails) -> str:
        """One of pydantic's errors as a message that names the line and the key."""
        keys = tuple(fault["loc"])
        place = self._place_of(keys)
        name = ".".join(str(key) for key in keys if not isinstance(key, int))
        if fault["type"] == "missing":
            return f"{place}: the key {name!r} is missing."
        if fault["type"] == "extra_forbidden":
            known = _keys_at(Spec, keys[:-1])
            hint = did_you_mean(keys[-1], known) or f" The keys here are {', '.join(known)}."
            return f"{place}: unknown key {name!r}.{hint}"
        if fault["type"] == "model_type":
            example = next(iter(_keys_at(Spec, keys)), "key")
            message = f"must hold keys and values, such as {{{example}: ...}}"
        elif keys == ("name",):
            message = "use up to 100 letters, digits, spaces, dots, hyphens and underscores"
        else:
            message = reason(fault)
        if not message.endswith("?"):
            message += "."
        return f"{place}: {name}: {message}" if name else f"{place}: {message}"

    def _place_of(self, keys: _Keys) -> str:
        """The source, with the line of the innermost of these keys that is written in it."""
        for depth in range(len(keys), 0, -1):
            if keys[:depth] in self._lines:
                return f"{self._source}, line {self._lines[keys[:depth]]}"
        return self._source


def _keys_at(hint: object, path: _Keys) -> list[str]:
    """The keys of the section that `path` leads to, starting from a value of the type `hint`."""
    if not (isinstance(hint, type) and issubclass(hint, BaseModel)):  # a union, a list or a dict
        inside = path[1:] if get_origin(hint) is dict else path
        return [key for option in get_args(hint) for key in _keys_at(option, inside)]
    hints = {
        field.alias or name: field.annotation
        for name, field in hint.model_fields.items()
        if not field.exclude
    }
    if path:
        return _keys_at(hints.get(str(path[0])), path[1:])
    of_types = keys_of_types() if hint is ColumnSpec else []
    return list(dict.fromkeys([*hints, *of_types]))


def _with_references(spec: Spec, home: Path, data_dir: str) -> Spec:
    """The spec with the folders of encoders found, and each code book read into its column's `map`.

    A stored model then needs no such file. `home` is the spec's folder. A code book may also lie
    with the data.
    """

    def resolved(name: str, column: ColumnSpec) -> ColumnSpec:
        if book := column.codebook:
            folder = home if (home / book.file).exists() else data_dir
            meanings = read_codebook(book, within(folder, book.file), [name, *column.aliases])
            column = column.replace(map=meanings | column.map)
        encoder = column.encoder
        if encoder and (home / encoder).is_dir() and not _is_a_name(encoder):
            column = column.replace(encoder=str((home / encoder).resolve()))
        return column

    def each(columns: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
        return {name: resolved(name, column) for name, column in columns.items()}

    files = {name: file.replace(columns=each(file.columns)) for name, file in spec.files.items()}
    return spec.replace(columns=each(spec.columns), files=files)


def _is_a_name(encoder: str) -> bool:
    """Whether it names a plugin's encoder, which a folder of the same name must not replace."""
    from molcore.internal import is_pretrained  # needs scikit-learn

    return not is_pretrained(encoder)
