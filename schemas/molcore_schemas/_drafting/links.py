"""How tables belong together: which columns name a case, and which tables are lookups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from molcore import MolError
from molcore_schemas._drafting import roles
from molcore_schemas._drafting.survey import Survey, SurveyedColumn

SOME_REPEATS = 0.15
"""With no more of its rows repeating an id of two columns, a table may still list the cases."""
_MOST_KEYS_FOUND = 0.5
"""A lookup has more than this share of the keys that are looked up in it."""
_USES_OF_A_CODE = 5
_OWN_ID = (["id"], ["code"], ["key"], ["no"], ["number"])


class GuessedLookup(NamedTuple):
    """A `table` that adds columns to the rows of `host`, perhaps `through` another lookup."""

    table: Survey
    key: list[str]
    host: Survey
    through: GuessedLookup | None = None

    def joined(self, column: SurveyedColumn) -> SurveyedColumn:
        """One of its columns, with a cell for each row of the host."""
        keys = (self.through.table if self.through else self.host).ids(self.key)
        cells = column.text.fillna("").set_axis(self.table.ids(self.key))
        cells = cells[~cells.index.duplicated()].reindex(keys, fill_value="")
        joined = SurveyedColumn(column.name, cells.reset_index(drop=True), column.format.epoch)
        return self.through.joined(joined) if self.through else joined


class Links(NamedTuple):
    """The id columns, the `tables` of cases and findings that all have them, and the lookups."""

    case: list[str]
    tables: list[Survey]
    lookups: list[GuessedLookup]


def match_ids(surveys: Sequence[Survey]) -> None:
    """Give a table's own `id` the name by which others know it, as sites.id is their site_id."""
    for survey in surveys:
        own = next((each for each in survey.columns.values() if each.words in _OWN_ID), None)
        if own is None or roles.share_repeated(survey, [own.name]) > roles.FEW_REPEATS:
            continue
        theirs = (
            column
            for other in surveys
            if other is not survey
            for column in other.columns.values()
            if _is_named_after(column, survey) and not survey.find(column.name)
            if column.loose[column.text.notna()].isin(own.loose).mean() > _MOST_KEYS_FOUND
        )
        if column := next(theirs, None):
            survey.rename(own.name, column.name)


def _is_named_after(column: SurveyedColumn, survey: Survey) -> bool:
    """Whether its name is that of one of the table's rows, as facility_id is for facilities.csv."""
    words = [word for word in column.words if word not in roles.ID_WORDS | {"code"}]
    start = "".join(words).removesuffix("id").removesuffix("y")
    return len(start) > 2 and any(word.startswith(start) for word in survey.words_of_files[0])


def link(surveys: list[Survey], graded: Survey, told: list[str] | None) -> Links:
    """Fit the tables together, starting from the one that seems to hold the grades."""
    case = told or _guess_case(surveys, graded)
    tables = [each for each in surveys if each is graded or (case and each.has_all(case))]
    others = [survey for survey in surveys if survey not in tables]
    lookups: list[GuessedLookup] = []
    while lookup := next(_lookups(others, tables, case, lookups), None):
        lookups.append(lookup)
        others.remove(lookup.table)
    if others or not graded.has_all(case):
        name = (others or [graded])[0].files[0].path.name
        raise MolError(
            f"The tables share no id column: nothing links {name} to the others. Give them one, "
            "and name it with --case."
        )
    return Links(case, tables, lookups)


def _guess_case(surveys: list[Survey], graded: Survey) -> list[str]:
    """The columns by which the graded table is linked to another of cases or of findings."""
    if graded.lists:  # a row that lists its findings is a case
        return roles.row_id(graded)
    keys = {survey: _shared_key(graded, survey) for survey in surveys if survey is not graded}
    links = [key for survey, key in keys.items() if key and not _is_register(survey, key, graded)]
    if not links:
        return roles.guess_case(graded)
    return max(
        links, key=lambda key: (sum(each.has_all(key) for each in keys), graded.n_cases(key))
    )


def _shared_key(graded: Survey, other: Survey) -> list[str]:
    """An id that both tables have; with a date or a second id, if one then has a row for each."""
    shared = [
        column
        for column in graded.columns.values()
        if roles.could_be_id(column)
        and other.find(column.name)
        and not roles.is_named_like_a_grade(column)
    ]
    ids = [column for column in shared if column.kind != "date" and not roles.is_a_period(column)]
    if not ids:
        return []
    named = [each for each in ids if roles.is_named_like_id(each)]
    named = [each for each in named if each.n_values >= roles.FEWEST_CASES]
    first = max(named or ids, key=lambda column: column.n_values)

    def repeats(key: list[str]) -> float:
        return min(roles.share_repeated(survey, key) for survey in (graded, other))

    seconds = [each for each in shared if each.kind == "date" or roles.is_named_like_id(each)]
    longer = [[first.name, column.name] for column in seconds if column is not first]
    longer.append([first.name, *(each.name for each in shared if roles.is_a_period(each))])
    best = min(longer, key=repeats)
    return best if repeats([first.name]) > SOME_REPEATS >= repeats(best) else [first.name]


def _is_register(survey: Survey, key: list[str], graded: Survey) -> bool:
    """Whether a table with a row for each key lists things or kinds, and not the cases.

    The graded rows of one key are then not the findings of one case: they are too many for that,
    or are of several days, or lie scattered and belong together in another way.
    """
    if roles.share_repeated(survey, key) > roles.FEW_REPEATS:
        return False
    if roles.share_repeated(graded, key) <= roles.FEW_REPEATS:
        return False
    groups = graded.cases(key)
    n_keys = graded.n_cases(key)
    if n_keys < roles.FEWEST_CASES or len(graded) > roles.MOST_FINDINGS * n_keys:
        return True
    is_scattered = np.count_nonzero(np.diff(groups)) > 2 * n_keys
    if is_scattered and roles.guess_case(graded) not in ([], key):
        return True
    return bool(roles.moments_of_visits(graded, groups)) and not roles.is_named_like_a_case(key[0])


def _lookups(
    surveys: list[Survey], hosts: list[Survey], case: list[str], known: list[GuessedLookup]
) -> Iterator[GuessedLookup]:
    """Each way in which one of the tables could be a lookup. Tables of cases are tried first."""
    hosts = sorted(hosts, key=lambda host: roles.share_repeated(host, case))
    hosts += [findings for host in hosts for findings in host.lists.values()]
    for survey in surveys:
        for host in hosts:
            yield from (GuessedLookup(survey, key, host) for key in _keys_into(survey, host))
        for other in known:
            for key in _keys_into(survey, other.table):
                yield GuessedLookup(survey, key, other.host, through=other)


def _keys_into(survey: Survey, host: Survey) -> Iterator[list[str]]:
    """The columns by which most of the host's rows find one row of the table."""
    shared = [name for name in survey.columns if host.find(name)]
    for key in [*([name] for name in shared), shared[:2]]:
        is_key = key and roles.share_repeated(survey, key) <= roles.FEW_REPEATS
        if is_key and host.ids(key).isin(survey.ids(key)).mean() > _MOST_KEYS_FOUND:
            yield key


def lookup_of_grades(
    surveys: list[Survey], graded: Survey, told: list[str] | None
) -> GuessedLookup | None:
    """The graded table as a lookup, if it is a list of codes or has only some cases' labels."""
    for host in [survey for survey in surveys if survey is not graded and not graded.lists]:
        key = _shared_key(graded, host)
        if not key or roles.share_repeated(graded, key) > roles.FEW_REPEATS:
            continue
        if roles.share_repeated(host, key) <= roles.FEW_REPEATS:
            has_only_labels = len(graded.columns) == len(key) + 1
            is_lookup = has_only_labels and graded.ids(key).isin(host.ids(key)).mean() > 0.95
        else:
            case = told or roles.guess_case(host)
            has_findings = case and roles.share_repeated(host, case) > roles.FEW_REPEATS
            is_lookup = bool(has_findings) and host.has_all(case) and not graded.has_all(case[:1])
            is_lookup &= len(host) > _USES_OF_A_CODE * len(graded)
        if is_lookup:
            return GuessedLookup(graded, key, host)
    return None
