"""Renders an evaluation for people."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import yaml

from molcore.decisions import decisions_of
from molcore.evaluation import Evaluation
from molcore.inspection import kept_directions
from molcore_flows._fitting import Estimator
from molcore_flows._report.points import Sheet
from molcore_flows._report.rendering import render
from molcore_flows._report.verdict import Verdict
from molcore_flows._report.wording import MODEL_NAMES, described
from molcore_schemas import Spec


@dataclass(frozen=True)
class Subject:
    """The model that a report is about.

    `about` says in a sentence or two what was tested on what, and `settings` are listed at the end.
    `model` is the one that was scored, and `served` the one in use, if that is another.
    `conventions` say how training's files wrote each column.
    """

    spec: Spec
    model: Estimator
    version: int | None = None
    about: str = ""
    settings: dict[str, Any] | None = None
    served: Estimator | None = None
    conventions: dict[str, Any] = field(default_factory=dict)


def render_page(evaluation: Evaluation, subject: Subject) -> str:
    """One HTML page that needs no other file, runs no script and makes no request."""
    spec = subject.spec
    tested = evaluation.tested
    score_labels: dict[str, object] = {}
    for decision in decisions_of(subject.model):
        score_labels |= decision.score_labels
    served = subject.served or subject.model
    return render(
        "report",
        points=_sheet(subject) if served.capabilities.points else None,
        **evaluation.shown(spec.report.records),
        **vars(subject),
        **_counts(np.array(evaluation.details["confusion"])),
        metrics=evaluation.metrics,
        verdict=Verdict(evaluation.details),
        severe_rank=tested.severe_rank,
        flagged=tested.flagging,
        n_picked=int(tested.picked.sum()),
        n_missed=int(tested.missed.sum()),
        in_use=None if served is tested.model else tested.beside(served),
        plain_names=tested.result.subject.plain_names,
        effects=described(evaluation.effects, kept_directions(tested.model)),
        score_labels=score_labels,
        decided=[column for each in decisions_of(served) for column in each.columns],
        spec_text=spec_text(spec),
    )


def _counts(confusion: np.ndarray) -> dict[str, Any]:
    """What the page reads off the confusion matrix."""
    recorded = confusion.sum(axis=1)
    steps_to_commonest = np.abs(np.arange(len(recorded)) - recorded.argmax())
    return {
        "recorded": recorded.tolist(),
        "given": confusion.sum(axis=0).tolist(),
        "right": confusion.diagonal().tolist(),
        "too_low": int(np.tril(confusion, -1).sum()),
        "steps_of_commonest": float(np.average(steps_to_commonest, weights=recorded)),
    }


def _sheet(subject: Subject) -> Sheet:
    """The points table that was scored, as the report's figures are about that one."""
    is_in_use = subject.served is None or subject.served is subject.model
    return Sheet(subject.model, subject.spec, subject.conventions, subject.version, is_in_use)


def spec_text(spec: Spec) -> str:
    """As YAML, without folders or secrets."""
    keys = spec.for_storage().model_dump(mode="json", exclude_defaults=True, by_alias=True)
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=None)


def render_summary(evaluation: Evaluation, url: str) -> str:
    """Markdown for Prefect's UI. It holds no text of the user's, so nothing needs escaping."""
    rows = [
        f"| {MODEL_NAMES[name]} | {e['mae']['mean']:.3f} | {e['rps']['mean']:.3f} |"
        for name, e in evaluation.details["errors"].items()
    ]
    head = [f"| On {evaluation.details['cases']:,} unseen cases | MAE | RPS |", "|---|---|---|"]
    return "\n".join([*head, *rows, "", f"[The run and its report in MLflow]({url})"])
