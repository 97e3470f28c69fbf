"""Renders an evaluation, or a points table, for people."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from molcore import Assessment, MolError
from molcore.decisions import decisions_of
from molcore.errors import without_secrets
from molcore.evaluation import Evaluation
from molcore.inspection import kept_directions
from molcore_flows._fitting import Estimator
from molcore_flows._report import charts
from molcore_flows._report.wording import MODEL_NAMES, described, percent
from molcore_schemas import Spec


@dataclass(frozen=True)
class Subject:
    """The model that a report is about.

    `about` says in a sentence or two what was tested on what, and `settings` are listed at the end.
    `model` is the one that was scored, and `served` the one in use, if that is another.
    """

    spec: Spec
    model: Estimator
    version: int | None = None
    about: str = ""
    settings: dict[str, Any] | None = None
    served: Estimator | None = None


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "figure": "{:.3f}".format,
        "count": "{:,.0f}".format,
        "named": MODEL_NAMES.get,
        "stretches": stretches,
    }
    environment.globals |= {"names": MODEL_NAMES, "charts": charts}
    return environment


def render_page(evaluation: Evaluation, subject: Subject) -> str:
    """One HTML page that needs no other file, runs no script and makes no request."""
    spec = subject.spec
    confusion = np.array(evaluation.details["confusion"])
    score_labels: dict[str, object] = {}
    for decision in decisions_of(subject.model):
        score_labels |= decision.score_labels
    served = subject.served or subject.model
    return _render(
        "report",
        points=points_tables(served) if served.capabilities.points else None,
        **evaluation.shown(spec.report.records),
        **vars(subject),
        metrics=evaluation.metrics,
        recorded=confusion.sum(axis=1).tolist(),
        given=confusion.sum(axis=0).tolist(),
        right=confusion.diagonal().tolist(),
        effects=described(evaluation.effects, kept_directions(subject.model)),
        score_labels=score_labels,
        decided=[column for each in decisions_of(served) for column in each.columns],
        spec_text=spec_text(spec),
    )


def render_points(tables: dict[str, Any], spec: Spec, version: int | None) -> str:
    """A page to print, with nothing but the points table."""
    return _render("points_page", points=tables, spec=spec, version=version)


def _render(body: str, **values: object) -> str:
    page = _environment().get_template("page.html.j2")
    title = body.removesuffix("_page")
    text = page.render(body=f"{body}.html.j2", title=title, today=date.today(), **values)
    return without_secrets(text)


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


def points_tables(model: Any) -> dict[str, list[dict[str, Any]]]:
    """`lines` and `totals` as JSON values. The grades are those that the decisions leave."""
    if not model.capabilities.points:
        raise MolError(
            "This model is not a points table. Train one with `model: {method: points}` in the "
            "spec, and name its version with --model or promote it.",
            code="no-points",
        )
    totals = model.totals()
    scale = model.classes_
    ranks = pd.Index(scale).get_indexer(totals["grade"])
    result = Assessment(None, scale, ranks, totals.iloc[:, 2:].to_numpy(), {})  # type: ignore[arg-type]
    for decision in decisions_of(model):
        if decision.sets_grades:
            result = decision.apply(result)
    totals = totals.assign(grade=scale[result.ranks])
    return {"lines": model.table().to_dict("records"), "totals": totals.to_dict("records")}


def stretches(totals: list[dict[str, Any]]) -> list[list[Any]]:
    """Totals with the same chances share a row: the totals in words, the grade, and the chances."""
    runs = groupby(totals, lambda row: list(row.values())[1:])
    spans = [(rest, [row["points"] for row in rows]) for rest, rows in runs]

    def words(place: int, points: list[int]) -> str:
        if len(points) == 1:
            return str(points[0])
        if len(spans) > 1 and place == 0:
            return f"{points[-1]} or fewer"
        if len(spans) > 1 and place == len(spans) - 1:
            return f"{points[0]} or more"
        return f"{points[0]} to {points[-1]}"

    return [
        [words(place, points), grade, *(f"{chance:.1%}" for chance in chances)]
        for place, ((grade, *chances), points) in enumerate(spans)
    ]


def as_one_table(tables: dict[str, list[dict[str, Any]]]) -> pd.DataFrame:
    """For a spreadsheet. The column `table` says which of the two a row belongs to."""
    lines = pd.DataFrame(
        tables["lines"], columns=["view", "column", "test", "value", "points", "words"]
    )
    lines["value"] = lines["value"].map(lambda v: "; ".join(v) if isinstance(v, list) else v)
    parts = {"lines": lines, "totals": pd.DataFrame(tables["totals"], dtype=object)}
    return pd.concat(parts, names=["table"]).reset_index("table")
