"""Commands that manage registered models. They start no server."""

from datetime import datetime
from typing import Annotated, Any

from cyclopts import App, Parameter
from cyclopts.validators import Number

from molcore_flows._cli.options import Json
from molcore_flows._runtime.console import show, show_table, tell_links, wants_text

SpecOrName = Annotated[str, Parameter(help="A spec, or a model's name.")]

app = App(name="models", help="List the versions of models, promote one, roll back, or prune.")


def _registries(spec: str | None) -> list[Any]:
    from molcore import MolError
    from molcore.errors import did_you_mean
    from molcore_flows._grading.model import model_name
    from molcore_flows._models.registry import ModelRegistry
    from molcore_flows._runtime.tracking import Tracker, every_page

    name, tracker = spec and model_name(spec), Tracker()
    known = [model.name for model in every_page(tracker.client.search_registered_models)]
    if name and name not in known:
        raise MolError(f"There is no trained model named {name!r}.{did_you_mean(name, known)}")
    return [ModelRegistry(tracker, each) for each in ([name] if name else known)]


@app.default
def list_versions(spec: str | None = None, /, *, as_json: Json = False) -> None:
    """List versions with their scores on the holdout of their day.

    Parameters
    ----------
    spec
        A spec, or a model's name. Default: all models.
    """
    versions = [row for models in _registries(spec) for row in models.described()]
    if not wants_text({"versions": versions}, as_json):
        return
    if not versions:
        show("No model has been trained here yet.")
        return
    losses = ["mae", "mse", "amae", "oci", "under_grading"]
    rows = (
        [
            *(v["name"], v["version"], " ".join(k for k in ("champion", "damaged") if v[k])),
            v["method"],
            f"{datetime.fromisoformat(v['created']).astimezone():%Y-%m-%d %H:%M}",
            *(v["metrics"].get(name, "") for name in losses),
            v["decision"] or "",
        ]
        for v in versions
    )
    show_table(["model", "version", "", "method", "trained", *losses, "retraining"], rows)
    tell_links({v["name"]: v["url"] for v in versions if v["champion"]})


@app.command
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


@app.command
def rollback(spec: SpecOrName, /) -> None:
    """Go back to the champion before this one."""
    (models,) = _registries(spec)
    number = models.roll_back()
    show(f"Version {number} is the champion of {models.name} again.")
    tell_links({"version": models.url(number)})


@app.command
def prune(
    spec: SpecOrName,
    /,
    *,
    keep: Annotated[int, Parameter(validator=Number(gte=0))] = 3,
    days: Annotated[float, Parameter(validator=Number(gte=0))] = 30,
    dry_run: bool = False,
    as_json: Json = False,
) -> None:
    """Remove old versions and cached files; never the champion, its anchors or the one before it.

    Parameters
    ----------
    keep
        How many of the newest versions stay too.
    days
        Cached files go once they have not been used for this long.
    dry_run
        Only say what would go.
    """
    from molcore_flows._models.upkeep import prune_caches, prune_versions

    (models,) = _registries(spec)
    result = prune_versions(models, keep, dry_run)
    cache = prune_caches(days, dry_run)
    if wants_text(result | {"cache": cache, "dry_run": dry_run}, as_json):
        numbers = ", ".join(map(str, sorted(result["removed"]))) or "none"
        show(
            f"{'Would remove' if dry_run else 'Removed'} versions of {models.name}: {numbers}; "
            f"and {cache['files']:,} cached files ({cache['bytes'] / 1e6:,.1f} MB).",
            *(f"  version {number} stays: {why}" for number, why in result["kept"].items()),
        )
