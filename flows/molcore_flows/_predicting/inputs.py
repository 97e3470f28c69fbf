"""Reads the cases that a stored model is to grade."""

from molcore import MolError
from molcore_flows._loading import noting_skips
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import load_for_prediction


def cases_to_grade(spec: Spec, bundle: Bundle, uri: str) -> Dataset:
    """The spec's cases, with the column types that the model was trained on."""
    if change := bundle.mismatch(spec):
        raise MolError(
            f"The model {uri} does not fit the spec: {change}. Train again, and name the new "
            "version with --model or promote it with `mol models promote`."
        )
    dataset = load_for_prediction(spec, bundle.kinds, trained=bundle.spec)
    return noting_skips(dataset, "not-graded")
