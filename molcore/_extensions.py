"""Imports the installed plugins, so that the decisions and column types in them register."""

from contextlib import suppress
from importlib.metadata import entry_points


def import_plugins() -> None:
    """This takes seconds, so it is called only for a name that is not built in."""
    for point in entry_points(group="molcore"):
        with suppress(Exception, SystemExit):  # `mol plugins` reports a plugin that fails
            point.load()
