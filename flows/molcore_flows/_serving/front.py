"""The front page of `mol ui`. Its links find a model's champion anew each time they are opened."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from molcore_flows._models.registry import CHAMPION, ModelRegistry
from molcore_flows._runtime.access import OwnPageOnly
from molcore_flows._runtime.sharing import fit_to_share
from molcore_flows._runtime.tracking import Tracker, unless_missing

if TYPE_CHECKING:
    from mlflow.entities import RunInfo
    from mlflow.entities.model_registry import ModelVersion

MOST_MODELS = 100
COMPARED_VERSIONS = 5
REPORT = "report.html"
HEADERS = {
    # A report comes from MLflow's store, which others may write to, so no page may run a script.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

ForVisitor = Callable[[str, str], str]
"""From the address of a page of MLflow or Prefect, the one for a visitor who came by this host."""


def champions(tracker: Tracker, most: int = MOST_MODELS) -> dict[str, str | None]:
    """The champion's version for each model, the latest to change first."""
    newest = ["last_updated_timestamp DESC"]
    models = tracker.client.search_registered_models(max_results=most, order_by=newest)
    return {model.name: model.aliases.get(CHAMPION) for model in models}


def path_of(model: str, page: str) -> str:
    """`page` is "champion", "report" or "compare"."""
    return f"/models/{quote(model, safe='')}/{page}"


def front_page(
    tracker: Tracker, others: dict[str, str], for_visitor: ForVisitor, token: str | None
) -> Starlette:
    """The app. `others` has the addresses of MLflow and Prefect, by name."""
    from mlflow.exceptions import MlflowException

    pages = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )

    def shown(request: Request, url: str) -> str:
        return for_visitor(url, request.url.hostname or "")

    def index(request: Request) -> Response:
        runs = tracker.latest_experiments(MOST_MODELS)
        text = pages.get_template("front.html.j2").render(
            champions=champions(tracker),
            runs={name: shown(request, url) for name, url in runs.items()},
            others={name: shown(request, url) for name, url in others.items()},
            path_of=path_of,
        )
        return HTMLResponse(text)

    def models_of(request: Request) -> ModelRegistry:
        return ModelRegistry(tracker, request.path_params["name"])

    def champion(request: Request) -> Response:
        models = models_of(request)
        return RedirectResponse(shown(request, models.url(int(_champion(models).version))))

    def report(request: Request) -> Response:
        return HTMLResponse(_report(models_of(request)))

    def compare(request: Request) -> Response:
        return RedirectResponse(shown(request, _comparison(models_of(request))))

    return Starlette(
        routes=[
            Route("/", index),
            Route("/models/{name}/champion", champion),
            Route("/models/{name}/report", report),
            Route("/models/{name}/compare", compare),
        ],
        middleware=[Middleware(OwnPageOnly, token, HEADERS, any_page=True)],
        # After its handler for any `Exception`, Starlette still prints the whole traceback.
        exception_handlers={MlflowException: _failed, Exception: _failed},
    )


def _champion(models: ModelRegistry) -> ModelVersion:
    number = models.champion()
    if number is None:
        raise HTTPException(404, f"No model named {models.name!r} has a champion.")
    return models.client.get_model_version(models.name, str(number))


def _report(models: ModelRegistry) -> bytes:
    version = _champion(models)
    with unless_missing(), tempfile.TemporaryDirectory() as scratch:
        files = models.client.list_artifacts(version.run_id) if version.run_id else []
        if REPORT in (file.path for file in files):
            copy = models.client.download_artifacts(version.run_id, REPORT, scratch)
            return Path(copy).read_bytes()
    words = f"MLflow has no report of version {version.version}. `mol evaluate` writes a new one."
    raise HTTPException(404, words)


def _comparison(models: ModelRegistry) -> str:
    """MLflow's own comparison of the runs of the champion and of the latest versions.

    A run that was deleted is left out.
    """
    champion = models.champion()
    runs: list[RunInfo] = []
    for number, version in models.versions().items():
        if version.run_id and (len(runs) < COMPARED_VERSIONS or number == champion):
            with unless_missing():
                run = models.client.get_run(version.run_id).info
                if run.lifecycle_stage != "deleted":
                    runs.insert(0, run)
    if not runs:
        raise HTTPException(404, f"No model named {models.name!r} has a run.")
    return models.tracker.page(
        "compare-runs",
        runs=json.dumps([run.run_id for run in runs]),
        experiments=json.dumps(sorted({run.experiment_id for run in runs})),
    )


def _failed(request: Request, error: Exception) -> Response:
    return PlainTextResponse(f"MLflow could not be asked. {fit_to_share(error)}", 502)
