"""Commands that keep running until they are interrupted."""

import os
import time
from contextlib import ExitStack, suppress
from typing import Annotated

from cyclopts import Parameter

from molcore_flows._cli.console import show
from molcore_flows._cli.models import model_name
from molcore_flows._cli.options import DataDir, Model, SpecFile, absolute
from molcore_flows._runtime import servers
from molcore_flows._runtime.servers import LOOPBACK
from molcore_flows._runtime.settings import home

Host = Annotated[str, Parameter(help="The address to listen on. There is no authentication.")]
PREFECT_PORT, MLFLOW_PORT = 4200, 5000


def ui(
    *, host: Host = LOOPBACK, mlflow_port: int | None = None, prefect_port: int | None = None
) -> None:
    """Show runs and models in MLflow, and flows in Prefect. Other commands reuse these servers.

    Parameters
    ----------
    mlflow_port
        Default: 5000, or any free port if that is taken.
    prefect_port
        Default: 4200, or any free port if that is taken.
    """
    from molcore_flows._runtime.tracking import local_store, without_password

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        own = {}
        mlflow = os.environ.get("MLFLOW_TRACKING_URI") or servers.announced("mlflow")
        if not (mlflow or "").startswith("http"):
            port = servers.free_port(mlflow_port or MLFLOW_PORT, host, or_any=mlflow_port is None)
            server = servers.start_mlflow(host, port, mlflow or local_store())
            own["mlflow" if mlflow is None else "mlflow-configured"], mlflow = server, server.url
        if not servers.use_running_prefect():
            port = servers.free_port(
                prefect_port or PREFECT_PORT, host, or_any=prefect_port is None
            )
            own["prefect"] = servers.start_prefect(host, port)
        for name, server in own.items():
            server.wait_until_ready()
            stack.enter_context(servers.announcing(name, server.url))
        prefect = os.environ["PREFECT_API_URL"].removesuffix("/api")
        show(f"MLflow   {without_password(mlflow or '')}", f"Prefect  {without_password(prefect)}")
        if own:
            print("Press Ctrl-C to stop.", flush=True)
        while own:
            time.sleep(1)
            for server in own.values():
                if not server.running:
                    raise servers.Unavailable(
                        f"The {server.name} server stopped. Its log is {server.log}."
                    )


def schedule(
    spec: SpecFile,
    /,
    *,
    cron: str,
    timezone: str = "UTC",
    data_dir: DataDir = None,
    port: int | None = None,
) -> None:
    """Retrain on a schedule, one run at a time, until interrupted.

    Parameters
    ----------
    cron
        When, such as "0 3 * * *" for every night at three.
    timezone
        Of the cron expression, such as Europe/Lisbon.
    port
        For Prefect's server, if none is configured. Default: 4200, or any free port.
    """
    from molcore_schemas import load_spec

    name = load_spec(spec, data_dir).name
    os.environ["MOL_HOME"] = str(home())  # runs start in another folder
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if not servers.use_running_prefect():
            server = servers.start_prefect(
                LOOPBACK, servers.free_port(port or PREFECT_PORT, or_any=port is None)
            )
            stack.enter_context(servers.announcing("prefect", server.url))
        from molcore_flows._retraining.scheduling import serve_retraining

        serve_retraining(name, cron, timezone, absolute({"spec": spec, "data_dir": data_dir}))


def serve(
    spec: str | None = None, /, *, model: Model = None, host: Host = LOOPBACK, port: int = 5001
) -> None:
    """Answer requests for grades over HTTP, at /invocations.

    Parameters
    ----------
    spec
        A spec, or a model's name.
    port
        The port to listen on.
    """
    import uvicorn

    from molcore import MolError
    from molcore_flows._models.catalogue import load_bundle, resolve_uri
    from molcore_flows._models.serving import application

    if spec is None and model is None:
        raise MolError("Name a spec, or give --model.")
    uri, tracker = resolve_uri(model, spec and model_name(spec))
    app, port = application(load_bundle(uri, tracker)), servers.free_port(port, host)
    print(f"Serving {uri} at http://{host}:{port}/invocations. Press Ctrl-C to stop.", flush=True)
    with suppress(KeyboardInterrupt):
        uvicorn.run(app, host=host, port=port, log_level="warning")
