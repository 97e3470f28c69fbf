"""The command `mol`. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from molcore_flows._cli import data, experiments, models, plugins, services, training
from molcore_flows._cli.failures import report
from molcore_flows._runtime.settings import quiet_libraries

app = App(
    name="mol",
    help="Learn to grade cases whose grade is that of their worst finding.",
    version=lambda: version("maxordinal"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    training.demo,
    data.init,
    data.validate,
    training.train,
    models.predict,
    experiments.compare,
    experiments.reproduce,
    experiments.suggest,
    experiments.simulate,
    training.retrain,
    services.schedule,
    services.serve,
    services.ui,
)
for _order, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_order)
app.command(models.app)
app.command(plugins.app)


def main() -> None:
    """Exits with 2 for bad input, and with 1 for any other failure."""
    quiet_libraries()
    # With the default, collecting garbage takes a quarter of the time of the imports.
    gc.set_threshold(200_000)
    progress = logging.getLogger("molcore")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(logging.INFO)
    progress.propagate = False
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
