"""Answers about pieces, in worksheets and from the page. All data is simulated."""

from pathlib import Path
from unicodedata import normalize

import pandas as pd
import pytest

from molcore_flows._runtime.tables import write_table
from molcore_schemas import DataError
from notes import (
    CRACK,
    NOTES,
    codes,
    graded_words,
    load,
    marked_words,
    piece_of,
    review,
    save,
    say,
    sheet_of_all_pieces,
)

DOOR = "The door shuts well enough."
START = NOTES[0].index(CRACK)
PLACE = {"start": START, "end": START + len(CRACK)}


def with_sheet(table, *arguments, extra="", **options):
    pd.DataFrame(table).to_csv("sheet.csv", index=False)
    save(*arguments, extra=f"worksheets: [sheet.csv]\n{extra}", **options)
    return load()


def filled(grades):
    save()
    sheet = sheet_of_all_pieces()
    return sheet.assign(grade=sheet["text"].map(grades))


def test_a_row_shows_its_sentence_between_its_neighbours():
    sheet = filled({})
    assert list(sheet) == [
        "id", "view", "file", "line", "column", "start", "end", "before", "text", "after",
        "reason", "grade", "key",
    ]  # fmt: skip
    shown = sheet.loc[1, ["before", "text", "after"]].tolist()
    assert shown == ["We came at nine and met the owner.", CRACK, DOOR]


def test_a_graded_piece_bounds_its_case_but_never_grades_it():
    save()
    ungraded = load()
    dataset = with_sheet(filled({CRACK: "unsafe", "All else looks fine.": "sound"}))
    assert graded_words(dataset) == {CRACK: "unsafe", "All else looks fine.": "sound"}
    assert dataset.at_least.codes.tolist() == [2, -1, -1]
    assert dataset.informative.tolist() == [True, True, False]
    assert dataset.y.isna().all()
    assert not dataset.scorable.any()
    assert len({ungraded.digest, dataset.digest, with_sheet(filled({CRACK: "worn"})).digest}) == 3


@pytest.mark.parametrize(
    "change",
    [
        lambda sheet: sheet[["key", "grade"]],
        lambda sheet: sheet[::-1].assign(key=sheet["key"].str.upper(), text="#NAME?"),
        lambda sheet: sheet.drop(columns="key"),
        lambda sheet: sheet[["id", "start", "end", "grade"]].rename(
            columns={"start": "Start", "end": "END "}
        ),
        lambda sheet: sheet[["id", "start", "end", "grade"]].astype({"start": float}),
        lambda sheet: sheet[["id", "start", "end", "grade"]].assign(text=NOTES[0]),
    ],
)
def test_a_sheet_is_read_as_pieces_whatever_is_left_of_it(change):
    dataset = with_sheet(change(filled({CRACK: "worn", DOOR: "sound"})))
    assert graded_words(dataset) == {CRACK: "worn", DOOR: "sound"}
    assert dataset.y.isna().all()


def test_a_workbook_is_read_too():
    save()
    sheet = sheet_of_all_pieces("sheet.xlsx")
    sheet.assign(grade=sheet["text"].map({CRACK: "worn"})).to_excel("sheet.xlsx", index=False)
    save(extra="worksheets: [sheet.xlsx]")
    assert graded_words(load()) == {CRACK: "worn"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sheet: sheet.assign(start=0), "a piece at another place"),
        (lambda sheet: sheet.assign(key=sheet["key"].str[:-9]), "key is damaged"),
        (lambda sheet: sheet.assign(key=sheet["key"].str[:16]), "key of a whole case"),
        (lambda sheet: sheet.assign(id="v1"), "no such case"),
        (lambda sheet: sheet.assign(at_least=sheet["grade"]), "takes an exact grade"),
        (lambda sheet: pd.concat([sheet, sheet.replace("worn", "sound")]), "line 13.*otherwise"),
    ],
)
def test_faulty_rows_are_reported(change, message):
    with pytest.raises(DataError, match=message):
        with_sheet(change(filled({CRACK: "worn"})))


def test_a_piece_above_its_case_is_a_conflict_until_the_record_is_corrected():
    sheet = filled({CRACK: "unsafe"})
    grades = ["worn", None, None]
    with pytest.raises(DataError, match=r"line 3.*graded above its finding or its case"):
        with_sheet(sheet, grades=grades)
    assert not with_sheet(sheet, grades=grades, extra="invalid_rows: skip").n_graded_pieces
    with pytest.raises(DataError, match=r"line 12.*conflicts"):
        with_sheet(pd.concat([sheet, pd.DataFrame([{"id": "v0", "grade": "worn"}])]))

    def corrected(recorded, grade):
        row = pd.DataFrame([{"id": "v0", "recorded": recorded, "grade": grade}])
        return graded_words(with_sheet(pd.concat([sheet, row]), grades=[recorded, None, None]))

    assert corrected("worn", "unsafe") == {CRACK: "unsafe"}
    assert corrected("unsafe", "worn") == corrected("sound", "worn") == {}


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (PLACE, {"column": "text"}, "cuts no column"),
        ({"left": 0, "top": 0, "right": 8, "bottom": 8}, {}, "cuts no column into such"),
        ({"start": START}, {}, "nothing at this place"),
        ({"column": "seen"}, {}, "nothing at this place"),
        ({"start": 5, "end": 900}, {}, "nothing at this place"),
        ({"start": 4, "end": 15}, {"extra": "invalid_rows: skip"}, "inside a word"),
        (PLACE, {"layout": "view's table", "ids": ["v0"] * 3}, "several of the case's findings"),
    ],
)
def test_a_users_table_of_places_is_never_taken_for_grades_of_cases(row, options, message):
    with pytest.raises(DataError, match=message):
        with_sheet([{"id": "v0", "grade": "worn"} | row], **options)


def test_a_users_table_can_name_the_finding_and_follow_its_text():
    row = {"id": "v0", "grade": "worn"} | PLACE
    several = {"layout": "view's table", "ids": ["v0"] * 3}
    assert graded_words(with_sheet([row | {"line": 2}], **several)) == {CRACK: "worn"}
    assert graded_words(with_sheet([row], layout="shared")) == {CRACK: "worn"}
    headed = [f"Report. {note}" for note in NOTES]
    assert graded_words(with_sheet([row | {"text": CRACK}], headed, **several)) == {CRACK: "worn"}
    assert "lost-pieces" in codes(with_sheet([row | {"text": "Other words."}]))


@pytest.mark.parametrize("name", [{"line": 3}, {"finding": 1}, {"line": 99}])
def test_a_place_never_passes_to_another_finding_than_the_row_names(name):
    row = {"id": "v0", "grade": "worn"} | PLACE | name
    with pytest.raises(DataError, match="nothing at this place"):
        with_sheet([row], [NOTES[0], "Fine."], layout="view's table", ids=["v0"] * 2)


@pytest.mark.parametrize(
    "word", ["الجدار", "הקיר", "दरार", "CRACK", "Crack", normalize("NFD", "Ärger")]
)
def test_a_place_inside_a_word_is_refused_in_any_script_that_has_spaces(word):
    row = {"id": "v0", "grade": "worn", "start": 1, "end": len(word)}
    with pytest.raises(DataError, match="inside a word"):
        with_sheet([row], [f"{word} {word}"])


def test_a_place_may_lie_between_any_letters_of_a_script_without_spaces():
    row = {"id": "v0", "grade": "worn", "start": 4, "end": 8}
    assert graded_words(with_sheet([row], ["横梁出现严重裂缝了"])) == {"严重裂缝": "worn"}


def test_a_sentence_with_neither_place_nor_key_does_not_grade_its_case():
    sheet = filled({DOOR: "sound"})[["id", "before", "text", "after", "grade"]]
    with pytest.raises(DataError, match=r"line 4.*a single piece"):
        with_sheet(sheet, extra="invalid_rows: skip")
    assert with_sheet([{"id": "v0", "text": NOTES[0], "grade": "worn"}]).y[0] == "worn"
    assert with_sheet([{"id": "v0", "text": CRACK, "grade": "worn"}], [CRACK]).y[0] == "worn"


@pytest.mark.parametrize("lost", ["", "#N/A"])
def test_a_row_that_has_lost_its_place_does_not_grade_its_case(lost):
    rows = [{"id": "v0"} | PLACE, {"id": "v1", "start": lost, "end": lost}]
    with pytest.raises(DataError, match=r"line 3.*nothing at this place"):
        with_sheet(pd.DataFrame(rows).assign(grade="worn"))


def test_dates_called_start_and_end_are_no_place():
    row = {"id": "v0", "grade": "worn", "start": "2020-01-02", "end": "03/01/2020"}
    assert with_sheet([row]).y[0] == "worn"


def statuses(data):
    return [status for _, status in data.answered().outcomes]


def test_graders_who_differ_on_a_piece_dispute_it_until_it_is_settled():
    save()
    data = review()
    crack = piece_of(data, CRACK)
    say(data, "sound", piece=crack)
    say(data, "unsafe", piece=crack)
    say(data, "sound", piece=piece_of(data, DOOR))
    assert statuses(data) == ["replaced", "used", "used"]
    say(data, "worn", "Bo", piece=crack)
    assert (data.answered().disputed, list(data.answered().disputed_pieces)) == ({0}, [crack])
    assert (graded_words(load()), codes(load())[-1]) == ({}, "disputed-answers")
    say(data, "worn", "Cy", piece=crack, queue="disputes")
    assert statuses(data) == ["replaced", "superseded", "used", "used", "used"]
    assert graded_words(load()) == {CRACK: "worn", DOOR: "sound"}


def test_graders_who_agree_on_the_case_lose_only_the_piece_on_which_they_differ():
    save()
    data = review()
    say(data, "worn", piece=piece_of(data, CRACK))
    say(data, "sound", "Bo", piece=piece_of(data, f"{CRACK} {DOOR}"))
    say(data, "sound", "Bo", piece=piece_of(data, "We left at ten."))
    say(data, "worn")
    assert statuses(data) == ["differs", "differs", "used", "used"]
    assert load().y[0] == "worn"


@pytest.mark.parametrize(("settled", "left"), [("unsafe", [CRACK, DOOR]), ("worn", [DOOR])])
def test_a_piece_above_its_case_is_disputed_and_a_settlement_keeps_what_fits(settled, left):
    save(grades=["sound", None, None])
    data = review()
    say(data, "unsafe", piece=piece_of(data, CRACK))
    say(data, "sound", piece=piece_of(data, DOOR))
    assert (data.answered().disputed, data.answered().disputed_pieces) == ({0}, {})
    say(data, settled, "Cy", queue="disputes", recorded="sound")
    assert (list(graded_words(load())), load().y[0]) == (left, settled)
    assert statuses(data)[0] == ("used" if CRACK in left else "superseded")


def test_a_piece_above_its_finding_is_disputed():
    save(layout="view's table", ids=["v0"] * 3)
    data = review()
    say(data, "sound", finding=0)
    say(data, "worn", "Bo", piece=piece_of(data, CRACK))
    assert statuses(data) == ["disputed"] * 2


@pytest.mark.parametrize(("settled", "marks"), [("unsafe", [CRACK]), ("worn", [])])
def test_a_mark_is_kept_by_a_settlement_with_its_own_grade(settled, marks):
    save()
    data = review()
    say(data, "unsafe", mark=piece_of(data, CRACK))
    say(data, "sound", "Bo")
    assert (marked_words(load()), data.answered().marks) == ([], {1: "disputed"})
    say(data, settled, "Cy", queue="disputes")
    assert marked_words(load()) == marks


def test_a_mark_on_a_piece_that_is_graded_milder_is_not_used():
    save()
    data = review()
    say(data, "unsafe", mark=piece_of(data, CRACK))
    say(data, "sound", "Bo", piece=piece_of(data, CRACK))
    assert (marked_words(load()), data.answered().marks) == ([], {1: "differs"})


@pytest.mark.parametrize("name", ["export.csv", "export.xlsx"])
def test_the_export_brings_marks_and_pieces_back_in(name):
    save(grades=["sound", None, None])
    data = review()
    say(data, "unsafe", mark=piece_of(data, CRACK))
    say(data, "worn", piece=piece_of(data, DOOR))
    say(data, "unsafe", "Cy", queue="disputes", recorded="sound")
    say(data, "", verdict="cannot tell", piece=piece_of(data, "We left at ten."))
    digest = load().digest
    write_table(Path(name), data.exported())
    Path("spec.answers.sqlite").unlink()
    options = {"grades": ["sound", None, None], "extra": f"worksheets: [{name}]"}
    save(**options)
    assert load().digest == digest
    save([f"Report. {note}" for note in NOTES], **options)
    assert (graded_words(load()), marked_words(load())) == ({DOOR: "worn"}, [CRACK])


def test_an_export_that_has_lost_its_keys_still_grades_pieces_and_not_their_cases():
    save()
    data = review()
    say(data, "sound", piece=piece_of(data, DOOR))
    say(data, "worn", case=1, mark=piece_of(data, "All else looks fine.", case=1))
    export = data.exported().drop(columns="key")
    Path("spec.answers.sqlite").unlink()
    dataset = with_sheet(export)
    assert (graded_words(dataset), dataset.ranks.tolist()) == ({DOOR: "sound"}, [-1, 1, -1])
