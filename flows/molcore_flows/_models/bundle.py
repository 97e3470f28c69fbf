"""A stored model: the estimator, and what is needed to read its input and to judge its successor.

It is a folder of files, which docs/model-format.md describes.
"""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from molcore import Assessment, Cases, MolError
from molcore.internal import dump_estimator, load_estimator
from molcore_flows._grading.checks import GRADED, NEW, UNGRADED, UNSURE, assess
from molcore_plugins.internal import trusted_types
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import known_before, partitions

FORMAT = 3
HEADER, CASES, SCORED = "model.json", "cases.npz", "scored-"
FACTS = ("kinds", "conventions", "needs", "profile", "expectations", "calibration", "sampling")
"""The fields that stand in the header as they are. Those that an older format lacks are empty."""


class DamagedModel(MolError):
    """A stored model whose files are missing, or are not as they were written."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """A model with all that is stored beside it.

    Attributes
    ----------
    estimator : the one that grades new cases. Unless `refit` is off, it has seen the holdout.
    kinds, conventions : each feature's type, and how training's files wrote it.
    needs : the plugins' packages, with versions, without which it cannot be loaded.
    profile, expectations, calibration : for drift, for the checks of new cases, and for totals.
    trained_on : hashes of the cases that the scored model learned from.
    grades_known : hashes of all cases with their grades, as they were at training.
    sampling : if it was trained by partition, the "share" of the cases that those hashes are of.
    scored_files : the estimator that was scored, if that is another.
    """

    estimator: Any
    spec: Spec
    trained_on: np.ndarray
    grades_known: np.ndarray
    _: KW_ONLY
    kinds: dict[str, str]
    conventions: dict[str, Any]
    needs: dict[str, str]
    profile: dict[str, Any]
    expectations: dict[str, Any]
    calibration: dict[str, Any]
    scored_files: dict[str, bytes]
    sampling: dict[str, float] = field(default_factory=dict)

    @cached_property
    def scored(self) -> Any:
        """The estimator that has not seen the holdout, and so can be judged on it."""
        return (
            load_estimator(self.scored_files, trusted_types)
            if self.scored_files
            else self.estimator
        )

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments by which other cases are read as those of training were."""
        return {"kinds": self.kinds, "conventions": self.conventions, "trained": self.spec}

    def accepting(self, entries: Iterable[str]) -> Bundle:
        """The model under this `accept`. What was meant at training need not be meant now."""
        return replace(self, spec=self.spec.replace(accept=list(entries)))

    def assess(self, cases: Cases, ages: np.ndarray | None = None) -> Assessment:
        """Raises `DataError` if the cases were recorded unlike those of training."""
        return assess(self.estimator, self.expectations, cases, self.spec, ages)

    def ages(self, dataset: Dataset) -> np.ndarray:
        """For `assess`: whether each case is new since training, or was there, or had a grade."""
        known = [known_before(dataset, self.grades_known, graded) for graded in (True, False)]
        return np.select([~self.can_tell(dataset), *known], [UNSURE, GRADED, UNGRADED], NEW)

    def can_tell(self, dataset: Dataset) -> np.ndarray:
        """The cases of which its hashes say whether it has met them: all, or a sample."""
        if not self.sampling:
            return np.ones(len(dataset), dtype=bool)
        return partitions.lots(dataset) < self.sampling["share"]

    def save(self, folder: Path) -> None:
        spec = self.spec.for_storage()
        header: dict[str, Any] = {
            "format": FORMAT,
            "written_by": version("maxordinal"),
            "spec": spec.model_dump(mode="json"),
            **{key: getattr(self, key) for key in FACTS},
        }
        hashes = io.BytesIO()
        np.savez(hashes, trained_on=self.trained_on, grades_known=self.grades_known)
        files = dump_estimator(self.estimator) | {CASES: hashes.getvalue()}
        files |= {SCORED + name: content for name, content in self.scored_files.items()}
        header["files"] = {name: _checksum(content) for name, content in files.items()}
        header["checksum"] = _header_checksum(header)
        folder.mkdir(parents=True)
        for name, content in (files | {HEADER: json.dumps(header, indent=1).encode()}).items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        """Raises `DamagedModel` if a file is missing, or is not as it was written."""
        try:
            header = json.loads((folder / HEADER).read_bytes())
            if header["format"] not in range(1, FORMAT + 1):
                raise MolError(
                    f"The model has format {header['format']}, and this version of maxordinal "
                    f"reads formats up to {FORMAT}. Upgrade maxordinal."
                )
            files = {} if header["format"] == 1 else _verified(folder, header)
            scored = {n.removeprefix(SCORED): files.pop(n) for n in list(files) if SCORED in n}
            _require_installed(header["needs"])
            files = files or {"estimator.skops": (folder / "estimator.skops").read_bytes()}
            estimator = load_estimator(files, trusted_types)
            with np.load(folder / CASES) as cases:
                hashes = cases["trained_on"], cases["grades_known"]
            spec = Spec.model_validate(header["spec"])
            facts = {key: header.get(key, {}) for key in FACTS}
            return cls(estimator, spec, *hashes, **facts, scored_files=scored)
        except MolError:
            raise
        except (
            OSError,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise DamagedModel(
                f"This is not a maxordinal model, or it is damaged: {type(error).__name__}: {error}"
            ) from None

    def mismatch(self, spec: Spec, kinds: dict[str, str] | None = None) -> str | None:
        """How `spec` describes other data than the model was trained on, if it does."""
        mine = self.spec
        if spec.scale != mine.scale:
            return f"the scale has changed from {mine.scale} to {spec.scale}"
        if set(spec.views) != set(mine.views):
            return f"the views have changed from {list(mine.views)} to {list(spec.views)}"
        if spec.history != mine.history:
            return "`history` has changed"
        for name in spec.views:
            if spec.views[name].earlier != mine.views[name].earlier:
                return f"`earlier` of view {name!r} has changed"
            then, now = ({*s.views[name].features, *s.shared} for s in (mine, spec))
            if then != now:
                return f"the features of view {name!r} have changed ({sorted(then ^ now)})"
        for column, kind in self.kinds.items():
            if (
                (kinds or {}).get(column) or spec.column_spec(column).declared_type or kind
            ) != kind:
                return f"the column {column!r} is no longer a {kind}"
        return None


def _verified(folder: Path, header: dict[str, Any]) -> dict[str, bytes]:
    def require(name: str, sound: bool) -> None:
        if not sound:
            raise DamagedModel(f"The model is damaged: {name} does not match its checksum.")

    require(HEADER, _header_checksum(header) == header["checksum"])
    files = {name: (folder / Path(name).name).read_bytes() for name in header["files"]}
    for name, content in files.items():
        require(name, _checksum(content) == header["files"][name])
    return files


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _header_checksum(header: dict[str, Any]) -> str:
    return _checksum(json.dumps({k: v for k, v in header.items() if k != "checksum"}).encode())


def _require_installed(needs: dict[str, str]) -> None:
    for package, wanted in needs.items():
        try:
            version(package)
        except PackageNotFoundError:
            raise MolError(
                f"The model needs the plugin package {package} (it was trained with {wanted}). "
                f"Install it from where you got it, as in: pip install {package}=={wanted}"
            ) from None
