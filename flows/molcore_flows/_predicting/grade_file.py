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


class Ledger:
    """A row per case. `digest` stands for the case's id and findings, as they were graded."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, pd.DataFrame({DIGEST: []}, dtype=str)
        if not path.exists():
            return
        try:
            self._rows = _as_text(path).rename(columns=restore).map(restore)
        except ValueError:
            self._rows = pd.DataFrame()
        if DIGEST not in self._rows:
            raise MolError(
                f"{path} is not a file of grades as the predict flow writes them, so it is not "
                "overwritten. Move it, or choose another name."
            )

    def lacks(self, digests: np.ndarray) -> np.ndarray:
        return ~pd.Index(digests, dtype=str).isin(self._rows[DIGEST])

    def add(self, table: pd.DataFrame) -> None:
        """A case that is graded again loses its old row. The file is replaced in one step."""
        new = _as_text(io.StringIO(table.to_csv(index=False)))
        old = self._rows[~self._rows[DIGEST].str[:_ID].isin(new[DIGEST].str[:_ID])]
        columns = list(dict.fromkeys([*new, *old]))
        self._rows = pd.concat([old, new], ignore_index=True)[columns]
        write_table(self._path, self._rows)


def case_digests(dataset: Dataset) -> np.ndarray:
    """The order of a case's findings does not change its digest."""
    cases, content = dataset.cases, np.zeros(len(dataset.cases), dtype=np.uint64)
    for view in cases.views:
        table, salt = cases.findings(view), hashlib.sha256(view.encode()).hexdigest()[:15]
        table = table[sorted(table)].astype(dict.fromkeys(table.columns[table.dtypes == "O"], str))
        rows = hash_pandas_object(table, index=False, categorize=False).to_numpy()
        np.add.at(content, cases.case_index(view), hash_array(rows ^ np.uint64(int(salt, 16))))
    ids = hash_array(dataset.keys.to_numpy(object))
    # The letter keeps a spreadsheet from taking a digest for a number.
    return np.array([f"c{one:016x}{other:016x}" for one, other in zip(ids, content, strict=True)])


def _as_text(source: Path | io.StringIO) -> pd.DataFrame:
    return pd.read_csv(source, dtype=str, na_filter=False)
