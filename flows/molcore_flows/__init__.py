"""Prefect flows, MLflow tracking, reports and the command line.

The flows are in `molcore_flows.flows`. Importing this package imports neither Prefect nor MLflow.
"""

from molcore_flows._runtime.settings import apply_defaults as _apply_defaults

_apply_defaults()
