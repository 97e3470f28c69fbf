"""A stored model that is ready to grade requests: what the server and `load_model` both use."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from molcore import Assessment, MolError
from molcore.errors import Notice, collected_warnings, issue
from molcore_flows._grading.checks import Graded, grade
from molcore_flows._grading.tables import reply_body, reply_columns, reply_frame
from molcore_flows._loading import names_a_spec, open_spec
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import REGISTERED, aliased, load_bundle, resolve_uri
from molcore_flows._runtime.tracking import Tracker
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import LookupSpec, RequestReader, refuse, spec_changes


def load_model(model: str | Path, accept: Sequence[str] = ()) -> Model:
    """A stored model, which grades data frames and requests as the server does.

    Parameters
    ----------
    model : str or Path
        A spec's file or a model's name, for its champion; a URI such as `models:/pipes/3` or
        `models:/pipes@champion`; or a model's folder.
    accept : list of str
        Codes of refusals that are meant, beside those of the spec.

    Returns
    -------
    An object with the methods `predict(request)` and `assess(request)`, and the attributes
    `spec`, `uri` and `version`. It keeps the version that it was loaded with.
    """
    text = str(model)
    is_uri = ":/" in text[2:]  # the first two letters may be a drive of Windows
    is_folder = any(Path(text, name).is_file() for name in ("MLmodel", "model.json"))
    if is_uri or is_folder:
        found = Model.load(*resolve_uri(text, None))
    elif names_a_spec(text):
        spec = open_spec(text, accept=accept)
        return Model.load(*resolve_uri(None, spec.name), accept=spec.accept, lookups=spec.lookups)
    else:
        found = Model.load(*resolve_uri(None, text))
    return Model(found.bundle.accepting([*found.spec.accept, *accept]), found.uri, found.version)


def model_for(spec: Spec, uri: str | None = None) -> Model:
    """The champion, or the model that `--model` names, under the spec's present `accept`."""
    model = Model.load(*resolve_uri(uri, spec.name), accept=spec.accept)
    if change := model.bundle.mismatch(spec):
        raise MolError(
            f"The model {model.uri} does not fit the spec: {change}. Restore the spec. Or train "
            "again, and name the new version with --model or promote it with `mol models promote`.",
            code="model-mismatch",
        )
    bundle = model.bundle
    refuse(spec, spec_changes(spec, bundle.spec, bundle.kinds, bundle.conventions))
    return model


def absent_keys(dataset: Dataset) -> list[Notice]:
    """The warnings of a request's keys that a lookup lacks. Its other notes are about files."""
    notices = (each for each in dataset.warnings if isinstance(each, Notice))
    return [notice for notice in notices if notice.code == "absent-key"]


class Model:
    """A request is a data frame with a row per case, a list of such rows as dicts, or a dict of
    tables: one for each view, and "cases". It is checked as files are, by the stored spec.

    Attributes
    ----------
    spec : Spec
    uri : str
    version : int, or None for a model that did not come from the registry
    """

    def __init__(
        self,
        bundle: Bundle,
        uri: str = "",
        version: int | None = None,
        lookups: Sequence[LookupSpec] = (),
    ) -> None:
        self.bundle = bundle
        self.uri = uri
        self.version = version
        self.reader = RequestReader(bundle.trained, lookups)

    @classmethod
    def load(
        cls,
        uri: str,
        tracker: Tracker | None,
        accept: Sequence[str] | None = None,
        lookups: Sequence[LookupSpec] = (),
    ) -> Model:
        """The model at a URI or in a folder. `accept` takes the place of the stored spec's.

        A model keeps no lookup, so requests must bring their columns unless `lookups` are given.
        """
        version = None
        named = REGISTERED.fullmatch(uri)
        if tracker and named:
            number = named["number"] or aliased(tracker, named["name"], named["alias"])
            if number is None:
                raise MolError(f"Cannot load the model {uri}: no version has that alias.")
            version = int(number)
            uri = f"models:/{named['name']}/{version}"
        bundle = load_bundle(uri, tracker)
        if accept is not None:
            bundle = bundle.accepting(accept)
        return cls(bundle, uri, version, lookups)

    @property
    def spec(self) -> Spec:
        return self.bundle.spec

    def predict(self, request: Any) -> pd.DataFrame:
        """A row per case: its id, `grade`, `driver`, `finding`, any decisions, and `p_<grade>`.

        `finding` is the deciding finding's place in the list or table that it came in, from 0.
        `driver_in_doubt` says that the model's refits disagree on it, if the model has any.
        """
        return reply_frame(self._graded(request))

    def assess(self, request: Any) -> Assessment:
        """`.cases` has a row per case, and `.findings` a row per finding with its own grade."""
        return self._graded(request).assessment

    def _graded(self, request: Any) -> Graded:
        return self._grade(self.reader.read(request))

    def _grade(self, dataset: Dataset) -> Graded:
        for notice in absent_keys(dataset):
            issue(notice)
        return grade(self.bundle, dataset)

    def reply(self, dataset: Dataset) -> dict[str, Any]:
        """What the server sends for the cases that `reader` made of a request."""
        with collected_warnings() as warnings:
            columns = reply_columns(self._grade(dataset))
        return reply_body(dataset.cases.ids, columns, warnings, self.version)

    def __repr__(self) -> str:
        return f"<Model {self.uri or self.spec.name}>"
