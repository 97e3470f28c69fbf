"""The deciding sentence or patch, in commands, replies and the report. All data is simulated."""

import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from molcore import MolError
from molcore_flows import load_model
from molcore_flows._fitting.holdout import score
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._report.page import Subject, render_page
from molcore_flows._reviewing.cards import card
from molcore_flows._reviewing.data import Question, ReviewData, Snapshot
from molcore_flows._reviewing.requests import AnswerRequest
from molcore_flows._reviewing.service import ReviewService
from molcore_schemas import DataError, load_dataset, load_spec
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
CUT = "{type: text, pieces: sentences, map: {see above: ''}}"


def worn(text):
    return " \r\n  " + unicodedata.normalize("NFD", text).replace("\n", "\r\n") + "\t"


def project(cells, grades, column):
    table = pd.DataFrame({"id": [f"v{i}" for i in range(len(cells))], "seen": cells})
    table.assign(grade=np.where(grades, "unsafe", "sound")).to_csv("cases.csv", index=False)
    Path("spec.yaml").write_text(f"{SPEC}columns: {{seen: {column}}}")
    return table, load_spec("spec.yaml")


def test_the_sentence_is_in_the_file_the_reply_the_explanation_and_the_report(capsys):
    rng, grades = np.random.default_rng(0), np.arange(120) % 2
    notes = [worn("\n".join(rng.permutation([*HARMLESS, *[SEVERE] * g]))) for g in grades]
    notes = [note.replace("nine.", "ni\u00adne.<br>") for note in notes]
    table, spec = project(notes, grades, CUT)
    scored, parts = store_model(spec, Path("model"))
    mol("predict", "spec.yaml", "--model", "model", "-o", "out.csv", "--pieces", "pieces.csv")
    pieces = pd.read_csv("pieces.csv")
    assert " ".join(pieces) == "id view file line column grade responsibility chance start end"
    top = pieces.loc[pieces.groupby("id")["responsibility"].idxmax()].query("grade == 'unsafe'")
    assert [notes[int(r.id[1:])][r.start : r.end] for r in top.itertuples()] == [SEVERE] * 60
    assert pieces["chance"][top.index].min() > 0.9
    assert pieces["chance"].drop(top.index).max() < 0.1
    cases = pd.read_csv("out.csv", index_col="id")
    assert (pieces.groupby("id")["chance"].max() - cases["p_unsafe"]).max() < 1e-3

    start = notes[1].index(SEVERE)
    for request in (table[1:2], table[1:2].to_dict("records")):
        piece = load_model("model").predict(request)["piece"][0]
        assert piece == {"column": "seen", "start": start, "end": start + len(SEVERE)}
    command("explain", "spec.yaml", "v1", "--model", "model")
    assert f"   > {SEVERE}\n" in capsys.readouterr().out
    with pytest.raises(MolError, match="no heat map"):
        mol("explain", "spec.yaml", "v1", "--model", "model", "-o", "map.png")

    parts.test.own_low[:] = parts.test.own_high[:] = 0
    wrong = score(scored, spec, None, parts.test[np.arange(len(parts.test))])
    page = render_page(wrong, Subject(spec, scored))
    assert "<mark>The &lt;b&gt;beam&lt;/b&gt; is cracked.</mark>" in page
    assert float(re.search(r"--chance:([\d.]+)", page)[1]) > 0.9


def test_the_digest_and_repeated_rows_do_not_depend_on_how_texts_were_saved():
    notes, grades = [f"Café {n}.\nNo rust." for n in range(40)] + [""], np.arange(41) % 2
    clean = load_dataset(project(notes, grades, CUT)[1])
    others = [worn(note.replace("ru", "r\u00adu")) for note in notes]
    assert load_dataset(project(others, grades, CUT)[1]).digest == clean.digest

    Path("cases.csv").rename("cases-2.csv")
    project(notes, grades, CUT)
    Path("spec.yaml").write_text(Path("spec.yaml").read_text().replace("cases.csv", "cases*.csv"))
    with pytest.raises(DataError, match="repeat earlier ones"):
        load_dataset(load_spec("spec.yaml"))


def test_a_mark_stays_on_its_words_when_the_file_is_saved_otherwise():
    note = "\n".join([*HARMLESS, SEVERE, "We left."])

    def save(cell):
        pd.DataFrame({"id": ["v0"], "seen": [cell], "grade": ""}).to_csv("cases.csv", index=False)
        Path("spec.yaml").write_text(f"{SPEC}columns: {{seen: {CUT}}}")
        return ReviewData(load_spec("spec.yaml"))

    service = ReviewService(data := save(worn(note)), Recipe.of_spec(data.spec), 1, 0)
    shown = card(data, Snapshot(data), Question(0), "Ann", "new")
    (field,) = shown["findings"][0]["fields"]
    assert "".join(stretch["text"] for stretch in field["stretches"]) == worn(note)
    (place,) = [stretch["place"] for stretch in field["stretches"] if stretch["text"] == SEVERE]
    mark = {
        "finding": field["markable"][0],
        "column": "seen",
        "place": place,
        "version": field["version"],
    }
    answer = {"key": shown["key"], "verdict": "grade", "grade": "unsafe", "as_of": 0}
    service.answer(AnswerRequest(grader="Ann", mark=mark, **answer))

    for cell in (worn(note), note):
        data = save(cell)
        (used,) = load_dataset(load_spec("spec.yaml")).cases.deciding_pieces("visit")
        for place in (used, json.loads(data.exported()["piece"][0])):
            assert cell[int(place["start"]) : int(place["end"])] == SEVERE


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
