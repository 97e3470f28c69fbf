"""An operation is declared once, and is a plain function, a command and a flow."""

import inspect
import sys
from pathlib import Path

import httpx
import pytest
from cyclopts import App

from molcore_flows import flows
from molcore_flows._cli import app, command
from molcore_flows._cli.failures import report
from molcore_flows._runtime.addresses import free_port
from molcore_flows.operations import SpecFile, experiments, grading, suggesting, training
from support import project, shell, wide_table

OPERATIONS = [
    training.train,
    training.retrain,
    grading.forecast,
    suggesting.suggest,
    experiments.compare,
    experiments.reproduce,
    experiments.simulate,
]


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.__name__)
def test_the_command_and_the_flow_have_the_operations_parameters(operation):
    parameters = list(inspect.signature(operation).parameters)
    assert list(getattr(flows, operation.__name__).parameters.properties) == parameters
    options = inspect.signature(app[operation.__name__].default_command).parameters
    assert list(options) == [*parameters, "as_json"]


def test_a_new_parameter_is_an_option_with_its_help(capsys):
    def count(spec: SpecFile, twice: bool = False):
        """Count something.

        Parameters
        ----------
        twice
            Count it again.
        """
        return {"count": 1 + twice}

    tool = App(result_action="return_value")
    tool.command(command(count, lambda result, options: print(options.spec, result["count"])))
    for arguments in (["--twice"], ["--json"], ["--help"]):
        tool(["count", "a.yaml", *arguments], exit_on_error=False)
    printed = capsys.readouterr().out
    assert printed.startswith('a.yaml 2\n{\n "count": 1\n}\n')
    assert "Count it again." in printed


def test_names_may_be_given_with_spaces_or_with_commas():
    _, bound, _ = app.parse_args(["compare", "a.yaml", "--methods", "la, cd", "flat"])
    assert bound.arguments["methods"] == ["la", "cd", "flat"]


@pytest.mark.usefixtures("mlflow_store")
def test_an_operation_runs_without_prefect():
    script = (
        "import sys\nfrom molcore_flows.operations.training import train\n"
        "print(train('spec.yaml')['champion'], 'prefect' in sys.modules)"
    )
    project(wide_table(60))
    assert shell("-c", script, program=sys.executable).stdout == "1 False\n"


@pytest.mark.usefixtures("prefect_server")
def test_in_a_flow_each_step_is_a_task(caplog):
    flows.train(project(wide_table(60)))
    tasks = {record.task_name for record in caplog.records if record.name == "prefect.task_runs"}
    assert tasks >= {"validate", "split", "fit-model", "evaluate", "refit", "register", "log"}


def test_an_empty_output_of_a_flow_means_its_default():
    given = flows.predict.validate_parameters({"spec": "spec.yaml", "output": ""})
    assert (given["spec"], given["output"]) == (Path("spec.yaml"), None)


def test_another_servers_failure_is_not_blamed_on_prefect(capsys):
    error = RuntimeError("no weights")
    error.__cause__ = httpx.ConnectError("", request=httpx.Request("GET", "http://127.0.0.1:1"))
    assert report(error) == 1
    assert "Error: RuntimeError: no weights" in capsys.readouterr().err


@pytest.mark.slow
def test_an_unreachable_prefect_is_named():
    nobody = f"http://127.0.0.1:{free_port()}/api"
    done = shell("train", project(wide_table(20)), expect=1, PREFECT_API_URL=nobody)
    assert "check PREFECT_API_URL" in done.stderr
