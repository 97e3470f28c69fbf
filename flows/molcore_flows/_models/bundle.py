"""A stored model: the estimator, and what is needed to read its input and to judge its successor.

It is a folder of files, which docs/model-format.md describes.
"""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from molcore import MolError, internal
from molcore.errors import listed
from molcore.evaluation import Reference
from molcore.internal import FORMAT, dump_estimator, load_estimator
from molcore_flows._fitting import Estimator
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import Trained, partitions

HEADER = "model.json"
CASES = "cases.npz"
SCORED = "scored-"
"""Comes before the names of the scored estimator's files."""
FACTS = ("kinds", "conventions", "needs", "profile", "calibration", "sampling")
"""The fields that stand in the header as they are."""
_FAULTS_OF_A_HEADER = (KeyError, TypeError, AttributeError, json.JSONDecodeError, UnicodeError)
_FAULTS_OF_AN_ARCHIVE = (EOFError, zipfile.BadZipFile, zlib.error)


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
    profile : what training was like, for drift and for the checks of new cases.
    calibration : for the intervals of totals.
    trained_on : hashes of the cases that the scored model learned from.
    grades_known : hashes of all cases with their grades, as they were at training, and of
        the pool from which cases were picked for experts.
    sampling : if it was trained by partition, the "share" of the cases that those hashes are of.
    scored_files : the estimator that was scored, if that is another.
    """

    estimator: Estimator
    spec: Spec
    trained_on: np.ndarray
    grades_known: np.ndarray
    _: KW_ONLY
    kinds: dict[str, str]
    conventions: dict[str, Any]
    needs: dict[str, str]
    profile: dict[str, Any]
    calibration: dict[str, Any]
    scored_files: dict[str, bytes]
    sampling: dict[str, float] = field(default_factory=dict)

    @cached_property
    def scored(self) -> Estimator:
        """The estimator that has not seen the holdout, and so can be judged on it."""
        if not self.scored_files:
            return self.estimator
        return load_estimator(self.scored_files, _trusted_types)

    @cached_property
    def reference(self) -> Reference:
        """What batches of new cases are held against."""
        return Reference.of(self.profile)

    @property
    def trained(self) -> Trained:
        """What the reader needs in order to read other cases as those of training were read."""
        return Trained(self.kinds, self.conventions, self.spec)

    def accepting(self, entries: Iterable[str]) -> Bundle:
        """The model under this `accept`. What was meant at training need not be meant now."""
        return replace(self, spec=self.spec.replace(accept=list(entries)))

    def can_tell(self, dataset: Dataset) -> np.ndarray:
        """The cases of which its hashes say whether it has met them: all, or a sample."""
        if not self.sampling:
            return np.ones(len(dataset), dtype=bool)
        return partitions.lots(dataset) < self.sampling["share"]

    def save(self, folder: Path) -> None:
        header: dict[str, Any] = {
            "format": FORMAT,
            "written_by": version("maxordinal"),
            "spec": self.spec.for_storage().model_dump(mode="json"),
            **{key: getattr(self, key) for key in FACTS},
        }
        hashes = io.BytesIO()
        np.savez(hashes, trained_on=self.trained_on, grades_known=self.grades_known)
        files = dump_estimator(self.estimator) | {CASES: hashes.getvalue()}
        files |= {SCORED + name: content for name, content in self.scored_files.items()}
        header["files"] = {name: _checksum(content) for name, content in files.items()}
        header["checksum"] = _header_checksum(header)
        files[HEADER] = json.dumps(header, indent=1).encode()
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Bundle:
        """Raises `DamagedModel` only if a file is missing, or is not as it was written.

        What this machine lacks, such as a permission or a time zone, gives a plain `MolError`.
        """
        try:
            return cls._of_files(*_verified(folder))
        except MolError:
            raise
        except _FAULTS_OF_AN_ARCHIVE as error:  # format 1 has only the checksums of its archives
            raise _damaged(error) from None
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise MolError(
                f"The model cannot be loaded here, though nothing shows it to be damaged: "
                f"{type(error).__name__}: {error}",
                code="unloadable-model",
            ) from None

    @classmethod
    def _of_files(cls, header: dict[str, Any], files: dict[str, bytes]) -> Bundle:
        if header["format"] < FORMAT:
            header = internal.upgraded_header(header)
        _require_installed(header["needs"])
        served = {name: content for name, content in files.items() if not name.startswith(SCORED)}
        scored = {name.removeprefix(SCORED): files[name] for name in files if name not in served}
        with np.load(io.BytesIO(files[CASES])) as hashes:
            return cls(
                load_estimator(served, _trusted_types),
                Spec.model_validate(header["spec"]),
                trained_on=hashes["trained_on"],
                grades_known=hashes["grades_known"],
                scored_files=scored,
                **{key: header[key] for key in FACTS},
            )

    def mismatch(self, spec: Spec, kinds: Mapping[str, str] | None = None) -> str | None:
        """How `spec` describes other data than the model was trained on, if it does."""
        trained = self.spec
        if spec.scale != trained.scale:
            return f"the scale has changed from {trained.scale} to {spec.scale}"
        if set(spec.views) != set(trained.views):
            return f"the views have changed from {list(trained.views)} to {list(spec.views)}"
        if spec.history != trained.history:
            return "`history` has changed"
        for name, view in spec.views.items():
            if view.earlier != trained.views[name].earlier:
                return f"`earlier` of view {name!r} has changed"
            then = {*trained.views[name].features, *trained.shared}
            now = {*view.features, *spec.shared}
            if then != now:
                changes = {"added": now - then, "removed": then - now}
                told = (f"{verb} {listed(sorted(each))}" for verb, each in changes.items() if each)
                return f"the features of view {name!r} have changed ({'; '.join(told)})"
        for column, kind in self.trained.all_kinds.items():
            kind_now = (kinds or {}).get(column) or spec.column_spec(column).declared_type
            if kind_now and kind_now != kind:
                return f"the column {column!r} is no longer a {kind}"
        return None


def _trusted_types() -> Collection[str]:
    from molcore_plugins.internal import trusted_types  # few models need the plugins

    return trusted_types()


def _verified(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The header, and the files beside it, if all are there and match their checksums."""
    try:
        header = json.loads((folder / HEADER).read_bytes())
        if header["format"] not in range(1, FORMAT + 1):
            raise MolError(
                f"The model has format {header['format']}, and this version of maxordinal "
                f"reads formats up to {FORMAT}. Upgrade maxordinal."
            )
        return header, _verified_files(folder, header)
    except (FileNotFoundError, *_FAULTS_OF_A_HEADER) as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> DamagedModel:
    return DamagedModel(
        f"This is not a maxordinal model, or it is damaged: {type(error).__name__}: {error}"
    )


def _verified_files(folder: Path, header: dict[str, Any]) -> dict[str, bytes]:
    """The content of each file beside the header, by name."""

    def require(name: str, sound: bool) -> None:
        if not sound:
            raise DamagedModel(f"The model is damaged: {name} does not match its checksum.")

    if header["format"] == 1:  # it has no checksums
        return {name: (folder / name).read_bytes() for name in ("estimator.skops", CASES)}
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
