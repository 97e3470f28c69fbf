"""Errors and warnings with a stable code, for plugins to raise and for programs to read."""

from molcore._errors import (
    MolError,
    MolWarning,
    Notice,
    collected_warnings,
    did_you_mean,
    issue,
    listed,
    shareable,
    warn,
)

__all__ = [
    "MolError",
    "MolWarning",
    "Notice",
    "collected_warnings",
    "did_you_mean",
    "issue",
    "listed",
    "shareable",
    "warn",
]
