"""Marks, pieces and holds in the page of `mol review`, in a real browser. The data is simulated."""

import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import notes
from graders import MARKUP, PHONE, Grader, in_force, in_this_process
from molcore_schemas import load_dataset, load_spec
from support import eventually

CRACKED = "The beam is cracked."
NOTE = f"😀 We came at nine. {MARKUP} We looked. {CRACKED} We left."
SENTENCES = "{type: text, pieces: sentences}"
PATCHES = "{type: image, pieces: patches}"


def walls(n, scale="[low, medium, high]", **columns):
    """Writes `n` ungraded walls, none held out, each with the columns' (cell, declaration)."""
    Image.new("L", (400, 104)).save("wall.png")
    cells = {name: cell for name, (cell, _) in columns.items()}
    pd.DataFrame({"wall": [f"w{i}" for i in range(n)], **cells}).to_csv("walls.csv", index=False)
    declared = ", ".join(f"{name}: {kind}" for name, (_, kind) in columns.items())
    Path("spec.yaml").write_text(
        f"name: walls\ndata: walls.csv\ncase: wall\nscale: {scale}\nholdout: 0.001\n"
        f"views: {{flaw: {{features: [{', '.join(columns)}]}}}}\ncolumns: {{{declared}}}"
    )


def guess_of_the_last_sentence(note):
    piece = {"column": "note", "start": note.index("We left"), "end": len(note), "chance": 0.04}
    reason = "its grade would settle many other cases (top 2%); it is unlike what is graded"
    return {"rank": 0, "probability": 0.9, "driver": ("flaw", 0), "reason": reason, "piece": piece}


def marked_words():
    cases = load_dataset(load_spec("spec.yaml")).cases
    marks = cases.deciding_pieces("flaw")
    return [NOTE[int(m["start"]) : int(m["end"])] for m in ([] if marks is None else marks) if m]


def mark(grader, words):
    grader.press("m")
    grader.page.locator("span.piece", has_text=words).click()


def test_the_guess_and_a_mark_are_in_the_enlarged_picture_and_the_mark_reaches_training(browser):
    walls(1, note=(NOTE, SENTENCES), photo=("wall.png", PATCHES))
    guess = guess_of_the_last_sentence(NOTE)
    with in_this_process() as (port, service):
        service.new.guess = lambda question: guess
        ann = Grader(browser, port, "Ann")
        page = ann.page
        ann.press("g")
        assert page.inner_text(".prose") == NOTE
        ann.reads("We left.", "span.guessed")
        ann.reads("a chance of 4% of being a flaw", "#guess")
        expect(page.locator("span.guessed")).to_have_css(
            "background-color", "rgba(255, 64, 0, 0.02)"
        )
        guess["piece"] = {"column": "photo", "chance": 0.5, "left": 0, "top": 0}
        guess["piece"] |= {"right": 50, "bottom": 13}
        ann.press("g", "g", "z", "m")
        expect(page.locator("#viewer rect.guessed")).to_be_visible()
        page.locator("#viewer svg").click()
        expect(page.locator("#viewer rect.marked")).to_be_visible()
        ann.press("2")
        ann.reads("medium, with a mark")
        assert ann.faults == []
        page.close()
    (spot,) = load_dataset(load_spec("spec.yaml")).cases.deciding_pieces("flaw")
    sides = [spot[side] for side in ("left", "top", "right", "bottom")]
    assert sides == pytest.approx([192, 44, 208, 60], abs=1)


@pytest.mark.parametrize("browser", ["firefox"], indirect=True)  # the others mark in Chromium
def test_a_mark_outlasts_a_reload_a_tab_and_an_undo_and_is_dropped_only_when_agreed(browser):
    walls(3, note=(NOTE, SENTENCES))
    with in_this_process() as (port, service):
        ann = Grader(browser, port, "Ann")
        first = ann.case
        mark(ann, CRACKED)
        ann.page.reload()
        ann.reads(CRACKED, ".marked")
        ann.click("Disagreements")
        ann.reads(f"Your mark on {first} is not saved yet")
        ann.click("Grade")
        ann.press("3")
        second = ann.case
        mark(ann, "We left.")
        ann.press("u")
        ann.reads(f"Your mark on {second} is not saved yet")
        assert (ann.case, ann.page.inner_text(".marked")) == (first, CRACKED)
        ann.press("2")
        assert (ann.case, ann.page.inner_text(".marked")) == (second, "We left.")

        ann.answers("c", "Save “cannot tell” without your mark?", "Escape")
        ann.reads("Your mark is still there")
        ann.answers("c", "without your mark?", "Enter")
        ann.reads(f"Saved: {second} → cannot tell.")
        mark(ann, "We looked.")
        ann.press("a", "2")
        ann.reads("at least medium, with a mark")
        ann.press("h")
        ann.reads(CRACKED, "#history-list")
        assert in_force(service.data) == ["medium", "cannot tell", "medium"]
        assert ann.faults == []
        ann.page.close()
    assert marked_words() == [CRACKED]


def test_a_mark_that_was_made_before_its_text_was_edited_is_not_saved_on_other_words(browser):
    walls(1, note=(NOTE, SENTENCES))
    with in_this_process() as (port, _):
        ann = Grader(browser, port, "Ann")
        mark(ann, CRACKED)
    walls(1, note=(f"A new heading.\n\n{NOTE}", SENTENCES))
    with in_this_process(port=port) as (_, service):
        ann.press("3")
        ann.reads("Not saved. 'note' has changed in this case.")
        ann.page.reload()
        ann.reads("Mark it again")
        assert (ann.page.locator(".marked").count(), in_force(service.data)) == (0, [])


def test_whoever_settles_sees_the_marks_and_the_one_that_was_right_is_kept(browser):
    walls(1, note=(NOTE, SENTENCES))
    with in_this_process(overlap=1) as (port, _):
        for name, words, key in [("Ann", CRACKED, "3"), ("Bob", "We left.", "2")]:
            grader = Grader(browser, port, name)
            grader.wait()
            assert grader.page.locator(".saved, .said").count() == 0
            mark(grader, words)
            grader.press(key)
            grader.reads("Saved")
        grader.click("Disagreements")
        expect(grader.page.locator("span.saved")).to_have_text([CRACKED, "We left."])
        grader.click(f"Marked: “{CRACKED}")
        grader.reads(CRACKED, ".pointed")
        grader.answers("3", "Settle it as high?", "Enter")
        grader.reads("1 settled", "#count")
    assert marked_words() == [CRACKED]


def test_a_text_that_the_findings_share_is_marked_with_the_grade_of_any_of_them(browser):
    notes.save([NOTE], "shared", extra="holdout: 0.001")
    with in_this_process() as (port, _):
        ann = Grader(browser, port, "Ann")
        mark(ann, CRACKED)
        ann.press("k", "3")
        ann.reads("visit 2 → unsafe, with a mark")
        ann.reads(CRACKED, "span.saved")
    assert [bool(each) for each in notes.load().cases.deciding_pieces("visit")] == [False, True]


def test_only_an_open_page_that_has_started_holds_a_case_and_the_counts_say_what_is_left(browser):
    walls(2, note=(NOTE, SENTENCES))
    with in_this_process(overlap=1) as (port, service):

        def holders():
            return [hold.grader for hold in service.data.log.holds() if hold.queue == "new"]

        lead = Grader(browser, port, "Lead", start=False)
        for tab in ("Disagreements", "Grade"):
            lead.click(tab)
        lead.reads("Welcome", "#card")
        ann = Grader(browser, port, "Anm")
        first = ann.case
        ann.press("?")
        ann.click("Change grader")
        ann.sign_in("Ann")
        assert holders() == []
        ann.press("Enter")
        assert ann.case == first
        ann.press("1", "c")
        ann.reads("Nothing ungraded is left", "#empty")
        ann.reads(re.compile("^1 case$"), "#count")
        ann.reads("0", "[data-queue=new]")

        lead.page.clock.install()
        lead.page.reload()
        lead.reads("The graders so far are Ann.", "#card")
        lead.reads("2", "[data-queue=new]")  # second opinions
        lead.click("Start grading")
        assert (lead.case, holders()) == (first, ["Lead"])
        service.data.log.release("Lead", "new")
        with lead.page.expect_response("**/keep"):
            lead.page.clock.fast_forward(20_000)
        assert holders() == ["Lead"]
        lead.page.goto(f"{lead.page.url}team.html")
        lead.reads("Ann", "#sections")
        assert eventually(lambda: not holders())


def test_a_small_phone_keeps_room_for_the_case_and_is_told_of_no_key(browser):
    note = "More of the same. " * 40 + NOTE
    walls(2, "[fair, potentially unfair, clearly unfair]", note=(note, SENTENCES))
    with in_this_process() as (port, service):
        service.new.guess = lambda question: guess_of_the_last_sentence(note)
        ann = Grader(browser, port, "Ann", **PHONE)
        ann.tap("Guess")
        expect(ann.page.locator("span.guessed")).to_be_in_viewport(ratio=1)
        assert ann.page.locator("main").bounding_box()["height"] > 250
        ann.tap("Mark")
        ann.page.get_by_text(CRACKED).tap()
        ann.tap("Note", "Menu")
        shown = ann.page.inner_text("body") + ann.page.get_attribute("#note", "placeholder")
        assert not re.search(r"\b(Enter|Esc|[B-Z])\b", shown)
        overflow = "[...document.querySelectorAll('body, header, main, footer')]"
        assert not ann.page.evaluate(overflow + ".some((e) => e.scrollWidth > e.clientWidth)")


def test_a_sentence_is_asked_between_its_neighbours_and_a_disagreement_is_settled_there(browser):
    sentences = [
        f"This is sentence {n} of a long note about a wall, 😀 and <b>its</b> flaws."
        for n in range(9)
    ]
    note = " ".join(sentences)
    walls(1, note=(note, SENTENCES))
    with in_this_process(overlap=1, query="piece") as (port, _):
        ann = Grader(browser, port, "Ann")
        ann.reads("this sentence alone is", "#prompt")
        at = sentences.index(asked := ann.page.inner_text(".asked"))
        assert ann.page.inner_text(".excerpt").strip("… ") == " ".join(
            sentences[max(at - 1, 0) : at + 2]
        )
        ann.press("w")
        assert (ann.page.inner_text(".prose"), ann.page.inner_text(".asked")) == (note, asked)
        ann.press("n", *"odd", "Enter", "3", "s", "c", "1", "u")
        ann.reads("Undone: w0, sentence → low")
        ann.reads("1 piece", "#count")
        ann.reads("7", "[data-queue=new]")
        ann.page.goto("about:blank")

        bob = Grader(browser, port, "Bob", **PHONE)
        bob.reads(asked, ".asked")
        bob.tap("low", "Disagreements")
        bob.reads(re.compile("Ann: high.*odd.*Bob: low"), ".said")
        bob.reads(asked, ".asked")
        bob.answers("2", "Settle it as medium?", "Enter")
        bob.reads("No disagreement", "#empty")
        assert ann.faults == bob.faults == []
    (piece,) = load_dataset(load_spec("spec.yaml")).cases.piece_grades().itertuples()
    assert (note[piece.start : piece.end], piece.grade) == (asked, "medium")


def test_a_patch_is_framed_in_its_picture_and_its_grade_is_stored_at_that_place(browser):
    walls(1, photo=("wall.png", PATCHES))
    with in_this_process(query="piece") as (port, _):
        ann = Grader(browser, port, "Ann")
        ann.reads("this patch alone is", "#prompt")
        ann.press("z")
        frame = ann.page.locator("#viewer rect.asked")
        box = [int(frame.get_attribute(name)) for name in ("x", "y", "width", "height")]
        ann.press("3")
        ann.reads("Saved: w0, patch → high")
        ann.reads("63", "[data-queue=new]")
        assert ann.faults == []
    (piece,) = load_dataset(load_spec("spec.yaml")).cases.piece_grades().itertuples()
    assert box == [piece.left, piece.top, 50, 13]
