"""Errors and warnings with a stable code, for plugins to raise and for programs to read."""

import difflib
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, Self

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
    "without_secrets",
]

# An address that was taken for a path has lost one of its two slashes.
_WEB = r"\bhttps?://?"
# A password may hold a slash, but what follows a host's colon and ends in a slash is a port.
_USER_AND_PASSWORD = re.compile(rf"({_WEB}|://)(?:[^\s/:@]*:(?!\d+/)\S*@|[^\s/]*@)")
_REST_OF_QUERY = r"""[^\s'"<>]*[^\s'"<>.,:;)]"""
_WEB_QUERY = re.compile(rf"""({_WEB}[^\s?#'"<>]*)\?{_REST_OF_QUERY}""")
_OTHER_QUERY = re.compile(rf"""(://[^\s?#'"<>]*)\?[\w.-]+={_REST_OF_QUERY}""")


def without_secrets(text: str) -> str:
    """The text without the user, the password or the query of any address in it.

    Examples
    --------
    >>> without_secrets("Cannot read https://ann:pw@host/cases.csv?sig=4711.")
    'Cannot read https://host/cases.csv.'
    """
    if ":/" not in text:
        return str(text)
    for secret in (_WEB_QUERY, _USER_AND_PASSWORD, _OTHER_QUERY):
        text = secret.sub(r"\1", text)
    return text


def store_failure(error: BaseException) -> Literal["denied", "missing", "down"] | None:
    """What an error in opening a file comes down to; None if it is none of these.

    The errors of fsspec's stores have no `errno`, and it gives any failure of a web server as the
    cause of a FileNotFoundError. The clients' classes go by name, as few of them are installed.
    """
    for each in filter(None, (error.__cause__, error)):
        status = getattr(each, "status", None) or 0
        kinds = {kind.__name__ for kind in type(each).__mro__}
        if status in (401, 403) or kinds & {"PermissionError", "NoCredentialsError"}:
            return "denied"
        unanswered = {"ConnectionError", "ClientConnectionError", "HTTPClientError", "TimeoutError"}
        if status >= 500 or status == 429 or kinds & unanswered:
            return "down"
    return "missing" if isinstance(error, FileNotFoundError | NotADirectoryError) else None


class MolError(ValueError):
    """Input that cannot be used. The message says what is wrong and how to mend it.

    The secrets of any address in the message are taken out.

    Attributes
    ----------
    code : str
        A stable name for the kind of problem. Programs match this, and not the message.
    """

    code = "invalid-input"

    def __init__(self, *args: object, code: str | None = None, shareable: str | None = None):
        super().__init__(*(without_secrets(arg) if isinstance(arg, str) else arg for arg in args))
        self.code = code or self.code
        self._shareable = shareable and without_secrets(shareable)

    @property
    def shareable(self) -> str:
        """The message without any id or value of a single case, for logs and notifications."""
        return self._shareable or str(self)


class Notice(str):
    """The text of a warning, with a `code` and a `shareable` form as `MolError` has them.

    `about` names the column or view that it concerns, which tells warnings of one code apart.
    """

    code: str
    shareable: str
    about: str

    def __new__(
        cls, text: str, code: str = "", shareable: str | None = None, about: str = ""
    ) -> Self:
        notice = super().__new__(cls, without_secrets(text))
        notice.code = code
        notice.shareable = without_secrets(shareable or text)
        notice.about = about
        return notice


def shareable(warnings: Iterable[str]) -> list[str]:
    """The warnings without what they say of single cases."""
    return [each.shareable if isinstance(each, Notice) else each for each in warnings]


class MolWarning(UserWarning):
    """Something worth knowing that does not make the result wrong. `code` names its kind."""

    @property
    def code(self) -> str:
        return str(self.args[0].code)


_collector: ContextVar[list[Notice] | None] = ContextVar("collector", default=None)


def warn(code: str, message: str, private: str = "", *, about: str = "") -> None:
    """Give a warning. Ids and values of single cases belong in `private`, which follows it."""
    issue(Notice(f"{message} {private}".strip(), code, shareable=message, about=about))


def issue(notice: Notice) -> None:
    """Show a warning, or add it to the list of `collected_warnings` if one is open."""
    notices = _collector.get()
    if notices is None:
        warnings.warn(notice, MolWarning, stacklevel=4)
    elif notice not in notices:
        notices.append(notice)


@contextmanager
def collected_warnings() -> Iterator[list[Notice]]:
    """Our warnings go into a list, each once, and are not shown. Other threads keep their own."""
    messages: list[Notice] = []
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
