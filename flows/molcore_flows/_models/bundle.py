"""A stored model: the estimator, and what is needed to read its input and to judge its successor.

Format 1 is a folder of three files:

    model.json        the format, the spec, column types, packages, and a profile of the data
    estimator.skops   the fitted estimator
    cases.npz         hashes of the groups and cases that it trained on, and of the grades known
"""

from __future__ import annotations

import copy
import json
import zipfile
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from molcore import MolError
from molcore.internal import resolve_loss
from molcore_plugins import load_registry
from molcore_plugins.internal import dump_estimator, load_estimator
from molcore_schemas import Spec

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Bundle:
    """`needs` are the plugins' packages, with versions, without which it cannot be loaded."""

    estimator: Any
    spec: Spec
    kinds: dict[str, str]
    needs: dict[str, str]
    profile: dict[str, Any]
    trained_on: np.ndarray
    grades_known: np.ndarray

    def save(self, folder: Path) -> None:
        spec = self.spec.for_other_files().with_paths(self.spec.short_name)
        header = {
            "format": FORMAT,
            "written_by": version("maxordinal"),
            "spec": spec.model_dump(mode="json", exclude={"worksheets"}),
            "kinds": self.kinds,
            "needs": self.needs,
            "profile": self.profile,
        }
        # A loss holds functions, which are not stored. Predicting needs only its costs.
        estimator = copy.copy(self.estimator).set_params(
            loss=resolve_loss(self.estimator.loss).name
        )
        folder.mkdir(parents=True)
        (folder / "model.json").write_text(json.dumps(header, indent=1), encoding="utf-8")
        (folder / "estimator.skops").write_bytes(dump_estimator(estimator))
        np.savez(folder / "cases.npz", trained_on=self.trained_on, grades_known=self.grades_known)

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        try:
            header = json.loads((folder / "model.json").read_text(encoding="utf-8"))
            if header["format"] != FORMAT:
                raise MolError(
                    f"The model has format {header['format']}, and this version of maxordinal "
                    f"reads format {FORMAT}. Upgrade maxordinal."
                )
            _require_installed(header["needs"])
            estimator = load_estimator((folder / "estimator.skops").read_bytes(), load_registry())
            with np.load(folder / "cases.npz") as cases:
                hashes = cases["trained_on"], cases["grades_known"]
            spec = Spec.model_validate(header["spec"])
            return cls(
                estimator, spec, header["kinds"], header["needs"], header["profile"], *hashes
            )
        except MolError:
            raise
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise MolError(f"This is not a maxordinal model, or it is damaged: {error!r}") from None

    def mismatch(self, spec: Spec, kinds: dict[str, str] | None = None) -> str | None:
        """How `spec` describes other data than the model was trained on, if it does."""
        mine = self.spec
        if spec.scale != mine.scale:
            return f"the scale has changed from {mine.scale} to {spec.scale}"
        if set(spec.views) != set(mine.views):
            return f"the views have changed from {list(mine.views)} to {list(spec.views)}"
        for name in spec.views:
            then, now = ({*s.views[name].features, *s.shared} for s in (mine, spec))
            if then != now:
                return f"the features of view {name!r} have changed ({sorted(then ^ now)})"
        for column, kind in self.kinds.items():
            if (
                (kinds or {}).get(column) or spec.column_spec(column).declared_type or kind
            ) != kind:
                return f"the column {column!r} is no longer a {kind}"
        return None


def _require_installed(needs: dict[str, str]) -> None:
    for package, wanted in needs.items():
        try:
            version(package)
        except PackageNotFoundError:
            raise MolError(
                f"The model needs the plugin package {package} (it was trained with {wanted}). "
                f"Install it from where you got it, as in: pip install {package}=={wanted}"
            ) from None
