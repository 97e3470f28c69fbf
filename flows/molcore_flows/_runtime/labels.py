"""The name and the tags that a user gives to a run in MLflow."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from molcore import MolError

OWN_TAGS = ("decision", "error", "prefect_run", "process", "reason", "version")
"""Runs get these tags from maxordinal."""
LONGEST_NAME = 250
LONGEST_TAG = 4000
_KEY = re.compile(rf"\w(?:[\w -]|[./](?=\w)){{0,{LONGEST_NAME - 1}}}")


@dataclass(frozen=True)
class Labels:
    """A run with no `name` is named after what it does."""

    name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str | None, pairs: Sequence[str] | None) -> Labels:
        """From `--run-name` and each `--tag`. What MLflow would refuse or cut is refused now."""
        name = (name or "").strip()
        if len(name) > LONGEST_NAME:
            raise MolError(f"--run-name may have at most {LONGEST_NAME} characters.")
        tags: dict[str, str] = {}
        for pair in pairs or []:
            key, value = _key_and_value(pair)
            if tags.setdefault(key, value) != value:
                raise MolError(f"--tag gives {key!r} two values, and a tag can hold only one.")
        return cls(name or None, tags)


def _key_and_value(pair: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in pair.partition("="))
    if not equals:
        raise MolError(f"--tag {pair!r} must be KEY=VALUE, such as --tag idea=fewer-features.")
    if not _KEY.fullmatch(key):
        raise MolError(
            f"--tag {key!r}: a key has up to {LONGEST_NAME} letters, digits, spaces, dashes and "
            "underscores, with any dot or slash before a letter or digit."
        )
    if key.lower() in OWN_TAGS or key.startswith("mlflow."):
        raise MolError(f"--tag {key!r}: maxordinal or MLflow sets that tag. Choose another key.")
    if len(value) > LONGEST_TAG:
        raise MolError(f"--tag {key!r}: a value may have at most {LONGEST_TAG:,} characters.")
    return key, value


UNLABELLED = Labels()
