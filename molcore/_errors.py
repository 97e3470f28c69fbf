"""The project's error and warning, and the phrases that their messages share."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

NO_FINDING = "cases have no finding, so they get no grade"


class MolError(ValueError):
    """Input that cannot be used. The message says what is wrong and how to mend it."""


class MolWarning(UserWarning):
    """Something that may make a grade less trustworthy."""


_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


def warn(message: str) -> None:
    if (messages := _collector.get()) is None:
        warnings.warn(message, MolWarning, stacklevel=3)
    elif message not in messages:
        messages.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Our warnings go into a list, each once, and are not shown. Other threads keep their own."""
    messages: list[str] = []
    token = _collector.set(messages)
    try:
        yield messages
    finally:
        _collector.reset(token)


def listed(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, and how many more there are."""
    items = list(values)
    text = ", ".join(repr(v) if type(v) in (int, float) else repr(str(v)) for v in items[:most])
    return text + (f" and {len(items) - most:,} more" if len(items) > most else "")


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that offers close matches, with a leading space; empty if there are none."""
    spelling = {str(k).casefold(): str(k) for k in known}
    close = difflib.get_close_matches(str(name).casefold(), spelling, n=3)
    return f" Did you mean {' or '.join(repr(spelling[c]) for c in close)}?" if close else ""
