"""The arguments that several commands share, and how a command starts a flow."""

import importlib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from molcore_flows._runtime.links import collected_links
from molcore_flows._runtime.prefect_server import prefect_coming_up

SpecFile = Annotated[Path, Parameter(help="The YAML file that says what the data means.")]
DataDir = Annotated[
    Path | None, Parameter(help="Where the data files are, if not beside the spec.")
]
Json = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
OutputFile = Annotated[Path, Parameter(name=["--output", "-o"])]
OptionalOutput = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Model = Annotated[
    str | None, Parameter(help="A model's URI, folder or version. Default: the champion.")
]
Dask = Annotated[str | None, Parameter(help='Run on Dask: "local", or a scheduler\'s address.')]
Accept = Annotated[
    list[str] | None,
    Parameter(help="CODE or CODE:COLUMN of a refusal: say that it is meant, as `accept` does."),
]
Settings = Annotated[list[str] | None, Parameter(name="--set")]
Top = Annotated[int | None, Parameter(help="List only so many, the riskiest first.")]
Carry = Annotated[
    list[str] | None,
    Parameter(consume_multiple=True, help="Columns to copy into the list, such as an address."),
]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


def names(items: list[str] | None) -> list[str] | None:
    """Several names may be given with spaces or with commas."""
    return [
        name.strip() for item in items or [] for name in item.split(",") if name.strip()
    ] or None


def absolute(parameters: dict[str, Any]) -> dict[str, Any]:
    """Workers start in other folders."""
    return {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in parameters.items()}


def run_flow(module: str, name: str, **parameters: Any) -> dict[str, Any]:
    """Run a flow of this package, on a temporary Prefect server if none is running."""
    from molcore_flows._runtime.notifying import failure_told

    with failure_told(name, parameters.get("spec")), prefect_coming_up():
        if "spec" in parameters:  # a faulty spec is reported without waiting for the server
            from molcore_schemas import load_spec

            load_spec(parameters["spec"])
        flow = getattr(importlib.import_module(f"molcore_flows.{module}"), name)
    with collected_links() as links:
        return {**flow(**absolute(parameters)), "links": links}
