"""Which columns each of a spec's tables has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from molcore_schemas._spec.model import Spec


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of the table of cases (`view` is None), or of one view's table of findings.

    Attributes
    ----------
    case : the id columns. Findings that are listed in their cases need none.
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
    optional: list[list[str]] = field(default_factory=list)

    @property
    def optional_columns(self) -> list[str]:
        return [column for columns in self.optional for column in columns]

    def lacking(self, has: Callable[[str], bool]) -> list[str]:
        """The columns of those `optional` sets of which a table `has` none."""
        absent_sets = [columns for columns in self.optional if not any(map(has, columns))]
        return [column for columns in absent_sets for column in columns]


def layouts(
    spec: Spec,
    *,
    graded: bool,
    tables: Collection[str | None] | None = None,
    case: Sequence[str] | None = None,
    listed: Collection[str] = (),
) -> list[Layout]:
    """The layout of each of a spec's tables, with that of the cases first.

    Unless `graded`, grades are read only as history. A request may have other `tables` and `case`
    columns than the spec's own files have. Among `tables`, None is the table of cases.
    The findings of the `listed` views stand in the request's cases, as nested ones do in files.
    """
    nested = {name: view.nested for name, view in spec.views.items() if view.nested}
    lists = []
    if tables is None:
        with_data: list[str | None] = [name for name, view in spec.views.items() if view.has_table]
        tables = [None, *with_data] if spec.data else with_data
        listed = nested
        lists = list(nested.values())
    ids = spec.case if case is None else case
    return [
        _layout(spec, table, tables, [] if table in listed else ids, graded, lists)
        for table in (None, *spec.views)
        if table in tables
    ]


def _layout(
    spec: Spec,
    table: str | None,
    tables: Collection[str | None],
    case: Sequence[str],
    graded: bool,
    lists: Sequence[str],
) -> Layout:
    has_table_of_cases = None in tables
    # Without a table of cases, each table of findings repeats what describes a whole case.
    describes_cases = table is None or not has_table_of_cases
    held_views = [name for name in spec.views if name not in tables] if table is None else [table]

    views = {}
    for name in held_views:
        borrowed = spec.views[name].from_cases if has_table_of_cases else []
        views[name] = [column for column in spec.views[name].features if column not in borrowed]
    features = [column for columns in views.values() for column in columns]
    if describes_cases:
        features += spec.shared
    if table is None:
        features += [column for view in spec.views.values() for column in view.from_cases]

    labels = {}
    grades = {}
    if graded or spec.history:
        roles = {"label": spec.label, "at_least": spec.at_least, "at_most": spec.at_most}
        labels = {role: column for role, column in roles.items() if column and describes_cases}
        of_views = {name: spec.views[name].grade for name in views}
        grades = {name: column for name, column in of_views.items() if column}

    required = [*case, *features, *filter(None, (spec.views[name].present for name in views))]
    if table is None:
        required += [column for name in views for column in spec.views[name].where]
    required += [*labels.values(), *grades.values()]
    if spec.history and describes_cases:
        required += spec.history.columns
    if table is None:
        required += lists

    layout = Layout(
        view=table,
        case=case,
        views=views,
        features=list(dict.fromkeys(features)),
        labels=labels,
        grades=grades,
        required=list(dict.fromkeys(required)),
    )
    if spec.history and not graded:
        return replace(layout, optional=_not_known_beforehand(spec, layout))
    return layout


def _not_known_beforehand(spec: Spec, layout: Layout) -> list[list[str]]:
    """The sets of columns that cases lack while they are yet to come.

    Each column of grades may be absent alone. What only earlier cases have is absent together.
    """
    needed = {*layout.case, *spec.timing.columns, *spec.features_known_before}
    for view in spec.views.values():
        if not view.earlier:
            needed.update(filter(None, [view.present, view.nested]))
    of_grades = list(layout.labels.values())
    of_grades += [
        column for view, column in layout.grades.items() if view not in spec.earlier_views
    ]
    sets = [[column] for column in of_grades if column not in needed]
    the_rest = [column for column in layout.required if column not in {*of_grades, *needed}]
    return [*sets, the_rest] if the_rest else sets
