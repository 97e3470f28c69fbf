"""How the grading is going, for the team's lead. It takes no case and changes nothing."""

from __future__ import annotations

import time
from collections import defaultdict
from typing import Any

import pandas as pd

from molcore_flows._reviewing.agreement import agreement
from molcore_flows._reviewing.data import ReviewData, Snapshot
from molcore_flows._reviewing.disagreements import disagreements, marks
from molcore_schemas.internal import SET_ASIDE, Answer, AnswerKind, standing

BREAK_SECONDS = 15 * 60
"""A longer pause between two cases does not count towards a grader's pace."""


def overview(data: ReviewData) -> dict[str, Any]:
    """Counts and pace by grader, agreement by pair, disagreements, marks, and who holds what."""
    snapshot = Snapshot(data)
    answered = data.answered(snapshot.every)
    by_grader = defaultdict(list)
    for answer in snapshot.every:
        by_grader[answer.grader].append(answer)
    team, pairs = agreement(data, snapshot)
    return {
        "name": data.spec.name,
        "graders": [
            _work(grader, answers, snapshot) for grader, answers in sorted(by_grader.items())
        ],
        "agreement": team,
        "pairs": pairs,
        "disagreements": disagreements(data, snapshot),
        "marks": marks(data, answered),
        "set_aside": sum(status == SET_ASIDE for _, status in answered.outcomes),
        "holds": [
            {
                "grader": hold.grader,
                "queue": hold.queue,
                "case": data.case_name(case),
                "minutes_left": round((hold.until - time.time()) / 60),
            }
            for hold in data.log.holds()
            if (case := data.matcher.position(hold.case_key)) is not None
        ],
    }


def _work(grader: str, answers: list[Answer], snapshot: Snapshot) -> dict[str, Any]:
    done = [answer for answer in standing(answers) if answer.finishes or answer.is_about_a_piece]
    times = pd.Series(pd.to_datetime([a.time for a in done if a.verdict != AnswerKind.SKIP]))
    gaps = times.diff().dt.total_seconds()
    gaps = gaps[gaps <= BREAK_SECONDS]
    return {
        "grader": grader,
        **snapshot.tally(grader),
        "undone": sum(bool(answer.undone) for answer in answers),
        "saw_guess": len({answer.case_key for answer in done if answer.saw_guess}),
        "seconds_per_case": float(gaps.median()) if len(gaps) else None,
        "last_answer": answers[-1].time,
    }
