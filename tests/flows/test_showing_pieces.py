"""The deciding sentence or patch, in commands, replies and the report. All data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from molcore import MolError
from molcore_flows import load_model
from molcore_flows._fitting.holdout import score
from molcore_flows._report.page import Subject, render_page
from molcore_schemas import load_spec
from support import command, mol, needs_torch, store_model

SPEC = """\
name: visits
data: cases.csv
case: id
label: grade
scale: [sound, unsafe]
views: {visit: {features: [seen]}}
report: {records: true}
model: {base: sparse-linear}
"""
HARMLESS = ["We came at nine.", "The paint is fine.", "Café 😀 closed.", "The door shuts well."]
SEVERE = "The <b>beam</b> is cracked."


def project(cells, grades, column):
    table = pd.DataFrame({"id": [f"v{i}" for i in range(len(cells))], "seen": cells})
    table.assign(grade=np.where(grades, "unsafe", "sound")).to_csv("cases.csv", index=False)
    Path("spec.yaml").write_text(f"{SPEC}columns: {{seen: {column}}}")
    return table, load_spec("spec.yaml")


def test_the_sentence_is_in_the_file_the_reply_the_explanation_and_the_report(capsys):
    rng, grades = np.random.default_rng(0), np.arange(120) % 2
    notes = [" ".join(rng.permutation([*HARMLESS, *[SEVERE] * g])) for g in grades]
    table, spec = project(notes, grades, "{type: text, pieces: sentences}")
    scored, parts = store_model(spec, Path("model"))
    mol("predict", "spec.yaml", "--model", "model", "-o", "out.csv", "--pieces", "pieces.csv")
    pieces = pd.read_csv("pieces.csv")
    assert " ".join(pieces) == "id view file line column grade responsibility start end"
    top = pieces.loc[pieces.groupby("id")["responsibility"].idxmax()].query("grade == 'unsafe'")
    assert [notes[r.line - 2][r.start : r.end] for r in top.itertuples()] == [SEVERE] * 60

    start = notes[1].index(SEVERE)
    piece = load_model("model").predict(table[1:2])["piece"][0]
    assert piece == {"column": "seen", "start": start, "end": start + len(SEVERE)}
    command("explain", "spec.yaml", "v1", "--model", "model")
    assert f"   > {SEVERE}\n" in capsys.readouterr().out
    with pytest.raises(MolError, match="no heat map"):
        mol("explain", "spec.yaml", "v1", "--model", "model", "-o", "map.png")

    parts.test.own_low[:] = parts.test.own_high[:] = 0
    wrong = score(scored, spec, None, parts.test[np.arange(len(parts.test))])
    page = render_page(wrong, Subject(spec, scored))
    assert "<mark>The &lt;b&gt;beam&lt;/b&gt; is cracked.</mark>" in page


@pytest.mark.slow
def test_explain_writes_the_picture_with_a_frame_around_the_flaw():
    needs_torch()
    rng, grades = np.random.default_rng(0), np.arange(40) % 2
    for i, grade in enumerate(grades):
        pixels = rng.integers(100, 140, (64, 64), dtype=np.uint8)
        x, y = (48, 8) if i == 1 else 8 * rng.integers(8, size=2)
        pixels[y : y + 8 * grade, x : x + 8] = 255
        Image.fromarray(pixels).save(f"{i}.png")
    spec = project([f"{i}.png" for i in range(40)], grades, "{type: image, pieces: patches}")[1]
    store_model(spec, Path("model"))
    told = mol("explain", "spec.yaml", "v1", "--model", "model", "-o", "map.png")
    piece = told["findings"][0]["piece"]
    assert (piece["left"], piece["top"]) == pytest.approx((48, 8), abs=8)
    red, _, blue = np.asarray(Image.open(told["heat_map"]), int).transpose(2, 0, 1)
    assert (red - blue)[:224, 224:].max() == 255 > 4 * (red - blue)[300:, :150].max()
