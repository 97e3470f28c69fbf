"""The file of grades that the predict flow keeps.

It is also the record of what has been graded, so no other state can disagree with it.
"""

from __future__ import annotations

import hashlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.util import hash_array, hash_pandas_object

from molcore import MolError
from molcore_flows._runtime.tables import write_table
from molcore_schemas import Dataset
from molcore_schemas.internal import restore

DIGEST = "digest"
_ID = 17  # this much of a digest depends on the case's id alone


class GradeFile:
    """A row per case. `digest` stands for the case's id and findings, as they were graded.

    The row of a case that is graded again moves to NAME.replaced.csv, so no grade is ever lost.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in (".xlsx", ".parquet"):
            raise MolError(f"The predict flow keeps a CSV file, so it cannot write {path}.")
        self._path, self._rows = path, _read(path)

    def lacks(self, digests: np.ndarray, version: int | None) -> np.ndarray:
        """Which cases are not in the file. One that another version left ungraded is not."""
        rows = self._rows.reindex(columns=[DIGEST, "grade", "model_version"], fill_value="")
        settled = (rows["grade"] != "") | (rows["model_version"] == str(version))
        return ~pd.Index(digests, dtype=str).isin(rows[DIGEST][settled])

    def add(self, table: pd.DataFrame, *, by_id: bool) -> None:
        """Unless `by_id`, ids are numbers of rows in some file, and name no earlier case."""
        new = _as_text(io.StringIO(table.to_csv(index=False)))
        width = _ID if by_id else None
        again = self._rows[DIGEST].str[:width].isin(new[DIGEST].str[:width])
        if again.any():
            replaced = self._path.with_suffix(".replaced.csv")
            write_table(replaced, _joined(_read(replaced), self._rows[again]).drop_duplicates())
        self._rows = _joined(self._rows[~again], new)
        write_table(self._path, self._rows)


def case_digests(dataset: Dataset) -> np.ndarray:
    """A picture counts by its content. The order of a case's findings does not count."""
    cases, content = dataset.cases, np.zeros(len(dataset.cases), dtype=np.uint64)
    for view in cases.views:
        table, salt = dataset.contents(view), hashlib.sha256(view.encode()).hexdigest()[:15]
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
        rows = _as_text(path).rename(columns=restore).map(restore)
    except ValueError:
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


def _as_text(source: Path | io.StringIO) -> pd.DataFrame:
    return pd.read_csv(source, dtype=str, na_filter=False)
