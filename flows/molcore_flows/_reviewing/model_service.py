"""What the model's page can ask for: how far a first model is, a training, the learning curve."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing import champion
from molcore_flows._reviewing.background import BackgroundJob
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._reviewing.learning import CurveFitter
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.readiness import Readiness
from molcore_flows._reviewing.training import Training
from molcore_flows._runtime.console import short
from molcore_schemas.internal import Answer

Found = TypeVar("Found")


class TrainRequest(BaseModel):
    """It has no options, as the spec says how to train."""

    model_config = ConfigDict(extra="forbid")


class PromoteRequest(TrainRequest):
    """The version that the page has offered."""

    version: int


class ModelService:
    """One spec's models, as its graders see them. No HTTP is in here."""

    def __init__(self, data: ReviewData, queue: NewCases) -> None:
        champion.prepare_for_client()
        self._data = data
        self._queue = queue
        self.training = Training(data.spec.name, Path(short(str(data.spec.path))), data.data_dir)
        fitter = CurveFitter(data, Recipe.of_spec(data.spec))
        self.fitting = BackgroundJob("The learning curve", fitter.curve)
        self._fitted_to: list[Answer] | None = None

    def readiness(self) -> dict[str, Any]:
        """How far a first model is. It is cheap enough to ask after each answer."""
        found = Readiness.of(self._data, Snapshot(self._data), self._queue)
        return found.described() | {"training": self.training.running}

    def state(self) -> dict[str, Any]:
        """All but the champion. The curve is fitted only while somebody asks for this."""
        snapshot = Snapshot(self._data)
        if snapshot.every != self._fitted_to and self.fitting.start():
            self._fitted_to = snapshot.every
        is_fitting = self.fitting.running  # asked first, or its result could be missed
        curve = self.fitting.result
        predict = ["mol", "predict", *self.training.arguments, "-o", "grades.csv"]
        return {
            "name": self._data.spec.name,
            "readiness": Readiness.of(self._data, snapshot, self._queue).described(),
            "training": self.training.described(),
            "curve": curve and curve.described(),
            "fitting": is_fitting,
            "curve_error": self.fitting.error,
            "next_command": without_secrets(shlex.join(predict)),
        }

    def train(self, _: TrainRequest) -> dict[str, Any]:
        """Begin a training, unless one is under way."""
        readiness = self.readiness()
        if not readiness["can_train"]:
            raise MolError(readiness["words"], code="too-few-grades")
        self.training.start()
        return self.state()

    def promote(self, request: PromoteRequest) -> dict[str, Any]:
        """Replace the champion with a model that did better, but that the gate could not prove."""
        self.training.promote(request.version, self.champion()["version"])
        return self.state()

    def champion(self) -> dict[str, Any]:
        return {"version": self._from_registry(champion.champion_of)}

    def scores(self, version: int) -> dict[str, Any]:
        return self._from_registry(champion.scores_of, version)

    def report(self, version: int) -> str:
        return self._from_registry(champion.report_of, version)

    def _from_registry(self, read: Callable[..., Found], *arguments: int) -> Found:
        try:
            return read(self._data.spec.name, *arguments)
        except Exception as error:  # MLflow's stores each fail in their own way
            raise MolError(without_secrets(f"MLflow cannot show the model: {error}")) from error
