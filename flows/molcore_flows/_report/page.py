"""Renders an evaluation for people."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from molcore_flows._evaluating.evaluation import Evaluation
from molcore_schemas import Spec

NAMES = {
    "model": "This model",
    "flat": "Flat model",
    "median": "Ignoring the findings",
}


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": percent, "figure": "{:.3f}".format, "count": "{:,}".format}
    environment.globals["names"] = NAMES
    return environment.get_template("report.html.j2")


def percent(share: float) -> str:
    """In whole points, but with a decimal where that would round a share to none or to all."""
    near_end = 0 < share < 0.0995 or 0.99 < share < 1
    return (
        f"{min(max(share, 0.001), 0.999):.1%}".replace(".0%", "%") if near_end else f"{share:.0%}"
    )


def render_page(
    evaluation: Evaluation, spec: Spec, model: Any, about: str, record: dict[str, Any]
) -> str:
    """One HTML page that needs no other file, runs no script and makes no request.

    `about` says in a sentence what was tested on what, and `record` is listed at the end.
    """
    return _template().render(
        **evaluation.details,
        metrics=evaluation.metrics,
        warnings=evaluation.warnings,
        spec=spec,
        capabilities=model.capabilities,
        about=about,
        record=record,
    )


def render_summary(evaluation: Evaluation, url: str) -> str:
    """Markdown for Prefect's UI. It holds no text of the user's, so nothing needs escaping."""
    rows = [
        f"| {NAMES[name]} | {e['mae']['mean']:.3f} | {e['rps']['mean']:.3f} |"
        for name, e in evaluation.details["errors"].items()
    ]
    head = [f"| On {evaluation.details['cases']:,} unseen cases | MAE | RPS |", "|---|---|---|"]
    return "\n".join([*head, *rows, "", f"[The run and its report in MLflow]({url})"])
