"""The loader that `mlflow.pyfunc.load_model` calls. Stored models name this module."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

from molcore import MolError
from molcore_flows._grading.model import Model
from molcore_flows._models.bundle import Bundle

__all__: list[str] = []


class _Model:
    def __init__(self, bundle: Bundle) -> None:
        self.model = Model(bundle)

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        try:
            return self.model.predict(model_input)
        except MolError as error:
            raise _BadRequest(str(error)) from None


class _BadRequest(MlflowException, MolError):
    """MLflow's server passes on the message of its own exceptions only."""

    def __init__(self, message: str) -> None:
        MlflowException.__init__(self, message, error_code=INVALID_PARAMETER_VALUE)


def _load_pyfunc(path: str) -> _Model:
    return _Model(Bundle.load(Path(path)))
