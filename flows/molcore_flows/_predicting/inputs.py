"""The model that a spec's commands use, and the cases that it is to grade."""

from collections.abc import Sequence

from molcore import MolError
from molcore_flows._loading import noting_skips, require_memory
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.loaded import Model
from molcore_flows._models.registry import resolve_uri
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import load_for_prediction, refuse, spec_changes


def model_for(spec: Spec, uri: str | None = None) -> Model:
    """The champion, or the model that `--model` names, under the spec's present `accept`."""
    model = Model.load(*resolve_uri(uri, spec.name), accept=spec.accept)
    if change := model.bundle.mismatch(spec):
        raise MolError(
            f"The model {model.uri} does not fit the spec: {change}. Train again, and name the new "
            "version with --model or promote it with `mol models promote`.",
            code="model-mismatch",
        )
    refuse(spec, spec_changes(spec, **model.bundle.reading))
    return model


def cases_to_grade(spec: Spec, bundle: Bundle, carry: Sequence[str] = ()) -> Dataset:
    """The spec's cases, read as those were that the model was trained on."""
    require_memory(spec)
    dataset = load_for_prediction(spec, carry=carry, **bundle.reading)
    return noting_skips(dataset, "not-graded")
