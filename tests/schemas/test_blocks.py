"""A CSV file that is read in blocks has the rows, and the damage, of the whole file."""

from pathlib import Path

import numpy as np
import pytest

from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import blocks_of, read_table
from molcore_schemas._reading.wanted import Wanted

WANTED = Wanted(["id", "note", "size"])
SOUND = [
    "plain",
    '5" pipe',
    '""',
    '"a, b"',
    '"One,\ntwo.\nEnd"',
    '"Ends with a break\n"',
    '"He said ""no""\n""twice"""',
    ' "Spaced\nquote"',
    '"Comma last,"',
]
DAMAGED = ['"never closed', "one,too many"]


def rows_and_damage(tables):
    rows = []
    for table in tables:
        cells = [table.column(name).to_pylist() for name in WANTED.all]
        rows += zip(table.lines.tolist(), *cells, strict=True)
    return rows, [line for table in tables for line in table.damaged]


def assert_blocks_are_the_whole(text, size, **settings):
    path, options = Path("cases.csv"), ReadOptions(**settings)
    path.write_bytes(text.encode(options.encoding))
    blocks = blocks_of(path, WANTED, options, size)
    in_blocks = [read_table(path, WANTED, options, block) for block in blocks]
    assert len(blocks) > 1
    assert rows_and_damage(in_blocks) == rows_and_damage([read_table(path, WANTED, options)])


@pytest.mark.parametrize("cells", [SOUND, SOUND + DAMAGED], ids=["sound", "damaged"])
def test_blocks_are_cut_only_where_the_reader_ends_a_row(cells):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        notes = rng.choice(cells, 60)
        text = "id,note,size\n" + "".join(f"{at},{note},1\n" for at, note in enumerate(notes))
        text = text.replace("\n", rng.choice(["\n", "\r\n"]))
        encoding = str(rng.choice(["utf-8", "utf-8-sig"]))
        assert_blocks_are_the_whole(text, int(rng.integers(1, 200)), encoding=encoding)


def test_a_block_of_overlong_rows_does_not_take_them_for_the_rule():
    rows = [f"{at},a,1" + ("," if at > 300 else "") for at in range(400)]
    assert_blocks_are_the_whole("\n".join(["id,note,size", *rows]), 200)


@pytest.mark.parametrize("size", range(100, 130, 3))
def test_a_footer_is_skipped_wherever_the_last_cut_falls(size):
    rows = [f"{at},a,1" for at in range(50)]
    text = "\n".join(["id,note,size", *rows, "Total,,30", "Source: us", "Printed today"])
    assert_blocks_are_the_whole(text, size, skip_lines=[-3, -2, -1])
