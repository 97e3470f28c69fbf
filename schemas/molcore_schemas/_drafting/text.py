"""The lines of a draft, with the marks that tell its author what to do about each."""

from __future__ import annotations

import re
from enum import Enum
from typing import NamedTuple

from molcore_schemas._fields import yaml_text

_HEADING = "# Drafted by `mol init`. Check each GUESS, settle any FILL IN, and run `mol validate`."


class Mark(Enum):
    """What the author is to do about a line. All but a guess are commented out."""

    GUESS = "GUESS"
    OPTIONAL = "OPTIONAL"
    FILL_IN = "FILL IN"


class Setting(NamedTuple):
    """A key that trying an earlier draft has called for, with its comment."""

    key: str
    value: object
    note: str
    mark: Mark = Mark.GUESS


class Draft:
    """A spec that is being written, and the `warnings` for its author."""

    def __init__(self) -> None:
        self.lines = [_HEADING]
        self.warnings: list[str] = []
        self._to_fill_in: dict[int, str] = {}

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    @property
    def filled_in(self) -> str:
        """The text with each line that is to be filled in as it stands, to be tried."""
        lines = (self._to_fill_in.get(place, line) for place, line in enumerate(self.lines))
        return "".join(f"{line}\n" for line in lines)

    def add(
        self,
        key: str,
        value: object = None,
        mark: Mark | None = None,
        note: str | None = None,
        *,
        depth: int = 0,
    ) -> None:
        """Add a line, with the mark and the note as its comment."""
        indent = "  " * depth
        entry = f"{yaml_text(key)}: {'' if value is None else yaml_text(value)}".rstrip()
        note = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", note or "").split())
        if mark is Mark.FILL_IN:
            self._to_fill_in[len(self.lines)] = indent + entry
            self.warnings.append(f"Line {self.next_line} ({key}) is for you to fill in: {note}.")
        if mark in (Mark.FILL_IN, Mark.OPTIONAL):
            entry = f"# {entry}"
        comment = f"{mark.value}: {note}" if mark else note
        self.lines.append(f"{indent + entry:<38}  # {comment}" if comment else indent + entry)

    @property
    def next_line(self) -> int:
        return len(self.lines) + 1
