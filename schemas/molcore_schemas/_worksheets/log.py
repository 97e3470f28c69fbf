"""The answers that experts give in the review page, in one SQLite file. None is ever deleted."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from molcore import MolError

FORMAT = 1
HELD_SECONDS = 30 * 60
"""How long a case that was shown to one grader is kept from the others."""

_TABLES = f"""
CREATE TABLE IF NOT EXISTS answers (
    id INTEGER PRIMARY KEY, time TEXT, grader TEXT, queue TEXT, case_id TEXT, case_key TEXT,
    key TEXT, view TEXT, findings TEXT, verdict TEXT, grade TEXT, recorded TEXT, note TEXT,
    saw_guess INTEGER, finishes INTEGER, undone TEXT
);
CREATE INDEX IF NOT EXISTS by_case ON answers (case_key);
CREATE TABLE IF NOT EXISTS holds (
    grader TEXT COLLATE NOCASE, queue TEXT, case_key TEXT, until REAL, PRIMARY KEY (grader, queue)
);
PRAGMA user_version = {FORMAT};
"""


class Queue(StrEnum):
    """Why a case is shown. Only a grade from the audit or a dispute may replace another."""

    NEW = "new"
    AUDIT = "audit"
    DISPUTES = "disputes"


class Verdict(StrEnum):
    GRADE = "grade"
    AT_LEAST = "at least"
    CANNOT_TELL = "cannot tell"
    SKIP = "skip"


@dataclass(frozen=True)
class Answer:
    """One thing that a grader said about a case, or about one of its findings.

    Attributes
    ----------
    queue, verdict : a value of `Queue` and of `Verdict`.
    case_id : the case's id columns, joined.
    case_key, key : the worksheet keys of the case, and of the case or finding that was graded.
    view, findings : for a finding, its view and its values as a worksheet shows them.
    recorded : the grade on record that the grader was shown, if any.
    finishes : whether the grader is done with the case.
    time, undone : when it was given and when it was taken back, in UTC.
    """

    grader: str
    queue: str
    case_id: str
    case_key: str
    key: str
    verdict: str
    view: str = ""
    findings: str = ""
    grade: str = ""
    recorded: str = ""
    note: str = ""
    saw_guess: bool = False
    finishes: bool = True
    id: int | None = None
    time: str = ""
    undone: str = ""


class AnswerLog:
    """Several threads and processes may use one file. A call returns once its work is on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        """Make the file if it is not there yet, which also proves that it can be written."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._connection() as db:
            db.executescript(_TABLES)

    def every(self) -> list[Answer]:
        """All that was ever said, oldest first."""
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        with self._connection() as db:
            return _answers(db, "ORDER BY id")

    def add(self, answer: Answer) -> None:
        """Sending the same answer twice in a row, as after a lost reply, stores it once."""
        with self._writing() as db:
            last = self._last(db, answer.grader)
            repeated = last is not None and replace(last, id=None, time="") == answer
            if not repeated or answer.verdict == Verdict.SKIP:  # a skip also moves the case back
                row = asdict(replace(answer, time=_now()))
                marks = ", ".join(f":{name}" for name in row)
                db.execute(f"INSERT INTO answers ({', '.join(row)}) VALUES ({marks})", row)
            if answer.finishes:
                db.execute(
                    "DELETE FROM holds WHERE grader = ? AND queue = ? AND case_key = ?",
                    (answer.grader, answer.queue, answer.case_key),
                )

    def undo(self, grader: str) -> Answer | None:
        """Take back the grader's latest answer, and hand its case to them again."""
        with self._writing() as db:
            if last := self._last(db, grader):
                db.execute("UPDATE answers SET undone = ? WHERE id = ?", (_now(), last.id))
                _hold(db, grader, last.queue, last.case_key)
            return last

    def claim(self, grader: str, queue: str, offers: Iterable[str], as_of: int) -> str | None:
        """Hand the grader the first of `offers` that is free, and keep it from the others.

        An offer is a case's key. It is free if nobody else holds the case, and nobody has
        finished it after the answer with the id `as_of`, the last that the caller knew of.
        """
        with self._writing() as db:
            others = "SELECT case_key FROM holds WHERE grader != ? AND until > ?"
            taken = {row["case_key"] for row in db.execute(others, (grader, time.time()))}
            since = "WHERE case_key = ? AND id > ? AND finishes AND NOT length(undone)"
            for key in offers:
                if key not in taken and not _answers(db, since, key, as_of):
                    db.execute("DELETE FROM holds WHERE case_key = ?", (key,))
                    _hold(db, grader, queue, key)
                    return key
        return None

    def held(self, grader: str, queue: str) -> str | None:
        """The case that the grader was last handed, unless it has since passed to another.

        A mere look at the audit or the disputes keeps no case from others once the grader leaves.
        """
        with self._writing() as db:
            left = "DELETE FROM holds WHERE grader = ? AND queue NOT IN (?, ?)"
            db.execute(left, (grader, queue, Queue.NEW))
            mine = "SELECT case_key FROM holds WHERE grader = ? AND queue = ?"
            if row := db.execute(mine, (grader, queue)).fetchone():
                _hold(db, grader, queue, row["case_key"])
            return row["case_key"] if row else None

    @staticmethod
    def _last(db: sqlite3.Connection, grader: str) -> Answer | None:
        latest = "WHERE grader = ? AND NOT length(undone) ORDER BY id DESC LIMIT 1"
        return next(iter(_answers(db, latest, grader)), None)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as db:
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("COMMIT")

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as db:
                db.row_factory = sqlite3.Row
                db.execute("PRAGMA synchronous = EXTRA")
                if db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                    raise MolError(f"A later version wrote {self.path}. Upgrade maxordinal.")
                yield db
        except sqlite3.Error as error:
            raise MolError(
                f"Cannot use the experts' answers in {self.path}: {error}. Check that the disk "
                "has room and may be written to, or restore the file from a backup."
            ) from None


def standing(answers: Iterable[Answer]) -> list[Answer]:
    """Without those that were undone, or that their grader has replaced. Oldest first."""
    latest: dict[Any, Answer] = {}
    for answer in answers:
        if not answer.undone:
            # Each check of a grade builds on the one before, so none replaces another.
            checks = answer.queue != Queue.NEW and answer.verdict == Verdict.GRADE
            question = answer.id if checks else (answer.grader, answer.queue, answer.key)
            latest.pop(question, None)
            latest[question] = answer
    return list(latest.values())


def _answers(db: sqlite3.Connection, clause: str, *values: Any) -> list[Answer]:
    return [Answer(**row) for row in db.execute(f"SELECT * FROM answers {clause}", values)]


def _hold(db: sqlite3.Connection, grader: str, queue: str, case_key: str) -> None:
    row = (grader, queue, case_key, time.time() + HELD_SECONDS)
    db.execute("INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?)", row)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
