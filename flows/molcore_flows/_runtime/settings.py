"""Defaults that Prefect and MLflow read when they are imported. The user's own settings win."""

import os
from pathlib import Path

from molcore.errors import without_secrets

_DEFAULTS = {
    "DO_NOT_TRACK": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own default keeps retrying for minutes; the tasks add retries of their own.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}

_QUIET = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "DASK_LOGGING__DISTRIBUTED": "critical",
}
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def apply_defaults() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    reach_directly("127.0.0.1", "localhost", "::1")


def reach_directly(*hosts: str) -> None:
    """Exempt hosts from the proxy. Prefect and MLflow would use it even for loopback."""
    if not any(os.environ.get(name) for name in (*_PROXIES, *map(str.upper, _PROXIES))):
        return
    exempt = f"{os.environ.get('no_proxy', '')},{os.environ.get('NO_PROXY', '')}"
    names = dict.fromkeys([*filter(None, map(str.strip, exempt.split(","))), *hosts])
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*" if "*" in names else ",".join(names)


def quiet_libraries() -> None:
    """For the command line, which reports results itself. Prefect's UI still gets the logs."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


def home() -> Path:
    """The folder that holds all local state."""
    return Path(os.environ.get("MOL_HOME") or ".mol").expanduser().absolute()


def state_path(*parts: str) -> Path:
    """A path under the home folder, whose own folder exists."""
    path = home().joinpath(*parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def path_from_home(path: str | Path) -> str:
    """The path relative to the home folder. It still holds when a project is moved as a whole."""
    if "://" in str(path):
        return without_secrets(str(path))
    return path_from(home().resolve(), Path(path).resolve())


def path_from(folder: Path, path: Path) -> str:
    """The path relative to the folder. On Windows, none leads to another drive."""
    try:
        return os.path.relpath(path, folder)
    except ValueError:
        return str(path)
