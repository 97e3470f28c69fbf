"""Tests the rule on the training cases, and advises `context: true` where it is clearly broken."""

from __future__ import annotations

from typing import TypedDict

import pandas as pd
import yaml

from molcore.inspection import ContextGain, context_gain
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.recipe import with_model
from molcore_schemas import Dataset, Spec

METHODS_WITH_CONTEXT = ("joint", "blend")


class Advice(TypedDict):
    """What context would gain, an example, the line for the spec, and all but that line as text."""

    gain: float
    example: str | None
    line: str
    text: str


def could_gain(model: Estimator, train: Dataset) -> bool:
    """Whether the model grades findings alone, although some have others beside them."""
    grades_alone = model.capabilities.findings and not model.capabilities.context
    return grades_alone and bool(train.cases.counts().sum(axis=1).max() > 1)


def gain_on(train: Dataset, model: Estimator) -> ContextGain | None:
    """What context gains in a quick test on these cases, which the model has learned from."""
    spec = train.spec
    low, high = (pd.Categorical.from_codes(ranks, train.scale) for ranks in train.bounds)
    return context_gain(
        train.training_cases,
        scale=train.scale,
        at_least=low,
        at_most=high,
        without=[column for column, direction in spec.directions.items() if direction != "none"],
        model=model,
        random_state=spec.seed,
    )


def advice_for(spec: Spec, found: ContextGain | None) -> Advice | None:
    """None unless context would clearly do better."""
    if found is None or not found.is_clear:
        return None
    sentences = [
        "A finding's grade seems to depend on the other findings of its case.",
        f"In a quick test on held-out cases, context lowered the error (RPS) by {found.gain:.0%}.",
    ]
    if found.example:
        sentences.append(f"For example, {found.example}.")
    sentences.append("With context, a further finding can lower a case's grade.")

    if spec.model.method not in METHODS_WITH_CONTEXT:
        spec = with_model(spec, "joint")
    keys = spec.model.model_dump(exclude_defaults=True)
    if keys or spec.model.model_fields_set:
        sentences.append("If you accept that, make this the spec's `model`:")
    else:
        sentences.append("If you accept that, add this line to the spec:")
    section = yaml.safe_dump(
        keys | {"context": True}, default_flow_style=True, sort_keys=False, width=float("inf")
    )
    line = f"model: {section.strip()}"
    return Advice(gain=found.gain, example=found.example, line=line, text=" ".join(sentences))
