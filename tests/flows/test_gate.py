"""The contest between two models, as plain functions."""

import numpy as np
import pytest

from molcore.internal import Promise
from molcore_flows._retraining.contest import MEASURES, Contest, Entrant
from molcore_schemas import Spec

RULES = Spec.model_fields["retrain"].default
STEPS = np.abs(np.subtract(*np.indices((3, 3))))


def entrant(version, ranks, **promises):
    return Entrant(version, ranks, np.eye(3)[ranks], promises)


def judge(challenger, champion, anchor=None, truth=None, size=1):
    n = len(champion.ranks)
    contest = Contest(
        np.ones(n, int) if truth is None else truth, np.arange(n) // size, STEPS, RULES
    )
    return contest.judge(challenger, champion, dict.fromkeys(MEASURES, anchor or champion))


@pytest.mark.parametrize(("n", "size"), [(20, 1), (100, 1), (300, 1), (300, 10)])
def test_a_challenger_that_is_worse_by_the_margin_seldom_passes(n, size):
    rng, champion = np.random.default_rng(n), entrant(1, np.ones(n, int))
    worse = (1 - (rng.random(n // size) < 0.03).repeat(size) for _ in range(60))
    assert sum(judge(entrant(2, ranks), champion, size=size).promote for ranks in worse) <= 6


def test_a_small_holdout_promotes_only_a_much_better_model_and_says_why():
    right = np.ones(40, int)
    assert judge(entrant(2, right), entrant(1, right - np.arange(40) % 2)).promote
    assert "too small to show it" in judge(entrant(2, right), entrant(1, right)).reason


def missing(version, first, count, direction=1):
    """It errs on so many of 4,000 cases."""
    wrong = (np.arange(4_000) >= first) & (np.arange(4_000) < first + count)
    return entrant(version, 1 + direction * wrong)


def test_small_losses_do_not_add_up():
    anchor, second, third = missing(1, 0, 800), missing(2, 800, 840), missing(3, 1_700, 900)
    one_night = judge(second, anchor)
    assert (one_night.promote, one_night.anchors["anchor_loss"]) == (True, 1)
    assert judge(third, second).promote
    assert "an earlier champion" in judge(third, second, anchor).reason
    assert not judge(third, second, anchor).promote


def test_an_equal_loss_that_under_grades_more_is_kept():
    verdict = judge(missing(2, 0, 400, direction=-1), missing(1, 0, 400))
    assert not verdict.promote
    assert "under-grading" in verdict.reason


def test_a_model_that_knows_nothing_of_rare_grades_loses_although_its_mae_is_the_same():
    rng = np.random.default_rng(0)
    risk = np.minimum(rng.beta(0.5, 8, 4_000), 0.49)
    truth, lowest = 1 * (rng.random(4_000) < risk), np.zeros(4_000, int)
    knowing, blind = (
        Entrant(version, lowest, np.column_stack([1 - chance, chance, 0 * chance]))
        for version, chance in ((1, risk), (2, np.full(4_000, risk.mean())))
    )
    verdict = judge(blind, knowing, truth=truth)
    assert all(test["passed"] for test in verdict.tests)
    assert (verdict.promote, "clearly worse" in verdict.reason) == (False, True)
    assert judge(knowing, blind, truth=truth).promote


@pytest.mark.parametrize(
    ("challenger", "champion", "words"),
    [
        ((0.11, 0.4), (0.10, 0.4), None),
        ((0.25, 0.3), (0.10, 0.4), "breaks the promise of decide.flag"),
        ((0.25, 0.4), (0.40, 0.4), None),
        ((0.10, 0.7), (0.10, 0.4), "share flagged is 0.700 against 0.400"),
        ((0.08, 0.7), (0.30, 0.4), None),
    ],
)
def test_promises_count_in_the_contest(challenger, champion, words):
    place, right = np.arange(1_000) / 1_000, np.ones(1_000, int)

    def flagging(version, missed, flagged):
        promise = Promise(
            "misses", 0.1, place >= 0, place < missed, place < flagged, "share flagged"
        )
        return entrant(version, right, flag=promise)

    verdict = judge(flagging(2, *challenger), flagging(1, *champion))
    assert verdict.promote == (words is None)
    assert (words or "") in verdict.reason
