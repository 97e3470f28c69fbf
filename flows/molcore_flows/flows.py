"""The Prefect flows. Their parameters are paths and plain values, so any worker can run them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from prefect import Flow

from molcore_flows._prefect import NOTIFYING_HOOKS, PrefectOrchestrator, RedactedFlow, redacting
from molcore_flows._runtime.notifying import NOTIFYING_FLOWS
from molcore_flows._runtime.orchestration import orchestrated_by
from molcore_flows.operations import experiments, grading, suggesting, training

__all__ = ["compare", "forecast", "predict", "reproduce", "retrain", "simulate", "suggest", "train"]

Operation = Callable[..., dict[str, Any]]


def _flow(name: str, operation: Operation, around: Operation | None = None) -> Flow:
    """A flow with the operation's parameters and docstring, whose steps are tasks.

    `around` is called in place of the operation, with the same arguments, and calls it in turn.
    """
    signature = inspect.signature(operation)

    @wraps(operation)
    def run(*arguments: Any, **named: Any) -> dict[str, Any]:
        given = signature.bind(*arguments, **named)
        given.apply_defaults()
        with orchestrated_by(PrefectOrchestrator(subflows={training.retrain: retrain})):
            return (around or operation)(**given.arguments)

    # A deployment finds its flow by these.
    run.__module__ = __name__
    run.__name__ = run.__qualname__ = name
    hooks = NOTIFYING_HOOKS if name in NOTIFYING_FLOWS else {}
    return RedactedFlow(redacting(run), name=name, **hooks)


train = _flow("train", training.train)
retrain: Flow = _flow("retrain", training.retrain)
predict = _flow("predict", grading.predict_new)
forecast = _flow("forecast", grading.forecast, around=grading.forecast_unattended)
suggest = _flow("suggest", suggesting.suggest)
compare = _flow("compare", experiments.compare)
reproduce = _flow("reproduce", experiments.reproduce)
simulate = _flow("simulate", experiments.simulate)
