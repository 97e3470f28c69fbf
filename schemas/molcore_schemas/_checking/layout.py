"""Which tables a spec has, and which columns each must hold."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from molcore_schemas._spec.model import Spec


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of the table of cases (`view` is None), or of one view's table of findings.

    Attributes
    ----------
    case : the id columns.
    views : the views whose findings it holds, each with the features that make a row a finding.
    labels : its columns for the roles "label", "at_least" and "at_most".
    grades : its columns of the findings' grades, by view.
    optional : sets of required columns that a table may lack altogether, as cases that are yet to
        come have neither grades nor the findings of `earlier` views.
    """

    view: str | None
    case: Sequence[str]
    views: dict[str, list[str]]
    features: list[str]
    labels: dict[str, str]
    grades: dict[str, str]
    required: list[str]
    optional: list[list[str]]

    def lacking(self, has: Callable[[str], bool]) -> list[str]:
        """The columns that a table may do without, if it `has` only some."""
        return [column for own in self.optional if not any(map(has, own)) for column in own]


def layouts(
    spec: Spec,
    *,
    graded: bool,
    tables: Collection[str | None] | None = None,
    case: Sequence[str] | None = None,
) -> list[Layout]:
    """The table of cases comes first. Unless `graded`, grades are read only as history.

    A request may have other `tables` and `case` columns than the spec's own files have.
    """
    if tables is None:
        tables = [*[None] * bool(spec.data), *(n for n, view in spec.views.items() if view.data)]
    case, found = spec.case if case is None else case, []
    for name in (name for name in (None, *spec.views) if name in tables):
        views = {
            view: [c for c in own.features if not (None in tables and c in own.from_cases)]
            for view, own in spec.views.items()
            if view == name or (name is None and view not in tables)
        }
        has_case_columns = name is None or None not in tables
        features = [column for own in views.values() for column in own]
        features += spec.shared if has_case_columns else []
        if name is None:
            features += [column for view in spec.views.values() for column in view.from_cases]
        features = list(dict.fromkeys(features))
        roles = {"label": spec.label, "at_least": spec.at_least, "at_most": spec.at_most}
        reads = graded or spec.history
        labels = {role: c for role, c in roles.items() if c and reads and has_case_columns}
        grades = {v: column for v in views if reads and (column := spec.views[v].grade)}
        present = [column for v in views if (column := spec.views[v].present)]
        present += [column for v in views if name is None for column in spec.views[v].where]
        required = [*case, *features, *present, *labels.values(), *grades.values()]
        required += spec.history.columns if spec.history and has_case_columns else []
        layout = Layout(name, case, views, features, labels, grades, [*dict.fromkeys(required)], [])
        layout.optional.extend(_optional(spec, layout) if spec.history and not graded else [])
        found.append(layout)
    return found


def _optional(spec: Spec, layout: Layout) -> list[list[str]]:
    needed = {*layout.case, *spec.timing.columns, *spec.features_known_before}
    needed |= {own.present for own in spec.views.values() if own.present and not own.earlier}
    sets = [[column] for column in layout.labels.values()]
    sets += [[c] for view, c in layout.grades.items() if view not in spec.earlier_views]
    sets.append([c for c in layout.required if [c] not in sets])
    return [kept for own in sets if (kept := [c for c in own if c not in needed])]
