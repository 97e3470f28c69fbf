"""The processor time of the default method on real records, over that of a tuned flat rival."""

import time
import warnings

import numpy as np
from harness import BAGS, RECORDS, arguments, kept, print_table, real_data
from rival import chances_above

from molcore import JointMOL
from molcore.internal import group_folds

TUNED_ON = [name for name in RECORDS if name != "knees"]  # its time goes to the pretrained encoder
OTHERS = ["bridges", *BAGS]


def ours(data, train, test, *, context):
    cases = data.cases.with_finding_grades(None)
    model = JointMOL(scale=data.scale, context=context, random_state=0)
    proba = model.fit(cases[train], data.own_low[train]).predict_proba(cases[test])
    return 1 - proba.cumsum(axis=1)[:, :-1]


def race(name, fold):
    """The seconds and the RPS of the rival, of the default, and of the default with context."""
    data = real_data(name)
    train, test = group_folds(data.group_codes, 3, np.random.default_rng(0))[fold]
    truth = data.own_low[test, None] > np.arange(len(data.scale) - 1)

    def run(learner, **settings):
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            above = learner(data, train, test, **settings)
        return time.process_time() - start, ((above - truth) ** 2).sum(axis=1).mean()

    return [run(chances_above), run(ours, context=False), run(ours, context=True)]


def rows(names, folds):
    ratios = []
    for name in names:
        runs = [kept(("pace", name, fold), race, name, fold) for fold in folds]
        rival, default, with_context = np.mean(runs, axis=0)
        ratios.append([*(default / rival), *(with_context / rival)])
        yield name, f"{rival[0]:.1f}", *in_words(ratios[-1])
    if ratios:
        yield "Geometric mean", "", *in_words(np.exp(np.log(ratios).mean(axis=0)))


def in_words(ratios):
    time, rps, time_with_context, rps_with_context = ratios
    return f"{time:.2f}x", rps, f"{time_with_context:.2f}x", rps_with_context


if __name__ == "__main__":
    names, folds = arguments(__doc__, [*TUNED_ON, *OTHERS], seeds=1)
    race("games", 0)  # so that no timing includes an import
    header = ["Data", "Rival's seconds", "Time", "RPS", "Time with context", "RPS with context"]
    for group in (TUNED_ON, OTHERS):
        print_table(header, rows([name for name in names if name in group], folds))
