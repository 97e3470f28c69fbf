"""The answers that experts give in the review page, in one SQLite file. None is ever deleted."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from molcore import MolError
from molcore_schemas._dataset import JOINT

FORMAT = 3
ENDING = ".answers.sqlite"
PIECE_TAG = "-p"
"""It is in the key of a piece, and in no other."""
HELD_SECONDS = 2 * 60
"""How long a case is kept from other graders, unless the page that shows it renews the hold."""

_TABLES = f"""
CREATE TABLE IF NOT EXISTS answers (
    id INTEGER PRIMARY KEY, time TEXT, grader TEXT, queue TEXT, case_id TEXT, case_key TEXT,
    key TEXT, view TEXT, findings TEXT, verdict TEXT, grade TEXT, recorded TEXT, note TEXT,
    saw_guess INTEGER, finishes INTEGER, undone TEXT, piece TEXT DEFAULT ''
);
CREATE INDEX IF NOT EXISTS by_case ON answers (case_key);
CREATE TABLE IF NOT EXISTS holds (
    grader TEXT COLLATE NOCASE, queue TEXT, case_key TEXT, until REAL, PRIMARY KEY (grader, queue)
);
CREATE TABLE IF NOT EXISTS fingerprints (case_key TEXT PRIMARY KEY, columns TEXT);
CREATE TABLE IF NOT EXISTS guesses (
    grader TEXT COLLATE NOCASE, case_key TEXT, PRIMARY KEY (grader, case_key)
);
PRAGMA user_version = {FORMAT};
"""


class Queue(StrEnum):
    """Why a case is shown. Only a grade from the audit or a dispute may replace another."""

    NEW = "new"
    AUDIT = "audit"
    DISPUTES = "disputes"


class AnswerKind(StrEnum):
    GRADE = "grade"
    AT_LEAST = "at least"
    CANNOT_TELL = "cannot tell"
    SKIP = "skip"


@dataclass(frozen=True)
class Answer:
    """One thing that a grader said about a case, or about one of its findings or pieces.

    Attributes
    ----------
    queue, verdict : a value of `Queue` and of `AnswerKind`.
    case_id : the case's id columns, joined.
    case_key, key : the worksheet keys of the case, and of what was graded.
    view, findings : for a finding, its view and its values as a worksheet shows them. For a
        piece, its view alone.
    recorded : the grade on record that the grader was shown, if any.
    finishes : whether the grader was done with the case when they gave it.
    time, undone : when it was given and when it was taken back, in UTC.
    piece : the piece that was graded, or else marked as deciding, as JSON: its `column`, place,
        `finding`'s key, `text` and `key`.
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
    piece: str = ""

    @property
    def case_name(self) -> str:
        return self.case_id.replace(JOINT, " ")

    @property
    def is_about_a_piece(self) -> bool:
        return PIECE_TAG in self.key

    @property
    def has_mark(self) -> bool:
        return bool(self.piece) and not self.is_about_a_piece


class Hold(NamedTuple):
    """A case that is on a grader's screen. `until` is in seconds since 1970."""

    grader: str
    queue: str
    case_key: str
    until: float


class AnswerLog:
    """Several threads and processes may use one file. A call returns once its work is on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._amended: dict[int | None, str] = {}
        self._amended_fingerprints: dict[str, dict[str, str]] = {}

    def create(self) -> None:
        """Make the file, or bring it to this format, which also proves that it can be written."""
        with self._connection() as db:
            if _format_of(db) < FORMAT:
                from molcore_schemas._worksheets.migrations import upgrade_tables

                db.execute("BEGIN IMMEDIATE")
                upgrade_tables(db)
                db.execute("COMMIT")
            db.executescript(_TABLES)

    def every(self) -> list[Answer]:
        """All that was ever said, oldest first."""
        answers = [Answer(**row) for row in self._rows("answers")]
        return [
            replace(answer, piece=self._amended[answer.id])
            if answer.id in self._amended
            else answer
            for answer in answers
        ]

    def holds(self) -> list[Hold]:
        """The cases that are on graders' screens now."""
        return [Hold(**row) for row in self._rows("holds") if row["until"] > time.time()]

    def fingerprints(self) -> dict[str, dict[str, str]]:
        """By its key, what each case's columns held when it was last answered."""
        stored = {row["case_key"]: json.loads(row["columns"]) for row in self._rows("fingerprints")}
        return stored | self._amended_fingerprints

    def remember(self, fingerprints: Mapping[str, Mapping[str, str]]) -> None:
        """Store what these cases' columns hold, by the cases' keys."""
        rows = [(key, json.dumps(columns)) for key, columns in fingerprints.items()]
        with self._writing() as db:
            db.executemany("INSERT OR REPLACE INTO fingerprints VALUES (?, ?)", rows)

    def amend(
        self, marks: Mapping[int | None, str], fingerprints: Mapping[str, dict[str, str]]
    ) -> None:
        """Put fuller marks, by their answers' ids, and fuller fingerprints in place of old ones.

        If the file may only be read, they are kept for as long as this object is.
        """
        if not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)):
            self._amended |= marks
            self._amended_fingerprints |= fingerprints
            return
        with self._writing() as db:
            for number, mark in marks.items():
                db.execute("UPDATE answers SET piece = ? WHERE id = ?", (mark, number))
        self.remember(fingerprints)

    def note_guess(self, grader: str, case_key: str) -> None:
        """From now on, the grader's answers about this case say that they saw the guess."""
        with self._writing() as db:
            db.execute("INSERT OR IGNORE INTO guesses VALUES (?, ?)", (grader, case_key))

    def add(self, answer: Answer) -> None:
        """Store an answer, with its time and whether its grader has seen the model's guess."""
        whose = (answer.grader, answer.case_key)
        with self._writing() as db:
            seen = db.execute("SELECT 1 FROM guesses WHERE grader = ? AND case_key = ?", whose)
            _insert(db, replace(answer, time=_now(), saw_guess=bool(seen.fetchone())))
            if answer.finishes:
                held = "grader = ? AND case_key = ? AND queue = ?"
                db.execute(f"DELETE FROM holds WHERE {held}", (*whose, answer.queue))

    def merge(self, answers: Iterable[Answer]) -> None:
        """Add those answers of another file that this one lacks. It can safely be done twice."""
        with self._writing() as db:
            rows = db.execute("SELECT * FROM answers")
            known = {replace(Answer(**row), id=None, undone="") for row in rows}
            for answer in answers:
                if replace(answer, id=None, undone="") not in known:
                    _insert(db, answer)

    def undo(self, answer: Answer) -> None:
        """Take an answer back."""
        with self._writing() as db:
            db.execute("UPDATE answers SET undone = ? WHERE id = ?", (_now(), answer.id))

    def claim(
        self, grader: str, queue: str, offers: Iterable[str], as_of: int, *, alone: bool = True
    ) -> str | None:
        """Hand the grader the first of `offers` that is free, in place of what they held.

        An offer is a case's key. It is free if nobody has answered it after the answer with the
        id `as_of`, the last that the caller knew of, and if `alone`, nobody else holds it.
        """
        with self._writing() as db:
            others = "SELECT case_key FROM holds WHERE grader != ? AND queue = ? AND until > ?"
            taken = {row["case_key"] for row in db.execute(others, (grader, queue, time.time()))}
            since = "SELECT case_key FROM answers WHERE id > ? AND NOT length(undone)"
            answered = {row["case_key"] for row in db.execute(since, (as_of,))}
            for key in offers:
                if key not in answered and not (alone and key in taken):
                    expired = "DELETE FROM holds WHERE case_key = ? AND until <= ?"
                    db.execute(expired, (key, time.time()))
                    _hold(db, grader, queue, key)
                    return key
        return None

    def held(self, grader: str, queue: str) -> str | None:
        """The case that the grader was last handed, unless it has since passed to another.

        A mere look at the audit keeps no case from others once the grader leaves.
        """
        with self._writing() as db:
            left = "DELETE FROM holds WHERE grader = ? AND queue NOT IN (?, ?)"
            db.execute(left, (grader, queue, Queue.NEW))
            mine = "SELECT case_key FROM holds WHERE grader = ? AND queue = ?"
            row = db.execute(mine, (grader, queue)).fetchone()
            if row is None:
                return None
            _hold(db, grader, queue, row["case_key"])
            return str(row["case_key"])

    def release(self, grader: str, queue: str) -> None:
        """Free the case that the grader holds."""
        with self._writing() as db:
            db.execute("DELETE FROM holds WHERE grader = ? AND queue = ?", (grader, queue))

    def _rows(self, table: str) -> list[sqlite3.Row]:
        """Read a table. It is empty if there is no file yet, or if its format lacks the table."""
        if not self.path.exists():
            return []
        with self._connection() as db:
            exists = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone()
            return db.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall() if exists else []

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
                if _format_of(db) > FORMAT:
                    raise MolError(f"A later version wrote {self.path.name}. Upgrade maxordinal.")
                yield db
        except sqlite3.Error as error:
            raise MolError(
                f"Cannot use the experts' answers in {self.path}: {error}. Check that the disk "
                "has room and may be written to, or restore the file from a backup. The spec's "
                "key `answers` can name a file in another folder.",
                code="unreadable-file",
                shareable=f"Cannot use the experts' answers in {self.path.name}: {error}.",
            ) from None


def standing(answers: Iterable[Answer]) -> list[Answer]:
    """Drop the answers that were undone, or that their grader has replaced. Oldest first."""
    latest: dict[Hashable, Answer] = {}
    for answer in answers:
        if answer.undone:
            continue
        # Each check of a grade builds on the one before, so none replaces another.
        is_check = answer.queue != Queue.NEW and answer.verdict == AnswerKind.GRADE
        question = answer.id if is_check else (answer.grader, answer.queue, answer.key)
        latest.pop(question, None)  # so that the new one stands last
        latest[question] = answer
    return list(latest.values())


def _format_of(db: sqlite3.Connection) -> int:
    """The format of the file, which is 0 if it is new."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _insert(db: sqlite3.Connection, answer: Answer) -> None:
    row = asdict(replace(answer, id=None))
    places = ", ".join(f":{name}" for name in row)
    db.execute(f"INSERT INTO answers ({', '.join(row)}) VALUES ({places})", row)


def _hold(db: sqlite3.Connection, grader: str, queue: str, case_key: str) -> None:
    row = (grader, queue, case_key, time.time() + HELD_SECONDS)
    db.execute("INSERT OR REPLACE INTO holds VALUES (?, ?, ?, ?)", row)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
