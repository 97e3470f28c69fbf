"""Where the answers of the grading page are kept, and whose they are. All data is simulated."""

import shutil
from pathlib import Path

import pytest

from molcore import MolError
from molcore_schemas import load_dataset, load_spec
from molcore_schemas._worksheets.log import AnswerLog
from support import ROOT, SPEC, project, wide_table

STORED = ROOT / "tests" / "format-2" / "review"
GRADES = {"0000": "high", "0001": "high", "0002": "medium", "0004": "low"}


def grades(spec="spec.yaml"):
    dataset = load_dataset(load_spec(spec))
    known = dataset.y.notna()
    return dict(zip(dataset.keys[known], dataset.y[known], strict=True))


@pytest.fixture
def old_home():
    """A project as version 0.1 left it, with answers of every kind in its home folder."""
    shutil.copy(STORED / "cases.csv", ".")
    Path("spec.yaml").write_text(SPEC)
    Path(".mol/answers").mkdir(parents=True)
    return Path(shutil.copy(STORED / "wide.sqlite", ".mol/answers"))


@pytest.fixture
def answered(old_home):
    grades()
    shutil.rmtree(".mol")


def test_answers_of_the_last_release_move_whole_and_only_once(old_home, monkeypatch):
    monkeypatch.setenv("MOL_HOME", "elsewhere")
    for _ in range(2):  # as after a kill before the old file was put aside
        shutil.copy(STORED / "wide.sqlite", old_home)
        assert grades() == GRADES
        moved = AnswerLog(Path("spec.answers.sqlite")).every()
        assert moved == AnswerLog(STORED / "wide.sqlite").every()
    assert [path.name for path in old_home.parent.iterdir()] == ["wide.moved"]


@pytest.mark.usefixtures("old_home")
def test_old_answers_wait_until_it_is_clear_which_of_two_namesakes_they_belong_to():
    Path("south.yaml").write_text(SPEC.replace("cases.csv", "south.csv"))
    wide_table(8, seed=1).assign(grade=None).to_csv("south.csv", index=False)
    with pytest.raises(MolError, match="may belong to this spec or to"):
        grades("south.yaml")
    Path("spec.yaml").write_text(SPEC + "answers: north.answers.sqlite")
    assert (grades(), grades("south.yaml")) == (GRADES, {})


@pytest.mark.usefixtures("answered")
def test_answers_are_found_from_any_folder_and_under_any_name(monkeypatch):
    Path("spec.yaml").write_text(SPEC.replace("wide", "renamed"))
    Path("other").mkdir()
    Path("other/link.yaml").symlink_to("../spec.yaml")
    monkeypatch.chdir("other")
    assert grades("../spec.yaml") == GRADES
    assert load_dataset(load_spec("link.yaml", "..")).y.notna().sum() == len(GRADES)


@pytest.mark.usefixtures("answered")
def test_a_copied_spec_is_told_of_the_answers_and_a_renamed_one_cannot_lose_them():
    shutil.copy("spec.yaml", "copy.yaml")
    assert [w.code for w in load_dataset(load_spec("copy.yaml")).warnings] == ["unread-answers"]
    Path("spec.yaml").unlink()
    with pytest.raises(MolError, match=r"set answers: spec\.answers\.sqlite"):
        grades("copy.yaml")
    Path("copy.yaml").write_text(SPEC + "answers: spec.answers.sqlite")
    assert grades("copy.yaml") == GRADES


@pytest.mark.usefixtures("answered")
def test_other_records_with_the_same_ids_do_not_get_the_answers():
    project(wide_table(8, seed=1).assign(grade=None))
    with pytest.raises(MolError, match="given about other records") as refusal:
        grades()
    assert refusal.value.code == "other-records"
    project(wide_table(8).rename(columns={"a1": "x"}).assign(grade=None))
    Path("spec.yaml").write_text(SPEC.partition("views")[0] + "views: {v: {features: [x]}}")
    with pytest.raises(MolError, match="given about other records"):
        grades()
    project(wide_table(8, seed=1).assign(grade=None), "answers: south.answers.sqlite")
    assert grades() == {}


@pytest.mark.usefixtures("answered")
@pytest.mark.parametrize(
    "change",
    [
        lambda table: table[::-1],
        lambda table: table.assign(a1=table["a1"] * 10),
        lambda table: table.assign(kind=table["kind"].str.upper()),
        lambda table: table.assign(b1=table["b1"].mask(table["id"] == "0000", 5)),
    ],
)
def test_mended_records_keep_their_answers(change):
    project(change(wide_table(8).assign(grade=None)))
    assert {case: grades()[case] for case in ("0000", "0004")} == {"0000": "high", "0004": "low"}
