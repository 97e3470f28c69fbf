"""The next case of each thing on some day, made up from the thing's recorded cases."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.internal import FeatureTable, Findings
from molcore_schemas._dataset import JOINT, Dataset, Timeline
from molcore_schemas._hashing import key_hashes
from molcore_schemas._moments import Moment, Moments

OFTEN = 0.1
"""A feature changes if this share of the cases differ in it from their thing's case before."""
LASTING = 1 / 3
"""A category lasts if a case agrees with the one before by this much beyond chance (kappa)."""
FEWEST_SUCCESSIONS = 20
"""Fewer cases that follow another cannot show that a category does not last."""
HARDLY_EVER = 0.01
"""With fewer of the cases at midnight, a day alone is not a moment at which a case could be."""
LAST_CASE = "last_case"
_AS_LAST_TIME = "as it was last time"


def upcoming(records: Dataset, on: str, since: str | None = None) -> tuple[Dataset, dict[str, str]]:
    """Make an ungraded case for each thing, and say what is assumed of the features that change.

    A thing is taken to be as its records before `on` last describe it. With `since`, things that
    have had no case from then on are left out.
    """
    spec = records.spec
    calendar = records.when.calendar
    start = calendar.moment(on)
    day = calendar.local(start)
    known = _known_before(records, start)
    latest = _latest_of_each_thing(known, start, calendar.moment(since) if since else None)
    last = known[latest]
    shared, assumed = _assumed_shared_features(known, latest)
    for column in _changing_features(known):
        assumed.setdefault(column, _AS_LAST_TIME)
    at = spec.timing.at
    moment = _at_the_usual_time(day, known.when.moments.local_start)
    if at in spec.features_known_before and moment != day:
        assumed[at] = f"{calendar.local_text(moment)}, at its usual time of day"

    views = {}
    for view in spec.views:
        case = last.cases.case_index(view)
        of_cases = {column: shared[column].array[case] for column in shared}
        table = last.cases.findings(view).assign(**of_cases)
        views[view] = Findings(_dated(table, at, moment), case)
    names = last.when.things.astype(str).assign(**{at: calendar.text(start)})
    ids = pd.MultiIndex.from_frame(names)
    cases = last.cases.like(views, ids, groups=None).with_extras(last.extras)

    last_cases = [
        last.when.moments.text(row) if end < start else "" for row, end in enumerate(last.when.end)
    ]
    carried = pd.DataFrame(index=range(len(last)))
    if known.carried is not None:
        carried = _filled_forward(known.carried, known).iloc[latest].reset_index(drop=True)
    starts, days = np.full(len(last), start), np.full(len(last), day)
    moments = Moments(starts, starts, days, days, calendar)
    dataset = replace(last, cases=cases, is_upcoming=True).with_facts(
        keys=pd.Index([JOINT.join(parts) for parts in ids], dtype="str"),
        own_low=np.zeros(len(last), np.int64),
        own_high=np.full(len(last), len(spec.scale) - 1),
        timeline=Timeline(last.when.things, moments, _dated(shared, at, moment)),
        carried=carried.assign(**{LAST_CASE: last_cases}),
    )
    return dataset, assumed


def _known_before(records: Dataset, on: Moment) -> Dataset:
    """The cases before `on`, by thing and moment. A thing with none has its first planned one."""
    when = records.when
    order = np.lexsort((key_hashes(records.keys), when.end, when.thing))
    is_first = np.diff(when.thing[order], prepend=-1) > 0
    low, high = records.bounds
    is_planned = (low < high)[order]
    return records[order[(when.end[order] < on) | (is_first & is_planned)]]


def _latest_of_each_thing(known: Dataset, on: Moment, since: Moment | None) -> np.ndarray:
    """Their positions, sorted by the things' names, so that the order of rows plays no part."""
    latest = np.flatnonzero(np.diff(known.when.thing, append=-1))
    if since is not None:
        latest = latest[known.when.end[latest] >= since]
    if not len(latest):
        text = known.when.calendar.text
        period = "" if since is None else f" and from {text(since)}"
        raise MolError(f"There is no case before {text(on)}{period}, so no thing is known.")
    return latest[np.argsort(known.when[latest].names)]


def _assumed_shared_features(
    known: Dataset, latest: np.ndarray
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The shared features of each thing's next case, and in words what is assumed of them."""
    every = known.when.shared.frame
    shared = _filled_forward(every, known).iloc[latest]
    assumed = {}
    for column, values in every.items():
        if column == known.spec.timing.at or not _changes(values, known.when.thing):
            continue
        if values.dtype == "category" and not _lasts(values, known.when.thing):
            commonest = values.mode().iloc[0]
            shared.loc[:, column] = commonest
            assumed[column] = f"{commonest}, its commonest value"
        else:
            assumed[column] = _AS_LAST_TIME
    return shared, assumed


def _changing_features(known: Dataset) -> list[str]:
    """The features of a case's own findings that often change from one case to the next."""
    found = []
    for name, view in known.spec.views.items():
        if not view.earlier:
            table = known.cases.findings(name)
            thing = known.when.thing[known.cases.case_index(name)]
            found += [column for column in view.features if _changes(table[column], thing)]
    return found


def _filled_forward(table: pd.DataFrame, known: Dataset) -> pd.DataFrame:
    """Give each empty cell the last value that its thing had."""
    return table.groupby(known.when.thing).ffill() if table.shape[1] else table


def _successions(values: pd.Series, thing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the values. Returns each that another of its thing follows, and that other."""
    is_filled = values.notna().to_numpy()
    codes, _ = pd.factorize(values[is_filled])
    is_same_thing = np.diff(thing[is_filled]) == 0
    return codes[:-1][is_same_thing], codes[1:][is_same_thing]


def _changes(values: pd.Series, thing: np.ndarray) -> bool:
    before, after = _successions(values, thing)
    return bool(np.count_nonzero(before != after) > OFTEN * len(after))


def _lasts(values: pd.Series, thing: np.ndarray) -> bool:
    """Whether a category belongs to the thing, as its stock does, and not to the single visit.

    It does if the last value is a better guess of the next than the commonest is. Where one value
    is far commoner than the rest that is seldom so, and it is enough that values clearly recur.
    """
    before, after = _successions(values, thing)
    if len(after) < FEWEST_SUCCESSIONS:
        return True
    n_values = max(before.max(), after.max()) + 1
    shares_before = np.bincount(before, minlength=n_values) / len(before)
    shares_after = np.bincount(after, minlength=n_values) / len(after)
    agreement = np.mean(before == after)
    by_chance = shares_before @ shares_after
    return bool(agreement > shares_after.max() or agreement - by_chance > LASTING * (1 - by_chance))


def _at_the_usual_time(on: Moment, moments: np.ndarray) -> Moment:
    """A day with no time of day, at the median time of these moments if they have times."""
    if not isinstance(on, np.datetime64) or on != on.astype("M8[D]"):
        return on
    times = np.sort(moments - moments.astype("M8[D]"))
    at_midnight = np.mean(times == np.timedelta64(0, "s"))
    return on + times[len(times) // 2] if at_midnight < HARDLY_EVER else on


def _dated(table: pd.DataFrame, at: str, on: Moment) -> FeatureTable:
    if at in table:
        table = table.assign(**{at: np.full(len(table), on)})
    return FeatureTable.of(table)
