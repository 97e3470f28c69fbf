"""Adds the grades of new cases to the file that the predict flow keeps.

That file is also the record of what has been graded, so no other state can disagree with it.
"""

from __future__ import annotations

import hashlib
import io
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from pandas.util import hash_array, hash_pandas_object

from molcore import MolError
from molcore.errors import collected_warnings
from molcore.evaluation import drift
from molcore.internal import case_prefixed
from molcore_flows._grading.checks import grade
from molcore_flows._grading.lasting import released
from molcore_flows._grading.model import Model
from molcore_flows._grading.tables import case_table
from molcore_flows._runtime.compression import DAMAGED, opened
from molcore_flows._runtime.console import say
from molcore_flows._runtime.orchestration import retried_step, step
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tables import Delimited, format_of, unknown_format, write_table
from molcore_flows._runtime.tracking import Run
from molcore_schemas import Dataset
from molcore_schemas.internal import restore

FEWEST_FOR_DRIFT = 20
DIGEST = "digest"
ID_LETTERS = 17
"""This much of a digest depends on the case's id alone."""


def check_grade_file(path: Path) -> None:
    """Refuse, before any work, a name that says another format than the file would have."""
    if not isinstance(format_of(path), Delimited):
        raise unknown_format(path, "The predict flow keeps a file that ends in .csv or .tsv.")


@step
def grade_new_cases(model: Model, dataset: Dataset, path: Path, by_id: bool) -> dict[str, Any]:
    """Add the cases that the file lacks. Returns their number, their grades, and any drift."""
    key = hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    with FileLock(state_path("locks", f"output-{key}.lock")), collected_warnings() as warnings:
        file = GradeFile(path)
        digests = case_digests(dataset)
        due = file.lacks(digests) | released(model, dataset, file.withheld(digests))
        rows = np.flatnonzero(due)
        say(f"Grading {len(rows):,} new cases with version {model.version}")
        if not len(rows):
            return {"cases": 0, "grades": {}, "drift": [], "warnings": []}
        graded = grade(model.bundle, dataset[rows], by_id=by_id)
        shifts = []
        if len(rows) >= FEWEST_FOR_DRIFT:
            shifts = drift(model.bundle.profile, model.bundle.scored, graded.assessment)
        stamps = {
            "model_version": model.version,
            "graded_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            DIGEST: digests[rows],
        }
        table = case_table(graded)
        table.columns = case_prefixed(list(table), stamps)
        file.add(table.assign(**stamps), by_id=by_id)
    counts = {str(name): int(n) for name, n in table["grade"].value_counts(sort=False).items()}
    return {"cases": len(rows), "grades": counts, "drift": shifts, "warnings": warnings}


@retried_step
def log_grades(run: Run, result: dict[str, Any], with_records: bool) -> None:
    shifts = ", ".join(shift["what"] for shift in result["drift"]) or "none found"
    summary = f"Graded {result['cases']:,} new cases with {result['model_uri']}. Drift: {shifts}."
    say(summary)
    title = f"predict with version {result['champion']}"
    run.retitle(title)
    run.tag({"mlflow.note.content": summary})
    counts = {f"graded {name}": count for name, count in result["grades"].items()}
    run.log(
        {key: result[key] for key in ("model_uri", "output")},
        {"cases": result["cases"], "shifts": len(result["drift"]), **counts},
    )
    run.log_files({"predictions.json": result}, records=with_records)


class GradeFile:
    """A row per case. `digest` stands for the case's id and findings, as they were graded.

    The row of a case that is graded again moves to NAME.replaced.csv, so no grade is ever lost.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows = _read(path)

    def lacks(self, digests: np.ndarray) -> np.ndarray:
        """Which cases are not in the file with the findings that they have now."""
        return ~pd.Index(digests, dtype=str).isin(self._rows[DIGEST])

    def withheld(self, digests: np.ndarray) -> pd.DataFrame:
        """The `doubt` and `model_version` of the cases that got no grade, by their positions."""
        rows = self._rows.reindex(columns=[DIGEST, "grade", "doubt", "model_version"])
        rows = rows.astype(str).fillna("")  # pandas 3.0 fails on a `fill_value` that is text
        ungraded = rows[rows["grade"] == ""].drop_duplicates(DIGEST, keep="last").set_index(DIGEST)
        places = ungraded.index.get_indexer(pd.Index(digests, dtype=str))
        return ungraded.iloc[places[places >= 0]].set_axis(np.flatnonzero(places >= 0))

    def add(self, table: pd.DataFrame, *, by_id: bool) -> None:
        """Save these rows. Unless `by_id`, their ids are row numbers, and name no earlier case."""
        new = _as_text(table.to_csv(index=False).encode())
        width = ID_LETTERS if by_id else None
        again = self._rows[DIGEST].str[:width].isin(new[DIGEST].str[:width])
        if again.any():
            replaced = self._path.with_suffix(".replaced.csv")
            write_table(replaced, _joined(_read(replaced), self._rows[again]).drop_duplicates())
        self._rows = _joined(self._rows[~again], new)
        write_table(self._path, self._rows)


def case_digests(dataset: Dataset) -> np.ndarray:
    """A hash of each case's id and findings, in any order. A picture counts by its content."""
    cases = dataset.cases
    content = np.zeros(len(cases), dtype=np.uint64)
    for view in cases.views:
        salt = hashlib.sha256(view.encode()).hexdigest()[:15]
        table = dataset.contents(view)
        table = table.astype(dict.fromkeys(table.columns[table.dtypes == "O"], str))
        rows = hash_pandas_object(table, index=False, categorize=False).to_numpy()
        np.add.at(content, cases.case_index(view), hash_array(rows ^ np.uint64(int(salt, 16))))
    ids = hash_array(dataset.keys.to_numpy(object))
    # The letter keeps a spreadsheet from taking a digest for a number.
    return np.array([f"c{one:016x}{other:016x}" for one, other in zip(ids, content, strict=True)])


def _read(path: Path) -> pd.DataFrame:
    if not path.exists():
        return pd.DataFrame({DIGEST: []}, dtype=str)
    try:
        with opened(path, "r") as file:
            rows = _as_text(file.read()).rename(columns=restore).map(restore)
    except PermissionError:
        raise
    except DAMAGED:
        rows = pd.DataFrame()
    if DIGEST not in rows:
        raise MolError(
            f"{path} is not a file of grades as the predict flow writes them, so it is not "
            "overwritten. Move it, or choose another name.",
            code="output-exists",
        )
    return rows


def _joined(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([old, new], ignore_index=True)[list(dict.fromkeys([*new, *old]))].fillna("")


def _as_text(content: bytes) -> pd.DataFrame:
    """The header shows the separator. A file that ends in .tsv may be an old one, with commas."""
    separator = "\t" if b"\t" in io.BytesIO(content).readline() else ","
    return pd.read_csv(io.BytesIO(content), sep=separator, dtype=str, na_filter=False)
