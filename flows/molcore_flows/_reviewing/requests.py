"""What the page sends, and the questions and pieces that it names."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, StringConstraints

from molcore import MolError
from molcore_flows._reviewing.data import Question, ReviewData
from molcore_schemas.internal import AnswerKind, Piece, Queue

MAX_NOTE = 5_000


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PieceName(_Strict):
    """A piece that is asked about or marked. `finding` is a key, and `place` has whole numbers.

    `version` is that of the cell which the page showed, as the page may outlast the server.
    """

    finding: str
    column: str
    place: dict[str, NonNegativeInt]
    version: int

    def find(self, data: ReviewData) -> Piece:
        case, finding, _ = QuestionName(key=self.finding).find(data)
        if finding is None:
            raise MolError("A piece lies in a finding, and not in a whole case.")
        piece = data.matcher.pieces.at(case, finding, self.column, self.place)
        if self.version != data.version(case, finding, self.column):
            raise MolError(f"{self.column!r} has changed in this case. Load the page again.")
        return piece


class QuestionName(_Strict):
    """`key` is that of a case or of a finding. With a `piece`, it is that of its finding."""

    key: str
    piece: PieceName | None = None

    def find(self, data: ReviewData) -> Question:
        if self.piece:
            return Question.about(self.piece.find(data))
        case = data.matcher.position(self.key)
        if case is None:
            raise MolError("The data no longer has this case. Load the page again.")
        if self.key == data.matcher.key(case):
            return Question(case)
        finding = data.matcher.findings(case).get(self.key)
        if finding is None:
            raise MolError("The case no longer has this finding. Load the page again.")
        return Question(case, finding)


def name_of_piece(data: ReviewData, piece: Piece | None) -> dict[str, Any] | None:
    """The piece as `PieceName` reads it."""
    if piece is None:
        return None
    return {
        "finding": data.matcher.key(piece.case, piece.finding),
        "column": piece.column,
        "place": data.matcher.pieces.bounds(piece),
        "version": data.version(piece.case, piece.finding, piece.column),
    }


def name_of_question(data: ReviewData, question: Question) -> dict[str, Any]:
    """The question as `QuestionName` reads it."""
    key = data.matcher.key(question.case, question.finding)
    return {"key": key, "piece": name_of_piece(data, question.piece)}


class GraderRequest(_Strict):
    """Who asks, and in which queue.

    The page would like to show the question `wanted`, if that is still open and free. Without
    `take` it is handed no question at all.
    """

    grader: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    queue: Queue = Queue.NEW
    wanted: QuestionName | None = None
    take: bool = True


class QuestionRequest(GraderRequest, QuestionName):
    """A request about one case, finding or piece."""


class AnswerRequest(QuestionRequest):
    """A grader's answer. Grades are sent as text, so a page left open cannot shift them.

    `recorded` is the grade on record that the page showed, and `as_of` the last answer that it
    knew of. `replace` is the grader's yes to the question of `NeedsConfirmation`.
    """

    verdict: AnswerKind
    grade: str = ""
    recorded: str = ""
    as_of: int = 0
    replace: bool = False
    note: Annotated[str, Field(max_length=MAX_NOTE)] = ""
    mark: PieceName | None = None


class UndoRequest(GraderRequest):
    """It names its answer, so that sending it twice undoes no second one."""

    answer: int
