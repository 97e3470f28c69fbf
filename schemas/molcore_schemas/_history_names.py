"""The names of the features that a history adds.

Stored models and programs know the features by these names, so they never change. People read the
longer ones of `plain_names`.
"""

from collections.abc import Hashable, Mapping

from molcore.internal import plural, singular
from molcore_schemas._dataset import Timeline
from molcore_schemas._spec.model import Spec

LAST_GRADES = ("last grade", "grade before last", "third last grade")
WORST = "worst grade"
MEAN = "mean grade"
COUNT = "earlier grades"
RECENT = {"mean of last 7 grades": 7, "mean of last 30 grades": 30}
SINCE = "since last grade"
AGO = "ago"
CASES_AGO = "cases ago"
GRADE_THEN = "grade then"
DAYS, TIME = "days", "time"


def age_name(timeline: Timeline, what: str) -> str:
    """The name of the feature SINCE or AGO."""
    return f"{DAYS if timeline.calendar.is_dated else TIME} {what}"


def count_names(view: str) -> tuple[str, str]:
    """Of the number of a view's findings: last time, and on average."""
    return f"{view} count last time", f"mean {view} count"


def severity_names(view: str) -> tuple[str, str]:
    """Of the sum of their ranks: last time, and on average."""
    return f"{view} total severity last time", f"mean {view} total severity"


def plain_names(spec: Spec, kinds: Mapping[Hashable, str]) -> dict[Hashable, str]:
    """What people call the features, where their own names do not say enough.

    `kinds` has the type of each feature, with those that the history adds.
    """
    ends = f"(0 is {spec.scale[0]}, {len(spec.scale) - 1} is {spec.scale[-1]})"
    finding = singular(spec.earlier_views[0]) if len(spec.earlier_views) == 1 else "finding"
    names = {
        WORST: "worst earlier grade",
        MEAN: f"average earlier grade {ends}",
        COUNT: "number of earlier grades",
        **{name: f"average of the last {n} grades {ends}" for name, n in RECENT.items()},
        **{f"{unit} {SINCE}": f"{unit} since the last grade" for unit in (DAYS, TIME)},
        **{f"{unit} {AGO}": f"{unit} since the earlier {finding}" for unit in (DAYS, TIME)},
        CASES_AGO: f"number of cases back to the earlier {finding}",
        GRADE_THEN: f"grade of the earlier {finding}",
    }
    for view in spec.earlier_views:
        names |= _summed_up(count_names(view), f"number of {plural(view)}")
        names |= _summed_up(severity_names(view), f"combined severity of {plural(view)}")
        has_several = (spec.recorded_by or spec).views[view].has_table
        for column in spec.views[view].features:
            if kinds.get(column) == "number":
                last, mean = spec.summary_names(view, column)
                names |= _summed_up((last, mean), mean.removeprefix("mean "))
                names[last] = f"highest {last}" if has_several else last
    return {name: words for name, words in names.items() if kinds.get(name) == "history"}


def _summed_up(names: tuple[str, str], what: str) -> dict[str, str]:
    last, mean = names
    return {last: f"{what} last time", mean: f"average {what} in earlier cases"}
