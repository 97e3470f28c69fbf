"""Which tables a spec has, and which columns each must hold."""

from __future__ import annotations

from dataclasses import dataclass

from molcore_schemas._spec.files import ReadOptions
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.queries import Query


@dataclass(frozen=True)
class Source:
    """The table of cases (`view` is None), or one view's table of findings.

    `views` are those whose findings it holds. `labels` maps "label", "at_least" and "at_most"
    to columns, and `grades` maps views to columns.
    """

    view: str | None
    files: list[str | Query]
    read: ReadOptions
    views: list[str]
    features: list[str]
    labels: dict[str, str]
    grades: dict[str, str]
    required: list[str]


def sources(spec: Spec, *, graded: bool) -> list[Source]:
    """The table of cases comes first. Unless `graded`, grades and groups are not looked for."""
    wide = [name for name, view in spec.views.items() if not view.data]
    found = [(None, spec.data, spec.read, wide)] if spec.data else []
    own = [
        (n, view.data, view.read or spec.read, [n]) for n, view in spec.views.items() if view.data
    ]
    result = []
    for name, files, read, views in [*found, *own]:
        has_case_columns = name is None or not spec.data
        features = [column for view in views for column in own_features(spec, view)]
        features += spec.shared if has_case_columns else []
        if name is None:
            features += [column for view in spec.views.values() for column in view.from_cases]
        features = list(dict.fromkeys(features))
        roles = {"label": spec.label, "at_least": spec.at_least, "at_most": spec.at_most}
        labels = {role: c for role, c in roles.items() if c and graded and has_case_columns}
        grades = {v: column for v in views if graded and (column := spec.views[v].grade)}
        present = [column for v in views if (column := spec.views[v].present)]
        present += [column for v in views if name is None for column in spec.views[v].where]
        required = [*spec.case, *features, *present, *labels.values(), *grades.values()]
        required = list(dict.fromkeys(required))
        result.append(Source(name, files, read, views, features, labels, grades, required))
    return result


def own_features(spec: Spec, name: str) -> list[str]:
    """A view's features, without those that it takes from the table of cases."""
    view = spec.views[name]
    return [column for column in view.features if not (spec.data and column in view.from_cases)]
