"""Where texts are cut, and how places refer to them. All of the texts are invented."""

import re
import textwrap
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from molcore._plain_text import Rewritten
from molcore._storage.migrations import restore_old
from molcore.pieces import Lines, Paragraphs, Sentences

HARD = Path(__file__).with_name("hard_sentences.txt").read_text("utf-8").splitlines()[1:]
NOTE = [
    "The crew walked the whole line with Dr. Hale and found no sign of cracks or leaks.",
    "Paint on the 2.5 m posts is fine.",
    "Neither the north abutment nor Pier Four shows scour, e.g. under the apron.",
    "We left at noon.",
]
AWKWARD = "aAé😀管。.!1 \n\r\u0301\u0323\x85\u2028\u1100\u1161\u212b"


def pieces(cutter, text):
    return [piece for _, piece in cutter.cut(text)]


@pytest.mark.parametrize("line", HARD, ids=range(len(HARD)))
def test_hard_notes_are_cut_into_their_sentences(line):
    def bare(text):
        return re.sub(r"<[^>]*>|&nbsp;", "", text).strip()

    note = line[3:].replace("\\n", "\n")
    found = pieces(Sentences(), note.replace("|", ""))
    assert list(map(bare, found)) == list(map(bare, note.split("|")))


@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n", "<br>", "<br />\r\n"])
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_a_note_has_the_same_sentences_at_any_width_and_in_any_letter_case(case, newline):
    for width in range(30, 120):
        text = newline.join(textwrap.wrap(case(" ".join(NOTE)), width))
        found = [piece.replace(newline, " ") for piece in pieces(Sentences(), text)]
        assert found == list(map(case, NOTE)), width


@pytest.mark.parametrize(
    ("cutter", "text", "expected"),
    [
        (Sentences(), "😀 Mr. Li came.  It leaks! ", ["😀 Mr. Li came.", "It leaks!"]),
        (Sentences(), "6.1. Terms\nYou agree.", ["6.1. Terms", "You agree."]),
        (Sentences(), "x" * 60 + " a\r\nwrapped line.", ["x" * 60 + " a\r\nwrapped line."]),
        (Sentences(), "a\ud800 <b>b</b>", ["a\ud800 <b>b</b>"]),
        (
            Sentences(),
            "\ufeffD\u00adr. Li.\u200b No ru\xad\nst.",
            ["D\xadr. Li.", "No ru\xad\nst."],
        ),
        (Sentences(), " \n <br> ", []),
        (Paragraphs(), "A.\r\nB.\r\n \r\nC.", ["A.\r\nB.", "C."]),
        (Paragraphs(), "A. B.\nC.\n\n", ["A. B.", "C."]),
        (Paragraphs(), "<p>A.<br>B.</p><p>C.</p>", ["A.<br>B.", "C."]),
        (Lines(), "a\r\n\nb\rc<br>d", ["a", "b", "c", "d"]),
    ],
)
def test_texts_are_cut_as_a_reader_would(cutter, text, expected):
    assert pieces(cutter, text) == expected


@pytest.mark.parametrize("cutter", [Sentences(), Paragraphs(), Lines()], ids=repr)
@given(text=st.text(AWKWARD, max_size=60), times=st.sampled_from([1, 60]))
def test_offsets_are_exact_and_nothing_but_space_is_lost(cutter, text, times):
    found = list(cutter.cut(text := text * times))
    assert all(text[start:end] == piece for (start, end), piece in found)
    assert "".join("".join(piece for _, piece in found).split()) == "".join(text.split())


@pytest.mark.parametrize("unit", ["word ", "ไทย"])
def test_a_text_with_no_full_stop_is_cut_into_stretches(unit):
    assert max(map(len, pieces(Sentences(), unit * 5_000))) <= 301


@given(st.text(AWKWARD) | st.text())
def test_the_composed_form_is_the_one_that_stored_answers_refer_to(text):
    released = unicodedata.normalize("NFC", "\n".join(text.strip().splitlines()))
    assert Rewritten(text).composed().text == released


@given(st.lists(st.sampled_from(["e\u0301", "a", "\r\n", " ", "\xad", "<br>", "&amp;"])))
def test_each_word_of_the_plain_form_is_found_in_the_source_and_back(parts):
    source = "".join(parts)
    plain = Rewritten(source).plain()
    for word in re.finditer(r"\S+", plain.text):
        start, end = plain.in_source(word.span())
        assert Rewritten(source[start:end]).plain().text == word[0]
        assert plain.in_text((start, end)) == word.span()


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("sentences", " IT IS WET. NO RUST.", ["IT IS WET. NO RUST."]),
        ("sentences", "Am 3. Mai.<br>so\r\nist es.", ["Am 3.", "Mai.<br>so", "ist es."]),
        ("paragraphs", "A" * 60 + " OF\nB.<p>C.", ["A" * 60 + " OF", "B.<p>C."]),
        ("lines", "a<br>b\r\n\u200b", ["a<br>b", "\u200b"]),
    ],
)
def test_a_cutter_of_format_3_cuts_as_it_did(kind, text, expected):
    assert pieces(restore_old(f"{kind}-cutter", {}), text) == expected


def test_a_text_column_of_format_3_reads_what_it_did():
    old = restore_old("text", {"familiar": [], "any_script": True})
    assert old.value_of(" ru\xadst<br>e\u0301\r\nx") == "ru\xadst<br>é\nx"
