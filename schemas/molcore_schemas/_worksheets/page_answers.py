"""What becomes of the answers from the grading page, where several graders may differ."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from molcore.errors import Notice, listed
from molcore.internal import UNKNOWN, value_key
from molcore_schemas._dataset import Dataset
from molcore_schemas._worksheets.grades import Bounds, Claim, Correction, Grades, contradict
from molcore_schemas._worksheets.log import Answer, AnswerKind, Queue, standing
from molcore_schemas._worksheets.marks import SET_ASIDE, Mark
from molcore_schemas._worksheets.matching import Matcher
from molcore_schemas._worksheets.pieces import Piece

Claims = dict[Answer, Claim]
"""Answers about one case, oldest first, and what each says."""

_WHY_UNUSED = {
    "disputed": (
        "disputed-answers",
        "They disagree with each other or with the record. Settle them in `mol review`.",
    ),
    "not in the data": (
        "stray-answers",
        "Their case, finding or grade is no longer in the data or on the scale.",
    ),
}
"""For the statuses that are worth a warning, its code and its reason."""


class PageAnswers:
    """Adds the page's answers to `grades`, and collects the corrections among them.

    The latest word on a case decides whether it is settled or disputed. Nothing that was said of
    a disputed case is used.

    Attributes
    ----------
    opinions : for each case, the bounds that each grader gave it, as a whole or by its findings.
    piece_opinions : for each piece, the rank that each grader gave it.
    """

    def __init__(
        self, dataset: Dataset, grades: Grades, matcher: Matcher, answers: Sequence[Answer]
    ) -> None:
        self.corrections: list[Correction] = []
        self.disputed: set[int] = set()
        self.opinions: dict[int, dict[str, Bounds]] = {}
        self.piece_opinions: dict[Piece, dict[str, int]] = defaultdict(dict)
        self._has_ids = bool(dataset.spec.case)
        self._scale = dataset.scale
        self._grades = grades
        self._matcher = matcher
        self._rank_of = {value_key(grade): rank for rank, grade in enumerate(self._scale)}
        self._status = {answer: "undone" if answer.undone else "replaced" for answer in answers}
        self._amended: dict[Answer, Answer] = {}
        self._by_case: dict[int, Claims] = defaultdict(dict)
        self._awaiting_correction: dict[int, Claims] = {}
        for answer in standing(answers):
            self._status[answer] = self._read(answer)
        for case, claims in self._by_case.items():
            if not self._add(case, claims):
                self._dispute(case)

    def conclude(self, stale: list[Correction]) -> None:
        """Dispute the `stale` corrections, and keep the grades of pieces that fit the others.

        A correction is stale if its case's grade has changed on record since.
        """
        for correction in set(stale) & set(self.corrections):
            self._dispute(correction.case)
        for case, claims in self._awaiting_correction.items():
            if case not in self.disputed:
                for claim in claims.values():
                    self._grades.add(case, [claim])
        for case, claims in self._by_case.items():
            for answer, claim in claims.items():
                is_dropped = claim.piece and self._grades.pieces(case).get(claim.piece) != claim.low
                if is_dropped and self._status[answer] == "used":
                    self._status[answer] = "superseded"

    def disputed_pieces(self) -> dict[Piece, list[Answer]]:
        """The pieces of the disputed cases on which graders differ, each with its answers."""
        found = defaultdict(list)
        for case in sorted(self.disputed):
            claims = self._by_case[case]
            for answer in _contested(claims):
                if piece := claims[answer].piece:
                    found[piece].append(answer)
        return dict(found)

    def marks(self) -> dict[Answer, Mark]:
        """The marks of the answers that stand, in cases that are not disputed, oldest first."""
        return {
            answer: Mark(piece, claim.low, of_finding=claim.finding is not None)
            for case, claims in self._by_case.items()
            for answer, claim in claims.items()
            if answer.has_mark and case not in self.disputed
            if (piece := self._matcher.pieces.of(answer))
        }

    def outcomes(self) -> list[tuple[Answer, str]]:
        """Each answer with its status, oldest first."""
        return [
            (self._amended.get(answer, answer), status) for answer, status in self._status.items()
        ]

    def notices(self) -> Iterator[Notice]:
        """Warnings about the answers that are not used."""
        for unused, (code, why) in _WHY_UNUSED.items():
            names = dict.fromkeys(
                answer.case_name for answer, status in self._status.items() if status == unused
            )
            if names:
                noun = "cases" if len(names) > 1 else "case"
                text = f"The answers about {len(names):,} {noun} are not used. {why}"
                yield Notice(f"{text} The cases are {listed(names)}.", code, text)

    def _read(self, answer: Answer) -> str:
        """File the answer's claim under its case. Returns its status so far."""
        if answer.verdict not in (AnswerKind.GRADE, AnswerKind.AT_LEAST):
            return "no grade"
        rank = self._rank(answer.grade)
        case = self._matcher.position(answer.key)
        if answer.is_about_a_piece and rank != UNKNOWN and (case is not None or not self._has_ids):
            return self._read_piece(answer, rank)
        if rank == UNKNOWN or case is None:
            return "not in the data"
        finding = None
        if answer.view:
            finding = self._matcher.graded_finding(answer, case)
            if finding is None:
                return "not in the data"
        high = rank if answer.verdict == AnswerKind.GRADE else len(self._scale) - 1
        self._by_case[case][answer] = Claim(rank, high, finding)
        return "used"

    def _read_piece(self, answer: Answer, rank: int) -> str:
        if answer.verdict != AnswerKind.GRADE:
            return "no grade"
        piece = self._matcher.pieces.find(answer.key)
        if piece is None:
            return SET_ASIDE
        claims = self._by_case[piece.case]
        settles = answer.queue != Queue.NEW
        for earlier, claim in list(claims.items()):
            if settles and claim.piece and contradict(piece, rank, claim.piece, claim.low):
                self._status[earlier] = "superseded"
                del claims[earlier]
            elif claim.piece == piece and earlier.grader == answer.grader and not settles:
                self._status[earlier] = "replaced"  # its key differs if the text was edited since
                del claims[earlier]
        claims[answer] = Claim(rank, rank, piece=piece)
        if not settles:
            self.piece_opinions[piece][answer.grader] = rank
        return "used"

    def _add(self, case: int, claims: Claims) -> bool:
        """Add all answers about one case. Returns False if the case is disputed."""
        pieces = {answer: claim for answer, claim in claims.items() if claim.piece}
        others = {answer: claim for answer, claim in claims.items() if not claim.piece}
        new = {answer: claim for answer, claim in others.items() if answer.queue == Queue.NEW}
        by_grader = defaultdict(list)
        for answer, claim in new.items():
            by_grader[answer.grader].append(claim)
        bounds = {grader: self._grades.implied(case, said) for grader, said in by_grader.items()}
        self.opinions[case] = bounds
        checks = [answer for answer in others if answer not in new]
        if checks:
            return self._add_checked(case, checks, new, pieces)
        return self._grades.add(case, claims.values()) or self._add_agreed(case, claims)

    def _add_agreed(self, case: int, claims: Claims) -> bool:
        """Graders who agree on the case and differ on some findings or pieces lose only those."""
        bounds = self.opinions[case]
        rank = max((low for low, _ in bounds.values()), default=UNKNOWN)
        if not bounds or rank != min(high for _, high in bounds.values()):
            return False
        if any(claim.low > rank for claim in claims.values()):
            return False
        contested = _contested(claims)
        agreed = [claim for answer, claim in claims.items() if answer not in contested]
        if not self._grades.add(case, [*agreed, Claim(rank, rank)]):
            return False
        self._status |= dict.fromkeys(contested, "differs")
        if all(answer.is_about_a_piece for answer in contested):
            return True
        last = list(claims)[-1]
        of_whole_case = Answer(  # so that the export has the grade too
            grader=", ".join(bounds),
            queue=Queue.NEW,
            case_id=last.case_id,
            case_key=last.case_key,
            key=last.case_key,
            verdict="grade",
            grade=str(self._scale[rank]),
            note="agreed",
            time=last.time,
        )
        self._status[of_whole_case] = "used"
        return True

    def _add_checked(self, case: int, checks: list[Answer], new: Claims, pieces: Claims) -> bool:
        """The last answer from the audit or a settlement stands, unless one since differs."""
        *earlier, last = checks
        rank = self._rank(last.grade)
        since = {answer for answer in new | pieces if (answer.id or 0) > (last.id or 0)}
        unseen = [self.opinions[case][answer.grader] for answer in new if answer in since]
        unseen += [(pieces[answer].low, len(self._scale) - 1) for answer in since & set(pieces)]
        if last.queue == Queue.AUDIT and earlier and earlier[-1].grade != last.recorded:
            other_rank = self._rank(earlier[-1].grade)  # the last auditor had not seen this
            unseen.append((other_rank, other_rank))
        if not all(low <= rank <= high for low, high in unseen):
            return False
        recorded = self._grades.rank(case)
        seen = {self._rank(answer.recorded) for answer in checks}
        new_ones_agree = self._grades.add(case, new.values())
        if recorded == UNKNOWN:
            seen.add(self._grades.rank(case))
        elif recorded in seen:  # the export leaves out the steps in between
            self._amended[last] = replace(last, recorded=str(self._scale[recorded]))
        self._status |= dict.fromkeys(earlier, "superseded")
        if not new_ones_agree or self._grades.rank(case) != rank:
            self._status |= dict.fromkeys(new, "superseded")
        contested = _contested(pieces)
        self._status |= dict.fromkeys(contested, "differs")
        self._awaiting_correction[case] = {
            answer: claim for answer, claim in pieces.items() if answer not in contested
        }
        source = f"{last.grader}, {last.time}, answer {last.id}"
        self.corrections.append(Correction(case, frozenset(seen), rank, source))
        return True

    def _dispute(self, case: int) -> None:
        self.disputed.add(case)
        self._status |= dict.fromkeys(self._by_case[case], "disputed")

    def _rank(self, grade: str) -> int:
        return self._rank_of.get(value_key(grade), UNKNOWN)


def _contested(claims: Claims) -> list[Answer]:
    """The answers about findings or pieces that another answer about the same one contradicts."""
    n_ranks_given = Counter(claim.finding for claim in set(claims.values()) if claim.finding)
    pieces = {(claim.piece, claim.low) for claim in claims.values() if claim.piece}

    def is_contested(claim: Claim) -> bool:
        if claim.piece:
            return any(contradict(claim.piece, claim.low, *other) for other in pieces)
        return claim.finding is not None and n_ranks_given[claim.finding] > 1

    return [answer for answer, claim in claims.items() if is_contested(claim)]
