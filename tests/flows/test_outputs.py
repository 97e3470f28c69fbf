"""The files that users name as outputs."""

import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows._runtime import files
from molcore_flows._runtime.output import Output, publish

GRADES = Output("grades", pd.DataFrame({"id": ["007", "=A1"], "grade": ["low", "high"]}))
OUT = Path("out.csv")


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "csv.gz"])
def test_our_own_output_is_replaced_and_keeps_its_permissions(ending):
    publish({(path := Path(f"out.{ending}")): GRADES})
    path.chmod(0o640)
    publish({path: GRADES._replace(content=GRADES.content[:1])})
    read = {"xlsx": pd.read_excel, "parquet": pd.read_parquet}.get(ending, pd.read_csv)
    assert (len(read(path)), path.stat().st_mode & 0o777) == (1, 0o640)


def test_a_strangers_file_a_filled_one_and_one_of_another_purpose_stay():
    Path("mine.csv").write_text("id,depth\n1,2\n")
    publish({OUT: GRADES, Path("sheet.csv"): GRADES._replace(purpose="a worksheet")})
    OUT.write_text(OUT.read_text().replace("low", "medium"))
    reasons = {"mine.csv": "not a file of", "out.csv": "been changed", "sheet.csv": "a worksheet"}
    for name, why in reasons.items():
        before = Path(name).read_bytes()
        with pytest.raises(MolError, match=why) as refusal:
            publish({Path(name): GRADES})
        assert (refusal.value.code, Path(name).read_bytes()) == ("output-exists", before)


def test_grades_from_before_the_home_folder_are_known_by_their_header():
    OUT.write_text("id,grade,p_low\n1,low,1\n")
    publish({OUT: GRADES})
    assert "007" in OUT.read_text()


def test_several_outputs_are_written_together_or_not_at_all():
    Path("mine.csv").write_text("id,depth\n")
    with pytest.raises(MolError):
        publish({OUT: GRADES, Path("mine.csv"): GRADES})
    assert sorted(map(str, Path().iterdir())) == [".mol", "mine.csv"]


def test_the_draft_of_a_killed_process_goes_with_the_next_write():
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    left, live = (Path(f".mol-{files._HOST}-{n}-0123abcd.csv") for n in (ended.pid, os.getpid()))
    for draft in (left, live):
        draft.write_text("half")
    publish({OUT: GRADES})
    assert (left.exists(), live.exists()) == (False, True)


def test_an_output_is_replaced_where_files_have_no_owner_and_lie_on_another_drive(monkeypatch):
    """Windows is simulated by taking these two calls away."""

    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as windows:
        windows.delattr(os, "chown")
        windows.setattr(os.path, "relpath", across_drives)
        publish({OUT: GRADES})
        publish({OUT: GRADES._replace(content=GRADES.content[:1])})
    assert len(pd.read_csv(OUT)) == 1


def test_text_in_a_workbook_stays_text():
    texts = ["=A1", "{=A1}", "007", "https://example.org"]
    publish({Path("out.xlsx"): Output("grades", pd.DataFrame({"id": texts}))})
    cells = openpyxl.load_workbook("out.xlsx").active["A"][1:]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [(t, "s", None) for t in texts]
