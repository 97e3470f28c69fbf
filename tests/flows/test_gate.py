"""What a challenger must pass, as plain functions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore.decisions import Promise
from molcore.errors import collected_warnings
from molcore.evaluation import MEASURES, Contest, Entrant, drift
from molcore_flows._grading.checks import grade
from molcore_flows._models.bundle import Bundle
from molcore_flows._training.contest import pass_gate
from molcore_flows._training.packing import pack
from molcore_schemas import Spec, load_dataset, load_spec
from support import QUICK, ROOT, SCALE, fitted, project, wide_table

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


OLD, NEW = wide_table(300), wide_table(300, seed=1, start=300)


def trained(table, extra="", batch=None):
    """A data set and its model. `batch` goes into a file of its own."""
    path = Path(project(table, QUICK + extra))
    if batch is not None:
        batch.to_csv("2024.csv", index=False)
        path.write_text(path.read_text().replace("cases.csv", "[cases.csv, 2024.csv]"))
    spec = load_spec(path)
    model, parts, recipe = fitted(spec)
    return parts.dataset, pack(model, model, recipe, parts, {})


def against(champion, dataset, challenger):
    return pass_gate(dataset, {1: champion, 2: challenger}, 2, 1, dict.fromkeys(MEASURES, 1))


@pytest.mark.slow
def test_a_reversed_or_scrambled_file_is_named():
    champion, grades = trained(OLD)[1], NEW["grade"]
    batches = {
        "300 grades that are new in 2024.csv look reversed": grades.map(
            dict(zip(SCALE, SCALE[::-1], strict=True))
        ),
        "new in 2024.csv have little to do with their findings": np.roll(grades, 1),
    }
    for words, batch in batches.items():
        verdict, _ = against(
            champion, *trained(OLD, "accept: grade-change", NEW.assign(grade=batch))
        )
        assert not verdict.promote
        assert words in verdict.reason


def test_scrambled_grades_are_caught_with_few_old_ones_to_go_by():
    few = OLD[:200]
    verdict, _ = against(trained(few)[1], *trained(few.assign(grade=np.roll(few["grade"], 1))))
    assert "in cases.csv have little to do with their findings" in verdict.reason


def test_ungraded_cases_show_drift_and_the_same_model_needs_no_contest():
    ungraded = NEW.assign(grade=None, a1=NEW["a1"] + 2)
    verdict, shifts = against(trained(OLD)[1], *trained(pd.concat([OLD, ungraded])))
    assert (verdict.promote, verdict.tests) == (True, [])
    assert {(shift["what"], shift["cases"]) for shift in shifts} == {
        ("a1 in a", "ungraded"),
        ("predictions", "ungraded"),
    }


def test_under_latest_only_cases_that_neither_model_has_seen_are_compared():
    """A shorter holdout left the champion less to be tested on, and more to train on."""
    table, split = OLD.assign(day=range(300)), "split: {column: day, latest: %s}"
    champion = trained(table, split % 0.1)[1]
    grown = pd.concat([table, NEW[:20].assign(day=range(300, 320))])
    verdict, _ = against(champion, *trained(grown, split % 0.4))
    assert verdict.reason.startswith("On 50 holdout cases")


def test_renamed_groups_do_not_pass_for_unseen_ones():
    champion = trained(OLD.assign(site="p" + OLD["id"]), "group: site")[1]
    verdict, _ = against(champion, *trained(OLD.assign(site="q" + OLD["id"]), "group: site"))
    assert "that neither model has seen" in verdict.reason


@pytest.mark.slow
def test_a_profile_of_format_1_still_shows_drift():
    bundle = Bundle.load(ROOT / "tests/format-1/joint")
    for move, expected in ((0, []), (2, ["b1 in b"])):
        dataset = load_dataset(load_spec(project(NEW.assign(b1=NEW["b1"] + move))))
        with collected_warnings():
            result = grade(bundle, dataset).assessment
        shifts = drift(bundle.profile, bundle.estimator, result, dataset.ranks)
        assert [shift["what"] for shift in shifts] == expected
