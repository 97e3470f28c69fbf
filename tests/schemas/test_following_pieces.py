"""Marks and answers about pieces follow their content, or are set aside. All data is simulated."""

import json
import sqlite3
import textwrap
import unicodedata
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from molcore import MolError
from molcore_schemas._worksheets.anchors import content_of
from notes import (
    CRACK,
    LAYOUTS,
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

PATCHES = "{type: image, pieces: patches}"
SAME_WORDS = {
    "a heading": lambda text: f"Report of a visit\n\n{text}",
    "a heading on the line above": lambda text: f"visit report\n{text}",
    "a number before": lambda text: text.replace(CRACK, f"Section 1. {CRACK}"),
    "text after": lambda text: f"{text} We will come again.",
    "other neighbours": lambda text: f"It rained. {CRACK} It snowed." if CRACK in text else text,
    "a twin before": lambda text: f"{CRACK} So they say. {text}",
    "CRLF and spaces": lambda text: " \r\n" + text.replace(". ", ".\r\n") + "\t",
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "other spaces and forms": lambda text: text.replace(" ", "\u00a0").replace("k", "\uff4b"),
    "rewrapped": lambda text: textwrap.fill(text, 23),
    "entities": lambda text: text.replace("'", "&#39;"),
}
OTHER_WORDS = {
    "edited": lambda text: text.replace("is cracked", "is not cracked"),
    "deleted": lambda text: text.replace(CRACK, ""),
    "denied": lambda text: text.replace(CRACK, f"It is untrue that {CRACK}"),
    "twice among others": lambda text: text.replace(CRACK, f"Hm. {CRACK} Ah. {CRACK} Oh."),
    "emptied": lambda text: "" if CRACK in text else text,
}


def answer_everywhere(layout):
    """A mark and a piece's grade in the page, and that grade in a sheet."""
    save(layout=layout)
    sheet = sheet_of_all_pieces().drop_duplicates("text")
    sheet.assign(grade=np.where(sheet["text"] == CRACK, "worn", "")).to_csv(
        "sheet.csv", index=False
    )
    data = review()
    say(data, "worn", mark=piece_of(data, CRACK))
    say(data, "worn", "Bo", piece=piece_of(data, CRACK))
    for case in (1, 2):
        say(data, "sound", case=case)


def plain(text):
    return "".join(unicodedata.normalize("NFKC", text.replace("&#39;", "'")).split())


@pytest.mark.parametrize("layout", ["own table", "view's table", "shared"])
def test_they_follow_their_words_through_edits_of_every_text(layout):
    answer_everywhere(layout)
    for name, edit in SAME_WORDS.items():
        notes = list(map(edit, NOTES))[::-1]
        save(notes, layout, ids=["v2", "v1", "v0"], extra="worksheets: [sheet.csv]")
        dataset = load()
        assert {plain(words) for words in graded_words(dataset)} == {plain(CRACK)}, name
        assert list(map(plain, marked_words(dataset))) == [plain(CRACK)], name
        assert dataset.n_graded_pieces == 1, name
        assert "lost-pieces" not in codes(dataset), name
        if name == "a twin before":
            assert dataset.cases.piece_grades()["start"].tolist() == [notes[2].rindex(CRACK)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_they_are_set_aside_and_counted_once_their_words_have_changed(layout):
    answer_everywhere(layout)
    for name, edit in OTHER_WORDS.items():
        save([edit(NOTES[0]) or "-", *NOTES[1:]], layout, extra="worksheets: [sheet.csv]")
        dataset = load()
        assert (graded_words(dataset), marked_words(dataset)) == ({}, []), name
        (warning,) = [each for each in dataset.warnings if each.code == "lost-pieces"]
        assert "2 answers about pieces and 1 mark" in warning.shareable
        assert "sheet.csv, line 3" in warning
    exported = review().exported()
    assert (exported["mark"][0], exported["status"][1]) == ("set aside", "set aside")
    assert json.loads(exported["piece"][1])["text"] == CRACK
    save(layout=layout)
    assert marked_words(load()) == [CRACK]


def test_without_ids_they_never_follow_a_row_number_to_another_case():
    answer_everywhere("no case")
    save(layout="no case", extra="worksheets: [sheet.csv]")
    assert graded_words(load()) == {CRACK: "worn"}
    save([f"{NOTES[1]} {CRACK}", NOTES[1], NOTES[2], NOTES[0]], "no case")
    assert (graded_words(load()), marked_words(load())) == ({}, [])


def test_of_twins_the_one_that_was_meant_is_followed_and_never_the_other():
    note = f"First the east wall. {CRACK} Then the west wall, which is older. {CRACK} That is all."
    save([note])
    data = review()
    say(data, "worn", piece=piece_of(data, CRACK, nth=1))
    for edited in (note, f"Report. {note}", note.replace(CRACK, "", 1)):
        save([edited])
        assert load().cases.piece_grades()["start"].tolist() == [edited.rindex(CRACK)]
    save(["".join(note.rsplit(CRACK, 1))])
    assert not load().n_graded_pieces


def test_an_answer_follows_its_finding_among_others_although_that_has_a_new_key():
    notes = [NOTES[1] + f" {CRACK}", NOTES[0], NOTES[2]]
    save(notes, "view's table", ids=["v0"] * 3)
    data = review()
    say(data, "worn", piece=piece_of(data, CRACK, at=1))
    say(data, "unsafe", finding=2, mark=piece_of(data, "Its pump runs twice an hour.", at=2))
    save([f"Report. {note}" for note in notes[1:] + notes[:1]], "view's table", ids=["v0"] * 3)
    dataset = load()
    assert dataset.cases.piece_grades()["finding"].tolist() == [0]
    assert dataset.cases.finding_grades("visit").dropna().to_dict() == {1: "unsafe"}
    save([notes[0], notes[2]], "view's table", ids=["v0"] * 2)
    assert not load().n_graded_pieces


def test_a_shared_text_is_followed_when_its_findings_change_but_leads_to_none_of_them():
    save(layout="shared")
    data = review()
    say(data, "worn", piece=piece_of(data, CRACK, at=1))
    say(data, "unsafe", finding=1, mark=piece_of(data, "We left at ten.", at=1))
    rooms = pd.read_csv("rooms.csv")
    for left in (rooms.replace("loft", "attic"), rooms[rooms["room"] != "loft"]):
        left.to_csv("rooms.csv", index=False)
        dataset = load()
        assert graded_words(dataset) == {CRACK: "worn"}
        assert dataset.finding_ranks["visit"].max() == -1
        assert codes(dataset).count("stray-answers") == 1


def test_they_outlast_another_cutter_but_not_the_end_of_cutting():
    answer_everywhere("own table")
    save([f"Report\n\n{note}" for note in NOTES], column="{type: text, pieces: paragraphs}")
    assert (graded_words(load()), marked_words(load())) == ({CRACK: "worn"}, [CRACK])
    save(column="text", extra="worksheets: [sheet.csv]")
    assert "lost-pieces" in codes(load())


def test_other_texts_of_the_same_template_are_still_other_records():
    def report(n):
        words = np.random.default_rng(n).choice(" ".join(NOTES).split(), 8)
        return f"{NOTES[1]} {NOTES[2]} Remarks: {' '.join(words)}."

    save([report(n) for n in range(12)])
    data = review()
    for case in range(12):
        say(data, "worn", case=case)
    save([f"Report. {report(n)}".replace("twice", "once") for n in range(12)])
    assert load().y.notna().all()
    save([report(n) for n in range(12, 24)])
    with pytest.raises(MolError, match="other records"):
        load()


@given(
    st.lists(st.sampled_from(["Aa b. ", "Cé d.\n", "E&amp;f. ", "管道。"]), min_size=1, max_size=8),
    st.data(),
)
def test_a_place_in_an_unchanged_text_is_found_as_it_was(sentences, data):
    nth = data.draw(st.integers(0, len(sentences) - 1))
    start = len("".join(sentences[:nth]))
    place = (start, start + len(sentences[nth].strip()))
    text = content_of("".join(sentences), "text")
    assert [match.place for match in text.find(place, text.anchor(place, []))] == [place]


def test_keys_stay_as_they_were_stored():
    save()
    data = review()
    assert data.matcher.pieces.key(piece_of(data, CRACK)) == (
        "k-d65ddf02abb966-2867fd63-p7b5989x23.4cx22.de3.80348dd3ea.f185.9fe5.0.1.0.dfcc14e0x4dba"
    )


def as_format_2(start, end):
    """Rewrite the answers' file as the last release left it: with bare places, and no sketch."""
    with closing(sqlite3.connect("spec.answers.sqlite")) as db, db:
        db.execute(
            "UPDATE answers SET piece = json_object('start', ?, 'end', ?, 'column', 'seen', "
            "'finding', piece ->> 'finding') WHERE length(piece)",
            (start, end),
        )
        for key, columns in db.execute("SELECT * FROM fingerprints").fetchall():
            hashes = {k: v for k, v in json.loads(columns).items() if "sketch" not in k}
            db.execute("REPLACE INTO fingerprints VALUES (?, ?)", (key, json.dumps(hashes)))
        db.execute("PRAGMA user_version = 2")


def mark_as_the_last_release_did(layout):
    save(layout=layout)
    data = review()
    say(data, "worn", mark=piece_of(data, CRACK))
    say(data, "worn", "Bo")
    for case in (1, 2):
        say(data, "sound", case=case)
    as_format_2(*piece_of(data, CRACK).place)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bare_mark_of_the_last_release_is_used_only_on_its_own_words(layout):
    mark_as_the_last_release_did(layout)
    save([NOTES[0].replace("nine", "half past nine"), *NOTES[1:]], layout)
    assert (marked_words(load()), codes(load()).count("lost-pieces")) == ([], 1)
    say(review(), "worn", "Cy")  # the case's fingerprint is now that of the new text
    assert marked_words(load()) == []

    save([f"\r\n{note}" for note in NOTES], layout)
    say(review(), "worn", "Cy")
    assert marked_words(load()) == [CRACK]


@pytest.mark.parametrize("layout", ["own table", "view's table", "shared"])
def test_a_bare_mark_follows_a_text_that_was_added_to_and_from_then_on_any_edit(layout):
    mark_as_the_last_release_did(layout)
    save([f"Report\n\n{note} That is all." for note in NOTES], layout)
    assert marked_words(load()) == [CRACK]
    save([note.replace("nine", "half past nine") + " Bye." for note in NOTES], layout)
    assert marked_words(load()) == [CRACK]


def test_a_bare_mark_is_used_from_a_file_that_may_only_be_read(monkeypatch):
    save()
    data = review()
    say(data, "worn", mark=piece_of(data, CRACK))
    as_format_2(*piece_of(data, CRACK).place)
    before = Path("spec.answers.sqlite").read_bytes()
    monkeypatch.setattr("os.access", lambda *_: False)  # the tests may be run by root
    assert marked_words(load()) == [CRACK]
    assert Path("spec.answers.sqlite").read_bytes() == before


def tile(seed, flaw=(40, 16)):
    coarse = np.random.default_rng(seed).integers(60, 160, (12, 16), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((128, 96), Image.Resampling.BICUBIC)
    picture.paste(255, (*flaw, flaw[0] + 8, flaw[1] + 6))
    return picture


@pytest.mark.parametrize("layout", ["own table", "view's table"])
def test_a_patch_follows_a_picture_that_is_resized_or_saved_again_but_not_replaced(layout):
    for n in range(3):
        tile(n).save(f"{n}.png")
    save(["0.png", "1.png", "2.png"], layout, PATCHES)
    sheet = sheet_of_all_pieces()
    assert Path(sheet["picture"][0]).samefile("0.png")
    data = review()
    box = (32, 12, 48, 24)
    say(data, "worn", mark=piece_of(data, box))
    say(data, "worn", "Bo", piece=piece_of(data, box))
    say(data, "sound", case=1)
    say(data, "sound", case=2)

    def boxes(first, size=(128, 96)):
        for n, picture in enumerate([first, tile(1), tile(2)]):
            picture.resize(size).save(f"{n}.jpg", quality=80)
        save(["0.jpg", "1.jpg", "2.jpg"], layout, PATCHES)
        cases = load().cases
        marks = cases.deciding_pieces("visit")
        marked = [] if marks is None else [list(marks[0].values())[1:]]
        return cases.piece_grades()[["left", "top", "right", "bottom"]].to_numpy().tolist() + marked

    assert boxes(tile(0)) == [list(box)] * 2
    assert boxes(tile(0), (256, 192)) == [[64, 24, 96, 48]] * 2
    assert boxes(tile(0), (64, 48)) == [[16, 6, 24, 12]] * 2
    for other in (tile(7), tile(0, flaw=(90, 60)), tile(0).transpose(Image.Transpose.ROTATE_180)):
        assert boxes(other) == []
        assert "lost-pieces" in codes(load())
