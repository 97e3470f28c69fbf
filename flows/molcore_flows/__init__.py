"""Prefect flows, MLflow tracking, reports and the command line.

The flows are in `molcore_flows.flows`. Importing this package imports neither Prefect nor MLflow.
"""

from typing import TYPE_CHECKING

from molcore_flows._runtime.settings import apply_defaults as _apply_defaults

if TYPE_CHECKING:
    from molcore_flows._grading.model import load_model

__all__ = ["load_model"]

_apply_defaults()


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from molcore_flows._grading.model import load_model  # pandas takes a second to import

    return load_model


def __dir__() -> list[str]:
    return __all__
