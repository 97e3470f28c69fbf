"""Renders an evaluation for people."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from molcore_flows._training.evaluation import Evaluation


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.0%}".format,
        "figure": "{:.3f}".format,
        "count": "{:,}".format,
    }
    return environment.get_template("report.html.j2")


def render_page(evaluation: Evaluation, facts: dict[str, Any]) -> str:
    """One HTML page that needs no other file, runs no script and makes no request."""
    return _template().render(metrics=evaluation.metrics, **evaluation.details, **facts)


def render_summary(evaluation: Evaluation, url: str) -> str:
    """Markdown for Prefect's UI. It holds no text of the user's, so nothing needs escaping."""
    names = {"model": "This model", "median": "Always the median", "flat": "Flat LightGBM"}
    rows = [
        f"| {names[name]} | {e['mae']:.3f} |" for name, e in evaluation.details["errors"].items()
    ]
    head = [f"| On {evaluation.details['cases']:,} unseen cases | MAE |", "|---|---|"]
    return "\n".join([*head, *rows, "", f"[The run and its report in MLflow]({url})"])
