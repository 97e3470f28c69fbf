"""What the page can ask for: the next case, an answer, an undo, a guess. No HTTP is in here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.cards import card
from molcore_flows._reviewing.ledger import Ledger
from molcore_flows._reviewing.queues import CaseQueue, Disputes, NewCases, Suspects
from molcore_flows._reviewing.store import Store
from molcore_schemas.internal import Answer, Queue, Verdict, finding_texts

MAX_NOTE = 5_000


class Seat(BaseModel):
    """Who asks, and in which queue."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    grader: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    queue: Queue = Queue.NEW


class Question(Seat):
    """`key` is that of a case or, to grade one finding, that finding's."""

    key: str


class Reply(Question):
    """A grader's answer. Grades are sent as text, so a page left open cannot shift them.

    `recorded` is the grade on record that the page showed, and `replace` the grader's word that
    their own is to take its place.
    """

    verdict: Verdict
    grade: str = ""
    recorded: str = ""
    replace: bool = False
    note: Annotated[str, Field(max_length=MAX_NOTE)] = ""
    saw_guess: bool = False


class Desk:
    """One spec's review, for any number of graders. All that must last is in the store's log."""

    def __init__(self, store: Store, recipe: Recipe, batch: int, overlap: float) -> None:
        store.log.create()
        self.store, self._scale = store, [str(grade) for grade in store.spec.scale]
        self.new, self.suspects = NewCases(store, recipe, batch, overlap), Suspects(store, recipe)
        self._queues: dict[Queue, CaseQueue] = {
            Queue.NEW: self.new,
            Queue.AUDIT: self.suspects,
            Queue.DISPUTES: Disputes(store),
        }

    def next(self, seat: Seat) -> dict[str, Any]:
        """The case that the grader holds or, if there is none, the next one for them."""
        store, ledger = self.store, Ledger(self.store)
        grader, queue = ledger.spelling(seat.grader), seat.queue
        offers, key = self._queues[queue].offers(grader, ledger), store.log.held(grader, queue)
        if key is None or store.matcher.position(key) is None:
            cases = _skipped_last(offers, ledger.skipped(grader, queue))
            key = store.log.claim(grader, queue, map(store.matcher.key, cases), ledger.last_id)
        shown = None if key is None else card(store, ledger, self._case(key), grader, queue)
        return {
            "name": store.spec.name,
            "scale": self._scale,
            "grader": grader,
            "queue": queue,
            "card": shown,
        }

    def answer(self, reply: Reply) -> dict[str, Any]:
        """Store the answer, and only then return what to show next."""
        store, ledger, case = self.store, Ledger(self.store), self._case(reply.key)
        grader, case_key = ledger.spelling(reply.grader), store.matcher.key(case)
        findings = card(store, ledger, case, grader, reply.queue)["findings"]
        finding = store.matcher.findings(case).get(reply.key)
        if finding is None and reply.key != case_key:
            raise MolError("The case no longer has this finding. Load the page again.")
        self._check(reply, finding is not None, [f["answer"] for f in findings if f["answer"]])
        view, described, still_open = "", "", []
        if finding is not None:
            view, at = finding
            described = finding_texts(store.unanswered.cases[[case]], view)[at]
            still_open = [f for f in findings if not (f["answer"] or f["recorded"])]
        store.log.add(
            Answer(
                grader,
                reply.queue,
                store.unanswered.keys[case],
                case_key,
                reply.key,
                reply.verdict,
                view,
                described,
                reply.grade,
                reply.recorded if reply.queue != Queue.NEW else "",
                reply.note.strip(),
                reply.saw_guess,
                finishes=all(f["key"] == reply.key for f in still_open),
            )
        )
        return self.next(reply)

    def undo(self, seat: Seat) -> dict[str, Any]:
        """Take back the grader's latest answer, in whichever queue, and show its case again."""
        undone = self.store.log.undo(Ledger(self.store).spelling(seat.grader))
        if undone is None:
            raise MolError("There is nothing to undo.")
        shown = self.next(Seat(grader=seat.grader, queue=Queue(undone.queue)))
        return shown | {
            "undone": {k: getattr(undone, k) for k in ("key", "verdict", "grade", "note")}
        }

    def guess(self, question: Question) -> dict[str, Any]:
        """What the model makes of a case. It is not sent to the page until it is asked for."""
        case = self._case(question.key)
        found = (self.suspects if question.queue == Queue.AUDIT else self.new).guess(case)
        keys = {place: key for key, place in self.store.matcher.findings(case).items()}
        return found | {"grade": self._scale[found["rank"]], "driver": keys.get(found["driver"])}

    def progress(self, seat: Seat) -> dict[str, Any]:
        ledger, queues = Ledger(self.store), {}
        grader = ledger.spelling(seat.grader)
        for name, queue in self._queues.items():
            finished = ledger.finished(name)
            yours = sum(grader in graders for graders in finished.values())
            queues[name] = {"done": len(finished), "yours": yours, **queue.progress(ledger)}
        return {"queues": queues, "agreement": ledger.agreement()}

    def _case(self, key: str) -> int:
        if (case := self.store.matcher.position(key)) is None:
            raise MolError("The data no longer has this case. Load the page again.")
        return case

    def _check(self, reply: Reply, of_finding: bool, finding_grades: list[str]) -> None:
        """`finding_grades` are those that this grader has given to the case's findings."""
        graded = reply.verdict in (Verdict.GRADE, Verdict.AT_LEAST)
        if reply.grade not in (self._scale if graded else [""]):
            raise MolError(f"The verdict '{reply.verdict}' cannot have the grade {reply.grade!r}.")
        if of_finding and (reply.verdict != Verdict.GRADE or reply.queue != Queue.NEW):
            raise MolError("A single finding takes an exact grade, and only in a new case.")
        if reply.verdict == Verdict.AT_LEAST and reply.queue != Queue.NEW:
            raise MolError("Only an exact grade can confirm or replace another.")
        if reply.verdict != Verdict.GRADE or of_finding:
            return
        if reply.queue == Queue.NEW:
            worst = max(finding_grades, key=self._scale.index, default=reply.grade)
            if self._scale.index(worst) > self._scale.index(reply.grade):
                raise MolError(
                    f"You graded one of its findings {worst}, so the case is at least that. "
                    "Grade that finding again, or undo it."
                )
        elif reply.grade != reply.recorded and not reply.replace:
            raise MolError("This grade would replace another, which needs your word.")


def _skipped_last(offers: Iterable[int], skipped: list[int]) -> Iterator[int]:
    """The offers, with those that were skipped at the end, in the order of `skipped`."""
    on_offer = dict.fromkeys(skipped, False)
    for case in offers:
        if case in on_offer:
            on_offer[case] = True
        else:
            yield case
    yield from filter(on_offer.__getitem__, skipped)
