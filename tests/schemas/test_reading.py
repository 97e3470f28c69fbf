"""A file as users save it gives the clean file's digest, or a message that names the cause."""

import re
from contextlib import chdir, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from molcore import MolError
from molcore.columns import Cells
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas._checking import ids
from molcore_schemas._reading import delimited
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import read_table
from support import SPEC

CLEAN = """\
id,a1,a2,b1,kind,grade
007,1.5,2,0.25,round,low
8,-3.25,1234.5,,,high
9,,,7,flat,medium
10,0.5,4,1.125,round,
"""


def load(content, extra="", name="cases.csv"):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    Path("spec.yaml").write_text(SPEC.replace("cases.csv", name) + extra)
    return load_dataset(load_spec("spec.yaml"))


@pytest.fixture(scope="module")
def clean_digest(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("clean")):
        return load(CLEAN).digest


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "title rows": 'Export of 5" pipes, by grade\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n8", "\n\n,,,,,\n  \n8") + "\n\n",
    "header spelling": CLEAN.replace("id,a1,a2", " ID ,A 1,a_2"),
    "grade spelling": CLEAN.replace("low", " LOW ").replace("high", "High"),
    "column order": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "row order": "".join(CLEAN.splitlines(keepends=True)[i] for i in (0, 4, 2, 1, 3)),
    "missing": CLEAN.replace(",,,high", ",NA,null,high").replace("9,,,", "9,#N/A,-,"),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces and quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "rows end in a separator": each_line(
        lambda line: line if line.startswith("id") else line + ","
    ),
    "a cell of two lines": each_line(lambda line: line + ',"two\nlines"'),
    "exponents": CLEAN.replace("1234.5", "1.2345E+03"),
}


@pytest.mark.parametrize("name", SAME)
def test_resavings_give_the_same_digest(name, clean_digest):
    assert load(SAME[name]).digest == clean_digest


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_typed_formats_give_the_same_digest(ending):
    expected, table = load(CLEAN).digest, pd.read_csv("cases.csv", dtype={"id": str})
    if ending == "xlsx":
        table.to_excel("cases.xlsx", index=False, startrow=2, startcol=1)
    else:
        table.set_index("id").astype({"kind": "category"}).to_parquet("cases.parquet")
    assert load(None, name=f"cases.{ending}").digest == expected


@pytest.mark.parametrize(
    "change", [("1.5", "1.6"), ("007", "7"), ("low", "high"), ("flat", "round")]
)
def test_another_value_gives_another_digest(change, clean_digest):
    assert load(CLEAN.replace(*change)).digest != clean_digest


def test_the_values_are_right():
    dataset = load(SAME["semicolons and decimal commas"])
    assert dataset.cases.ids.tolist() == ["007", "8", "9", "10"]
    assert dataset.cases.findings("a").to_numpy().tolist() == [[1.5, 2], [-3.25, 1234.5], [0.5, 4]]
    assert dataset.y.codes.tolist() == [0, 2, 1, -1]


def test_accents_in_ids_match_however_they_are_stored():
    composed, apart = (load(CLEAN.replace("007", name)).digest for name in ("\u00e9", "e\u0301"))
    assert composed == apart


def test_none_is_a_category_unless_numbers_are_left_out_so_too():
    text = CLEAN.replace("flat", "None")
    assert "None" in load(text).cases.findings("b")["kind"].tolist()
    for other in (load(text, "missing: [None]"), load(text.replace("9,,,", "9,None,None,"))):
        assert other.cases.findings("b")["kind"].isna().sum() == 1


WHOLE = re.sub(r"\.\d+", "", CLEAN)
REFUSED = {
    "encoding": (CLEAN.replace("flat", "plané").encode("cp1252"), 4, None, "read.encoding"),
    "utf-16": (CLEAN.encode("utf-16"), 1, None, "read.encoding"),
    "thousands": (CLEAN.replace("1234.5", '"1,234.5"'), 3, "a2", "read.thousands"),
    "comma either way": (WHOLE.replace("1234", '"1,234"'), 3, "a2", "read.decimal"),
    "point either way": (WHOLE.replace(",", ";").replace("1234", "1.234"), 3, "a2", "read.decimal"),
    "units": (CLEAN.replace("007", ",mm,mm,kg,,\n007"), 2, "a1", "read.skip_lines"),
    "one unit": (CLEAN.replace("007", ",mm,-,-,,\n007"), 2, "a1", "read.skip_lines"),
    "totals": (CLEAN + "Total,-1.25,1240.5,8.375,,\n", 6, "id", "read.skip_lines"),
    "stray word": (CLEAN.replace("-3.25", "broken"), 3, "a1", "`missing`"),
    "underscore": (CLEAN.replace("-3.25", "1_0"), 3, "a1", "`missing`"),
    "infinity": (CLEAN.replace("-3.25", "inf"), 3, "a1", "`missing`"),
    "overflow": (CLEAN.replace("-3.25", "1e999"), 3, "a1", "`missing`"),
    "duplicate header": (each_line(lambda line: line + ",a1"), 1, "a1", "Rename"),
    "too few fields": (CLEAN.replace(",,,high", ",,high"), 3, None, "invalid_rows"),
    "misspelt column": (CLEAN.replace("kind", "kindd"), 1, "kind", "Did you mean 'kindd'"),
    "open quote": (CLEAN.replace("low", '"low'), 2, None, "read.quote"),
    "line after a long cell": (
        SAME["a cell of two lines"].replace("flat,m", "flat,x"),
        7,
        "grade",
        "`scale`",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_broken_names_its_place_and_remedy(name):
    content, line, column, remedy = REFUSED[name]
    with pytest.raises(DataError) as caught:
        load(content)
    first = caught.value.table().iloc[0]
    assert (first["file"], first["line"], first["column"]) == ("cases.csv", line, column)
    assert remedy in first["remedy"]


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("utf-16", "read: {encoding: utf-16}"),
        ("thousands", "read: {thousands: ','}"),
        ("units", "read: {skip_lines: [2]}"),
        ("totals", "read: {skip_lines: [-1]}"),
    ],
)
def test_the_named_key_settles_it(name, extra, clean_digest):
    assert load(REFUSED[name][0], extra).digest == clean_digest


def test_a_misread_file_is_not_skipped_row_by_row():
    with pytest.raises(DataError, match="thousands"):
        load(REFUSED["thousands"][0], "invalid_rows: skip")


def test_numbers_with_units_do_not_become_categories():
    with pytest.raises(DataError, match="not a number"):
        load(re.sub(r"(?m)^(\d+),([-\d.]+)", r"\1,\2 mm", CLEAN))


def test_two_sheets_that_both_fit_need_a_choice():
    expected = load(CLEAN).digest
    with pd.ExcelWriter("cases.xlsx") as book:
        for sheet in ("old", "new"):
            pd.read_csv("cases.csv", dtype=str).to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(DataError, match=r"read\.sheet"):
        load(None, name="cases.xlsx")
    assert load(None, "read: {sheet: new}", "cases.xlsx").digest == expected


PIECES = st.sampled_from(
    [*',;"\n\r\t\0 .-é\x1f', "inf", "1,5", "1e400", "NaN", "low", "id", CLEAN[:23]]
)
EDITS = st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 30), PIECES), max_size=5)


@given(EDITS, st.sampled_from(["", "invalid_rows: skip"]))
def test_any_damage_gives_a_result_or_our_error(edits, extra):
    text = CLEAN
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length // 10 :]
    with suppress(MolError):
        assert len(load(text, extra).digest) == 32


@given(st.binary(max_size=200), st.sampled_from(["csv", "xlsx", "parquet"]))
def test_any_bytes_give_our_error(content, ending):
    with pytest.raises(MolError):
        load(content, name=f"cases.{ending}")


def test_numeric_markers_match_by_value(clean_digest):
    marked = CLEAN.replace("9,,,", "9,-999.000,-0999,")
    assert load(marked, "missing: [-999.0]").digest == clean_digest


@pytest.mark.parametrize("write", ["to_excel", "to_parquet"])
def test_typed_numbers_are_not_reread_by_the_marks_for_text(write):
    expected, name = load(CLEAN).digest, "cases.xlsx" if write == "to_excel" else "cases.parquet"
    table = pd.read_csv("cases.csv", dtype={"id": str})
    getattr(table.assign(unused=table["a1"].astype("float16")), write)(name)
    assert load(None, "read: {thousands: .}", name).digest == expected


def test_a_formula_without_a_value_is_not_an_empty_cell():
    load(CLEAN)
    pd.read_csv("cases.csv", dtype=str).replace("7", "=3+4").to_excel("cases.xlsx")
    with pytest.raises(DataError, match="=3\\+4"):
        load(None, name="cases.xlsx")


def test_totals_are_found_above_a_footnote_and_not_in_a_category():
    with pytest.raises(DataError, match=r"skip_lines: \[-2, -1\]"):
        load(CLEAN + "Total,1,2,3,,\nSource: ours,,,,,\n")
    rows = each_line(lambda line: ",".join(line.split(",")[::-1]), CLEAN + "11,1,1,1,average,\n")
    assert len(load(rows).cases) == 5


@pytest.mark.parametrize(("header", "after"), [("id,note", ""), ("id,note,grade", ",low")])
def test_a_text_of_several_lines_is_told_from_rows_that_stray_quotes_have_joined(header, after):
    def read(text):
        Path("notes.csv").write_text(f"{header}\n{text}")
        return load_dataset(load_spec("spec.yaml")).cases.findings("v")["note"].tolist()

    Path("spec.yaml").write_text(
        "{name: notes, data: notes.csv, label: id, scale: [1, 2, 3],"
        " views: {v: {features: [note]}}, columns: {note: text}}"
    )
    fees = "Fees.\n\nUp to 1,000,000,000 or so.\nNo more."
    assert read(f'1,"{fees}"{after}\n') == [fees]
    for between in ("", f"2,fine{after}\n"):
        with pytest.raises(DataError, match="damaged-row"):
            read(f'1,"wide{after}\n{between}3,a gap of 2"{after}\n')


@pytest.mark.parametrize(
    "note",
    ["Seen.\nRust in bays 2,3,4 of the hall.", "Bays:\r\n2,3,4", "A sound wall.\n" * 15_000],
    ids=["commas", "numbers", "long"],
)
def test_a_quoted_note_is_one_cell_as_it_was_written(note):
    Path("notes.csv").write_bytes(f'id,y,note\r\nc1,1,"{note}"\r\nc2,2,Fine\r\n'.encode())
    table = read_table(Path("notes.csv"), ["id", "note"], ReadOptions())
    assert (table.damaged, table.arrays[2].to_pylist()) == ({}, [note, "Fine"])


@given(st.text("a\r\n", min_size=1, max_size=12), st.integers(1, 5))
def test_lines_are_counted_whatever_ends_them_and_wherever_the_pieces_meet(text, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_COUNTED_AT_ONCE", size)
        assert delimited._count_lines(f"id\n{text}".encode(), 3) == len(text.splitlines())


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_no_row_is_lost_where_arrows_blocks_meet_in_a_cell_of_two_lines(ending, monkeypatch):
    notes = ["one", f"two{ending}lines", *["three"] * 9]
    rows = ["note,id", *(f'"{note}",{number}' for number, note in enumerate(notes))]
    Path("notes.csv").write_bytes(ending.join(rows).encode())
    for size in range(8, 40):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        table = read_table(Path("notes.csv"), ["note", "id"], ReadOptions())
        assert table.column("note").to_pylist() == notes
        assert table.lines.tolist() == [2, 3, *range(5, 14)]


def test_many_ids_are_numbered_and_checked_as_few_are(monkeypatch, clean_digest):
    monkeypatch.setattr(ids, "_MANY_IDS", 1)
    assert load(CLEAN).digest == clean_digest
    with pytest.raises(DataError, match="the case id is repeated, on 2 lines"):
        load(CLEAN.replace("\n9,", "\n 8 ,"))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=6), st.integers(1, 9))
def test_a_sample_does_not_depend_on_how_arrow_has_cut_the_column(lengths, size):
    numbers = iter(range(sum(lengths)))
    chunks = [[next(numbers) for _ in range(length)] for length in lengths]
    sample = Cells(pa.chunked_array(chunks, pa.int64())).spread(size)
    assert sample.array.to_pylist() == list(range(0, sum(lengths), max(1, sum(lengths) // size)))
