"""The printed sheet of a points table, applied to raw files by someone who has nothing else."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from by_hand import Clerk, Paper
from molcore import Cases, PointsMOL
from molcore.decisions import Column, DecidingModel, Decision, Flag, Unusual
from molcore_flows import load_model
from molcore_flows._report.points import Sheet
from molcore_schemas import Spec, load_spec
from support import ROOT, SCALE, command, mol, store_model

MESSY = """\
name: pipes
data: pipes.csv
case: pipe
label: grade
scale: [Satisfactory, Deteriorating, Critical]
missing: [XX, unknown]
where: {status: in use}
views:
  crack: {data: cracks.csv, features: [depth, shape, note]}
  rust: {features: [rusted]}
shared: [seen, soil, hazards]
columns:
  depth: {factor: 0.1, missing: [-9]}
  shape: {map: {1: Ring <b>, ring: Ring <b>, 2: Split, 9: XX, 77: Unheard Of}}
  note: text
  seen: time
  hazards: {type: tags, separator: "|"}
model: {method: points, lines: 14}
decide:
  costs: {under: 2}
  range: {coverage: 0.8}
  flag: {at_least: Critical, miss_rate: 0.2, within: soil}
"""
BROKEN_WORDS = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    for (let node; (node = walker.nextNode()); )
        for (const word of node.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const isHidden = innerWidth < 640 && node.parentElement.closest(".wide thead");
            if (range.getClientRects().length > 1 && !isHidden) broken.push(word[0]);
        }
    return broken;
}"""


def write_pipes(folder, n=900):
    """Simulated records, in which each way of writing a cell bears on the grade."""
    rng = np.random.default_rng(0)
    owner = rng.integers(n, size=n)
    depth = rng.choice([-9, *range(12)], n)
    shape = rng.choice(["1", "01", "2", "9", "RING", "ring.", "Split+", "unknown"], n)
    note = rng.choice(["It is Leaking, here", "no leakage here", "dry here", "XX"], n)
    of_crack = 2.0 * (depth >= 7) + 2 * (depth < 0) + np.char.startswith(note, "It")
    of_crack += np.isin(shape, ["1", "01", "RING", "ring."]) - 1.0 * (shape == "2")
    rusted = rng.integers(-40, 60, n)
    score = np.where(rusted < 0, -9, 3.0 * (rusted >= 35))
    np.maximum.at(score, owner, of_crack)
    minute = rng.integers(96, size=n) * 15
    hazards = rng.choice(["road", "road|Gas main", "gas main | river", "river"], n)
    soil = rng.choice(["clay", "CLAY", "sand", "peat"], n).astype(object)
    soil[:2] = "Smith's yard"
    score += 1.5 * (minute >= 19.25 * 60) + (np.char.find(hazards, "main") > 0)
    score += rng.normal(0, np.where(soil == "peat", 2, 0.3))
    pipes = {
        "pipe": range(n),
        "status": rng.choice(["In Use", "closed"], n, p=[0.9, 0.1]),
        "rusted": [f"{share}%" if share >= 0 else "xx" for share in rusted],
        "seen": pd.to_datetime(minute, unit="m").strftime("%I:%M %p").str.lower(),
        "soil": soil,
        "hazards": hazards,
        "grade": np.array(["Satisfactory", "Deteriorating", "Critical"])[
            np.digitize(score, [2, 4])
        ],
    }
    pipes = pd.DataFrame(pipes)
    cracks = pd.DataFrame({"pipe": owner, "depth": depth, "shape": shape, "note": note})
    pipes.to_csv(folder / "pipes.csv", index=False)
    cracks[pipes["status"].to_numpy()[owner] != "closed"].to_csv(folder / "cracks.csv", index=False)


def printed_and_predicted(spec, folder):
    store_model(load_spec(spec), folder / "model")
    mol("points", spec, "--model", folder / "model", "-o", folder / "sheet.html")
    mol("predict", spec, "--model", folder / "model", "-o", folder / "grades.csv")
    return (folder / "sheet.html").read_text("utf-8"), pd.read_csv(folder / "grades.csv", dtype=str)


def assert_same_by_hand(clerk, cases, predicted, scale):
    case_column = predicted.columns[0]
    assert [case[case_column] for case in cases] == predicted[case_column].tolist()
    for case, row in zip(cases, predicted.to_dict("records"), strict=True):
        by_hand = clerk.grade(case)
        if by_hand is None:
            assert pd.isna(row["grade"])
            continue
        assert by_hand == {
            "points": int(row["points"]),
            "Grade": row["grade"],
            "Flag": row["flag"] == "True",
            "Likely from": row["low"],
            "Likely up to": row["high"],
            "Risk": f"{float(row['risk']):.1%}",
            **{grade: f"{float(row[f'p_{grade}']):.1%}" for grade in scale},
            "doubt": pd.notna(row.get("doubt")),
        }, case


@pytest.fixture(scope="module")
def pipes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipes")
    write_pipes(folder)
    (folder / "spec.yaml").write_text(MESSY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOL_HOME", str(folder / ".mol"))
        return folder, *printed_and_predicted(folder / "spec.yaml", folder)


def test_the_sheet_alone_gives_the_products_output_for_messy_records(pipes):
    folder, html, predicted = pipes
    clerk = Clerk(html, folder)
    scale = load_spec(folder / "spec.yaml").scale
    assert_same_by_hand(clerk, clerk.rows_of("pipes.csv"), predicted, scale)

    tested = {words.split()[0] for view in clerk.views for _, words in view["lines"]}
    assert tested >= {"depth", "shape", "note", "rusted", "seen", "hazards"}
    assert predicted["grade"].isna().any()
    assert predicted.groupby("points")["flag"].nunique().max() == 2  # by the soil


def test_the_sheet_names_no_rare_value_and_no_code_that_is_idle(pipes):
    _, html, _ = pipes
    assert [text for text in ("Smith", "Unheard Of", "Ring <b>") if text in html] == []
    assert "Ring &lt;b&gt;" in html


def test_text_and_spreadsheet_say_all_that_the_page_does(pipes, capsys):
    folder, html, _ = pipes
    arguments = "points", folder / "spec.yaml", "--model", folder / "model"
    command(*arguments)
    text = " ".join(capsys.readouterr().out.split())
    values = mol(*arguments, "-o", "sheet.csv")
    table = pd.read_csv("sheet.csv")
    page = " ".join(part for parts in Paper(html).paragraphs.values() for part in parts)
    for sentence in [*values["notes"], *values["findings"].values()]:
        assert sentence in text
        assert sentence.replace("`", "") in page
        assert sentence in table["words"].tolist()
    flags = table.loc[table["table"] == "totals", "flag"].astype(object)
    expected = [row["flag"] for row in values["decisions"]]
    assert flags.where(flags.notna(), None).tolist() == expected
    assert set(expected) == {None, True}  # a new soil is always flagged


def assert_fits_two_pages(browser, path):
    page = browser.new_page()
    page.goto(path.as_uri())
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) <= 2
    # The head of the outermost table is what browsers repeat on every page.
    assert page.inner_text("body > table > thead").startswith(("pipes, ", "crashes, "))
    for media, width in (("screen", 320), ("screen", 1280), ("print", 688)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(BROKEN_WORDS) == [], (media, width)


def test_the_sheet_fits_two_pages_and_a_phone_with_no_broken_word(pipes, browser):
    assert_fits_two_pages(browser, pipes[0] / "sheet.html")


def test_the_sheet_alone_gives_the_products_output_for_every_crash(public_data, browser, tmp_path):
    for path in (public_data / "crashes").iterdir():
        (tmp_path / path.name).symlink_to(path)
    keys = "model: {method: points}\ndecide:\n  range: {coverage: 0.9}\n"
    keys += '  flag: {at_least: "3: SI", miss_rate: 0.1}\n'
    (spec := tmp_path / "spec.yaml").write_text((ROOT / "examples/crashes.yaml").read_text() + keys)
    html, predicted = printed_and_predicted(spec, tmp_path)

    clerk = Clerk(html, tmp_path)
    crashes = clerk.rows_of("2019_DATA_SA_Crash.csv")
    assert len(crashes) == 12_964
    assert_same_by_hand(clerk, crashes, predicted, load_spec(spec).scale)
    assert ((predicted["flag"] == "True") & (predicted["grade"] == "1: PDO")).sum() > 1_000
    assert_fits_two_pages(browser, tmp_path / "sheet.html")


def sheet_of(keys, decisions=(), table=None, conventions=None):
    """The sheet of a small table, under a spec that need not be the one it was fitted by."""
    table = pd.DataFrame({"x": np.arange(300.0) % 10}) if table is None else table
    cases = Cases.from_wide(table, {"v": list(table)})
    y = np.array(SCALE)[np.arange(300) % 10 // 4]
    model = DecidingModel(PointsMOL(lines=2, scale=SCALE), decisions, random_state=0).fit(cases, y)
    spec = {"name": "small", "data": "cases.csv", "case": "id", "label": "grade", "scale": SCALE}
    spec = Spec.model_validate(spec | {"views": {"v": {"features": list(table)}}} | keys)
    return Sheet(model, spec, conventions or {}, version=4)


@pytest.mark.parametrize(
    ("keys", "sentence"),
    [
        ({"views": {"v": {"features": "x", "nested": "flaws"}}}, "in the case's list flaws is"),
        ({"views": {"v": {"features": "x", "present": "has"}}}, 'if has is "yes", "y", "true"'),
        ({"views": {"v": {"features": "x", "present": "has", "absent": "N"}}}, 'is not "N".'),
        (
            {"views": {"v": {"features": "x", "data": "/home/me/f.csv", "where": {"of": "a"}}}},
            'Each row of f.csv with the case\'s id is a finding if of is "a" and x is filled in.',
        ),
        ({"no_findings": "lowest"}, "has no total, and gets the grade low."),
        ({"missing": []}, "A cell is empty only if it is blank."),
        ({"columns": {"x": {"aliases": "X1"}}}, 'x may also be headed "X1".'),
        ({"columns": {"x": {"map": {"/<.*/": "0"}}}}, 'first read what matches /<.*/ as "0".'),
        ({"lookups": {"data": "sites.csv", "key": "site"}}, "are in sites.csv, by site."),
        (
            {"files": {"old*.csv": {"columns": {"x": {"factor": 25.4}}}}},
            "In old*.csv, this holds instead. Multiply x by 25.4 before you test it.",
        ),
    ],
)
def test_the_sheet_says_what_the_spec_does_to_the_records(keys, sentence):
    values = sheet_of(keys).as_json()
    assert sentence in " ".join([*values["findings"].values(), *values["notes"]])


def test_a_marker_that_training_read_as_a_category_is_not_called_empty():
    table = pd.DataFrame({"x": np.array(["None", "Light", "Heavy"])[np.arange(300) % 10 // 4]})
    (markers, _) = sheet_of({}, table=table, conventions={"x": {"kept": ["none"]}}).reading
    assert ('"NULL"' in markers, '"None"' in markers) == (True, False)


def test_the_sheet_says_what_a_total_cannot_tell():
    @dataclass
    class Sure(Decision):
        key = "sure"
        columns = (Column("sure", "boolean", ""),)
        by_chances = True

        def apply(self, result):
            return replace(result, decisions=result.decisions | {"sure": result.proba[:, 2] > 0.5})

    sheet = sheet_of({}, [Unusual(), Flag(at_least="high", share=0.3)])
    sheet.model.decisions_["sure"] = Sure()
    headings, rows = sheet.totals.actions()
    assert headings == ["Highest total", "Grade", "Flag", "sure"]
    assert (rows[0][1:], rows[-1][1:]) == (["low", "no", "no"], ["high", "yes", "yes"])
    assert "also flags the few cases that are unlike" in sheet.exceptions[-2]
    assert 'gives "unusual"' in sheet.exceptions[-1]
    assert not any("an empty cell in x" in sentence for sentence in sheet.exceptions)


def test_a_stored_table_of_format_3_is_printed():
    bundle = load_model(ROOT / "tests/format-3/plain/points").bundle
    Path("sheet.html").write_text(
        Sheet(bundle.estimator, bundle.spec, bundle.conventions).as_page()
    )
    lines = Paper(Path("sheet.html").read_text()).paragraphs["2. Add up the points of each finding"]
    printed = [int(found[0]) for text in lines if (found := re.match(r"[-+]\d+", text))]
    assert sum(printed) == sum(line.points for line in bundle.estimator.lines_) != 0
