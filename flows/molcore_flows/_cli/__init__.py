"""The command `mol`. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import os
import signal
import sys
from importlib.metadata import version
from pkgutil import resolve_name

from cyclopts import App, CycloptsError, Parameter

from molcore_flows._cli.failures import report
from molcore_flows._runtime.progress import log_to_stderr
from molcore_flows._runtime.settings import quiet_libraries

app = App(
    name="mol",
    help="Learn to grade cases whose grade is that of their worst finding.",
    version=lambda: version("maxordinal"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
# Each is a function, or a group of commands, in a module of this package. In the order of --help.
_COMMANDS = (
    "training.demo",
    "data.init",
    "data.validate",
    "training.train",
    "predicting.predict",
    "forecasting.forecast",
    "inspecting.evaluate",
    "inspecting.explain",
    "points.points",
    "comparing.compare",
    "comparing.reproduce",
    "suggesting.suggest",
    "reviewing.review",
    "reviewing.audit",
    "suggesting.simulate",
    "training.retrain",
    "services.schedule",
    "services.serve",
    "services.ui",
    "models.app",
    "plugins.app",
)
for _order, _path in enumerate(_COMMANDS):
    _command = resolve_name(f"{__name__}.{_path.replace('.', ':')}")
    if isinstance(_command, App):
        app.command(_command)
    else:
        app.command(_command, sort_key=_order)


def main() -> None:
    """Exits with 2 for bad input, and with 1 for any other failure."""
    quiet_libraries()
    # With the default, collecting garbage takes a quarter of the time of the imports.
    gc.set_threshold(200_000)
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        code = app(exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        code = 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except Exception as error:
        code = report(error)
    gc.freeze()  # spares the interpreter a last, slow collection
    sys.exit(code or 0)
