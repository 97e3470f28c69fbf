"""The command `mol`: a table of its commands, each an operation and the printer of its result."""

import gc
import inspect
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

from cyclopts import App, CycloptsError, Group, Parameter

from molcore_flows._cli import explanation, printers
from molcore_flows._cli.failures import BAD_INPUT, FAILED, report
from molcore_flows._runtime.console import log_to_stderr, wants_text
from molcore_flows._runtime.imports import spare_imports
from molcore_flows._runtime.settings import quiet_libraries
from molcore_flows.operations import (
    Json,
    data,
    experiments,
    grading,
    inspecting,
    services,
    suggesting,
    training,
    upkeep,
)


def command(
    operation: Callable[..., dict[str, Any]], printer: printers.Printer, *, as_flow: bool = False
) -> Callable[..., None]:
    """A command with the operation's options and `--json`. With `as_flow`, Prefect runs it."""
    signature = inspect.signature(operation)

    @wraps(operation)
    def run(*arguments: Any, as_json: bool = False, **named: Any) -> None:
        given = signature.bind(*arguments, **named)
        given.apply_defaults()
        if as_flow:
            from molcore_flows._runtime.prefect_server import run_flow

            result = run_flow(operation.__name__, **given.arguments)
        else:
            result = operation(*given.args, **given.kwargs)
        if wants_text(result, as_json):
            printer(result, SimpleNamespace(**given.arguments))

    json_option = inspect.Parameter(
        "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Json
    )
    options = [*map(_as_on_the_command_line, signature.parameters.values()), json_option]
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def _as_on_the_command_line(parameter: inspect.Parameter) -> inspect.Parameter:
    """A flow takes any argument by position or by name. Here only the spec comes by position."""
    if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD:
        return parameter
    by_position = parameter.name == "spec"
    return parameter.replace(
        kind=parameter.POSITIONAL_ONLY if by_position else parameter.KEYWORD_ONLY
    )


models = App(name="models", help="List the versions of models, promote one, roll back, or prune.")
models.default(command(upkeep.list_versions, printers.versions))
models.command(upkeep.promote)
models.command(upkeep.rollback)
models.command(command(upkeep.prune, printers.pruning))

plugins = App(name="plugins", help="List the installed plugins, or check one.")
plugins.default(upkeep.list_plugins)
plugins.command(upkeep.check)

# In the order of --help. An operation that stands here bare prints for itself.
COMMANDS: dict[str, list[Callable[..., Any]]] = {
    "Start": [
        command(training.demo, printers.demo),
        data.init,
        command(data.validate, printers.validation),
        command(training.train, printers.training, as_flow=True),
    ],
    "Grade new cases": [
        command(grading.predict, printers.predictions),
        command(grading.forecast, printers.forecast),
        services.serve,
    ],
    "Understand a model": [
        command(inspecting.evaluate, printers.evaluation),
        command(inspecting.explain, explanation.show_explanation),
        command(inspecting.points, printers.points),
    ],
    "Ask experts": [
        command(suggesting.suggest, printers.suggestions, as_flow=True),
        suggesting.review,
        command(suggesting.audit, printers.audit),
    ],
    "Experiment": [
        command(experiments.compare, printers.comparison, as_flow=True),
        command(experiments.simulate, printers.simulation, as_flow=True),
        command(experiments.reproduce, printers.table_one, as_flow=True),
    ],
    "Keep it running": [
        command(training.retrain, printers.retraining, as_flow=True),
        services.schedule,
        services.ui,
        models,
        plugins,
    ],
}

app = App(
    name="mol",
    help="Learn to grade cases whose grade is that of their worst finding.",
    version=lambda: version("maxordinal"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app["--help"].group = app["--version"].group = Group("About", sort_key=len(COMMANDS))
for _place, (_task, _commands) in enumerate(COMMANDS.items()):
    _group = Group(_task, sort_key=_place)
    for _order, _command in enumerate(_commands):
        if isinstance(_command, App):
            _command.group = _group
            _command.sort_key = _order
            app.command(_command)
        else:
            app.command(_command, group=_group, sort_key=_order)


def main() -> None:
    """Exits with 2 for bad input, and with 1 for any other failure."""
    quiet_libraries()
    spare_imports()
    # With the default, collecting garbage takes a quarter of the time of the imports.
    gc.set_threshold(500_000)
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = app(exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        code = BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = FAILED
    except Exception as error:
        code = report(error)
    gc.freeze()  # spares the interpreter a last, slow collection
    sys.exit(code or 0)
