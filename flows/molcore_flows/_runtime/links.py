"""Links to the pages of MLflow and Prefect that show what a command did."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from molcore_flows._runtime.settings import without_password

_links: ContextVar[dict[str, str]] = ContextVar("links")


@contextmanager
def collected_links() -> Iterator[dict[str, str]]:
    """The links that are noted while the block runs, by name."""
    links: dict[str, str] = {}
    token = _links.set(links)
    try:
        yield links
    finally:
        _links.reset(token)


def note_links(**links: str) -> None:
    _links.get({}).update({name: url for name, url in links.items() if url})


def flow_run_url(flow_run_id: object) -> str:
    """Empty if Prefect has no pages, as on its ephemeral server."""
    from prefect.settings import get_current_settings

    ui = get_current_settings().ui_url
    return f"{without_password(ui).rstrip('/')}/runs/flow-run/{flow_run_id}" if ui else ""
