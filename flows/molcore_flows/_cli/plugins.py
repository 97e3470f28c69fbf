"""`mol plugins`."""

from dataclasses import asdict

from cyclopts import App

from molcore_flows._cli.options import Json
from molcore_flows._runtime.console import show, show_table, tell, wants_text

app = App(name="plugins", help="List the installed plugins, or check one.")


@app.default
def list_plugins(*, as_json: Json = False) -> int:
    """List what is installed, and where it came from."""
    from molcore import MolError
    from molcore_plugins import load_registry

    registry, columns = load_registry(), ["kind", "name", "package", "version"]
    rows = sorted([getattr(entry, column) for column in columns] for entry in registry.entries)
    clashes = []
    for kind, name in dict.fromkeys((entry.kind, entry.name) for entry in registry.entries):
        try:
            registry.get(kind, name)
        except MolError as error:
            clashes.append(str(error))
    result = {
        "plugins": [dict(zip(columns, row, strict=True)) for row in rows],
        "failures": [asdict(failure) for failure in registry.failures],
        "clashes": clashes,
        "warnings": [str(failure) for failure in registry.failures],
    }
    if wants_text(result, as_json):
        show_table(columns, rows)
    for clash in clashes:
        tell(f"Error: {clash}")
    return 2 if clashes else 0


@app.command
def check(name: str, /) -> int:
    """Run the conformance checks. Exits with 1 if any fails.

    Parameters
    ----------
    name
        A base, scorer, loss or criterion, or a package for all that it offers.
    """
    from molcore_plugins.internal import run_checks

    failed = False
    for what, error in run_checks(name):
        show(f"FAILED  {what}: {error}" if error else f"ok      {what}")
        failed = failed or error is not None
    return int(failed)
