import os
import sys
from pathlib import Path

import pandas as pd
import pytest

from molcore import MolError
from molcore_flows._runtime.files import atomically
from molcore_flows._runtime.tables import write_table
from support import mol, project, shell, wide_table

IMPORTED = (
    "import atexit, sys\nheavy = {'prefect', 'mlflow', 'sklearn'}\n"
    "atexit.register(lambda: print('imported', heavy & set(sys.modules)))\n"
    "from molcore_flows._cli import main\nmain()"
)


@pytest.mark.parametrize("command", [["--help"], ["train", "--help"], ["validate", "spec.yaml"]])
def test_light_commands_import_no_server(command):
    project(wide_table(20))
    assert "imported set()" in shell("-c", IMPORTED, *command, program=sys.executable).stdout
    assert not Path(".mol").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["validate", "nowhere.yaml"], "Cannot read the spec"),
        (["validate"], "SPEC"),
        (["trian"], "train"),
        (["predict", "spec.yaml", "-o", "out.csv"], "Run `mol train` first"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(command, words):
    project(wide_table(20))
    done = shell(*command, expect=2)
    assert words in done.stderr
    assert not done.stdout


def test_validate_counts_and_saves_what_it_skips():
    spec = project(wide_table(20), "invalid_rows: skip")
    Path("cases.csv").write_text(Path("cases.csv").read_text() + "a,b\n")
    result = mol("validate", spec)
    assert (result["cases"], result["skipped"], sum(result["grades"].values())) == (20, 1, 20)
    assert [(e["view"], e["cases"]) for e in result["files"]] == [
        (None, 20),
        *result["views"].items(),
    ]
    assert [entry["type"] for entry in result["columns"]] == ["number"] * 3 + ["category"]
    assert pd.read_csv(result["warnings"][0].split()[-1])["line"].tolist() == [22]


@pytest.mark.parametrize("name", ["cases.csv", "spec.yaml", "./link.csv"])
def test_an_input_is_never_overwritten(name):
    spec = project(wide_table(20))
    os.link("cases.csv", "link.csv")
    with pytest.raises(MolError, match="is one of the inputs"):
        mol("predict", spec, "-o", name)


def test_a_failed_write_leaves_the_old_file():
    Path("out.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), atomically(Path("out.csv")) as temporary:
        temporary.write_text(f"{temporary.write_text('half') / 0}")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "old")]


def test_text_in_a_csv_cannot_become_a_formula():
    table = pd.DataFrame({"=h": pd.Categorical(["=A1", "-2"]), "n": [-1, 2], "t": ["@x", None]})
    write_table(Path("out.csv"), table)
    assert Path("out.csv").read_text().splitlines() == ["'=h,n,t", "'=A1,-1,'@x", "-2,2,"]
