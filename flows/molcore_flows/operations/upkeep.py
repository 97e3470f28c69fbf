"""Operations on what is registered or installed: models and plugins. They start no server."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from molcore import MolError
from molcore_flows._runtime.console import show, show_table, tell, tell_links, wants_text
from molcore_flows.operations import Json

if TYPE_CHECKING:
    from molcore_flows._models.registry import ModelRegistry

SpecOrName = Annotated[str, Parameter(help="A spec, or a model's name.")]
_NOT_NEGATIVE = Parameter(validator=Number(gte=0))


def _registries(spec_or_name: str | None) -> "list[ModelRegistry]":
    from molcore_flows._loading import model_name
    from molcore_flows._models.registry import registries

    return registries(spec_or_name and model_name(spec_or_name))


def list_versions(spec: str | None = None, /) -> dict[str, Any]:
    """List versions with their scores on the holdout of their day.

    Parameters
    ----------
    spec
        A spec, or a model's name. Default: all models.
    """
    return {"versions": [row for models in _registries(spec) for row in models.described()]}


def promote(
    spec: SpecOrName, number: Annotated[int, Parameter(name="version")], /, *, reason: str = ""
) -> None:
    """Make a version the champion, without any test.

    Parameters
    ----------
    reason
        Why. It is kept in the version's description.
    """
    from molcore.evaluation import MEASURES

    (models,) = _registries(spec)
    models.load(number)  # a champion must at least load
    anchors = {f"anchor_{measure}": number for measure in MEASURES}
    models.promote(number, anchors, f"By hand, with no test. {reason}")
    show(f"Version {number} is now the champion of {models.name}.")
    tell_links({"version": models.url(number)})


def rollback(spec: SpecOrName, /) -> None:
    """Go back to the champion before this one."""
    (models,) = _registries(spec)
    number = models.roll_back()
    show(f"Version {number} is the champion of {models.name} again.")
    tell_links({"version": models.url(number)})


def prune(
    spec: SpecOrName,
    /,
    *,
    keep: Annotated[int, _NOT_NEGATIVE] = 3,
    days: Annotated[float, _NOT_NEGATIVE] = 30,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Remove old versions and embeddings; never the champion, its anchors or the one before it.

    Parameters
    ----------
    keep
        How many of the newest versions stay too.
    days
        Embeddings and cached results go once they have not been used for this long.
    dry_run
        Only say what would go.
    """
    from molcore_flows._models.upkeep import prune_caches, prune_versions

    (models,) = _registries(spec)
    result = prune_versions(models, keep, dry_run)
    return result | {"cache": prune_caches(days, dry_run), "dry_run": dry_run}


def list_plugins(*, as_json: Json = False) -> int:
    """List what is installed, and where it came from."""
    from molcore_plugins import load_registry

    registry = load_registry()
    columns = ["kind", "name", "package", "version"]
    rows = sorted([each.kind, each.name, each.package, each.version] for each in registry.entries)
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
