"""Parses YAML within limits. Every scalar stays text, so that `NO` and `007` mean what they say."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import yaml

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class YamlError(ValueError):
    """A fault on a line of the text. Its `kind` is the code of such a problem."""

    def __init__(self, line: int, fault: str, kind: str = "unreadable-file") -> None:
        self.line = line
        self.fault = fault
        self.kind = kind


def composed(text: str, most_depth: int, most_values: int) -> list[yaml.Node]:
    """The root of each document in the text."""
    try:
        for event, depth, n_values in _sizes(text):  # composing recurses, so this comes first
            if depth > most_depth:
                fault = f"it nests deeper than the limit of {most_depth}"
                raise YamlError(_line_of(event.start_mark), fault, "too-large")
            if n_values > most_values:
                fault = f"it holds more than the limit of {most_values:,} values"
                raise YamlError(_line_of(event.start_mark), fault, "too-large")
        return list(yaml.compose_all(text, _Loader))
    except yaml.YAMLError as error:
        line = _line_of(getattr(error, "problem_mark", None))
        raise YamlError(line, f"not valid YAML: {getattr(error, 'problem', error)}") from None


def _line_of(mark: Any) -> int:
    return int(mark.line) + 1 if mark else 1


def _sizes(text: str) -> Iterator[tuple[yaml.Event, float, float]]:
    """Each event, with its depth and the number of values so far. An alias counts in full."""
    anchored: dict[str | None, tuple[float, float]] = {}
    opened: list[tuple[str | None, float]] = []
    deepest: list[float] = [0]  # for each open collection, the depth of what it holds so far
    n_values: float = 0
    for event in yaml.parse(text, _Loader):
        depth: float = 0
        if isinstance(event, yaml.ScalarEvent):
            n_values += 1
        elif isinstance(event, yaml.AliasEvent):
            depth, size = anchored.get(event.anchor, (0, 1))
            n_values += size
        elif isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = (float("inf"), 1)  # until it ends, an alias makes a loop
            opened.append((event.anchor, n_values))
            deepest.append(0)
            n_values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, n_before = opened.pop()
            depth = deepest.pop() + 1
            anchored[anchor] = (depth, n_values - n_before)
        if depth > deepest[-1]:
            deepest[-1] = depth
        yield event, len(opened) + depth, n_values


def is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", "~", "null")


def fields_of(node: yaml.Node) -> Iterator[tuple[str, int, yaml.Node]]:
    """Each key of a mapping, with its line and its value."""
    seen = set()
    for key, value in node.value:
        line = _line_of(key.start_mark)
        if not isinstance(key, yaml.ScalarNode):
            raise YamlError(line, "a key must be plain text")
        if key.value in seen:
            raise YamlError(line, f"the key {key.value!r} is repeated")
        seen.add(key.value)
        yield key.value, line, value


def plain_value(node: yaml.Node) -> object:
    """The node as JSON would give it, in lists, dicts, texts and None."""
    if isinstance(node, yaml.ScalarNode):
        is_empty = not node.style and node.value.lower() in ("", "~", "null", ".nan")
        return None if is_empty else node.value
    if isinstance(node, yaml.SequenceNode):
        return [plain_value(item) for item in node.value]
    fields = {key: plain_value(value) for key, _, value in fields_of(node)}
    merged = fields.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        fields = (other if isinstance(other, dict) else {"<<": other}) | fields
    return fields
