"""Fills the templates of this folder, each of which is the body of a page."""

from datetime import date
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from molcore.errors import without_secrets
from molcore_flows._report import charts
from molcore_flows._report.wording import MODEL_NAMES, percent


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
    }
    environment.globals |= {"names": MODEL_NAMES, "charts": charts}
    return environment


def render(body: str, **values: object) -> str:
    """A whole page, whose body is the template of that name."""
    page = _environment().get_template("page.html.j2")
    title = body.removesuffix("_page")
    text = page.render(body=f"{body}.html.j2", title=title, today=date.today(), **values)
    return without_secrets(text)
