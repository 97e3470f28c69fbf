"""A small simulated project of visits with notes, and experts who answer about their sentences."""

from pathlib import Path

import pandas as pd

from molcore.internal import list_pieces
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._runtime.tables import write_table
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import Answer, finding_texts, worksheet

CRACK = "The café's beam is cracked in two places."
NOTES = [
    f"We came at nine and met the owner. {CRACK} The door shuts well enough. We left at ten.",
    "Nobody was at home on that day. The paint is flaking off the sill. All else looks fine.",
    "The cellar smells of damp earth. Its pump runs twice an hour. A ladder is missing a rung.",
]
LAYOUTS = {
    "own table": "case: id\nviews: {visit: {features: [seen]}}\n",
    "view's table": "case: id\nviews: {visit: {data: notes.csv, features: [seen]}}\n",
    "shared": "case: id\nshared: [seen]\nviews: {visit: {data: rooms.csv, features: [room]}}\n",
    "no case": "views: {visit: {features: [seen]}}\n",
}


def save(notes=NOTES, layout="own table", column="{type: text, pieces: sentences}", **options):
    """Write the project. The options are the cases' `grades`, their `ids`, and `extra` keys."""
    ids = options.get("ids") or [f"v{n}" for n in range(len(notes))]
    table = pd.DataFrame({"id": ids, "seen": notes, "grade": options.get("grades")})
    table.to_csv("cases.csv", index=False)
    if layout == "view's table":
        table[["id", "grade"]].drop_duplicates("id").to_csv("cases.csv", index=False)
        table[["id", "seen"]].to_csv("notes.csv", index=False)
    rooms = pd.DataFrame({"id": ids * 2, "room": ["hall"] * len(ids) + ["loft"] * len(ids)})
    rooms.to_csv("rooms.csv", index=False)
    Path("spec.yaml").write_text(
        "name: visits\ndata: cases.csv\nlabel: grade\nscale: [sound, worn, unsafe]\n"
        f"{LAYOUTS[layout]}columns: {{seen: {column}}}\n{options.get('extra', '')}"
    )


def load():
    return load_dataset(load_spec("spec.yaml"))


def review():
    data = ReviewData(load_spec("spec.yaml"))
    data.log.create()
    return data


def piece_of(data, words, case=0, at=0, nth=0):
    """The piece with these words, or at this box."""
    place = dict(zip(("left", "top", "right", "bottom"), words, strict=False))
    if isinstance(words, str):
        cell = data.unanswered.cases[[case]].findings("visit")["seen"].iloc[at]
        start = len(words.join(cell.split(words)[: nth + 1]))
        place = {"start": start, "end": start + len(words)}
    return data.matcher.pieces.at(case, ("visit", at), "seen", place)


def say(data, grade, grader="Ann", *, case=0, piece=None, mark=None, finding=None, **fields):
    """Store an answer as the page does: about a case, its `finding` at that place, or a piece."""
    matcher = data.matcher
    about = {"key": matcher.key(case), "verdict": "grade", "queue": "new"}
    if finding is not None:
        described = finding_texts(data.unanswered.cases[[case]], "visit")[finding]
        about |= {"key": list(matcher.findings(case))[finding], "view": "visit"}
        about |= {"findings": described, "finishes": False}
    if piece:
        about |= {"key": matcher.pieces.key(piece), "view": "visit", "finishes": False}
    if piece or mark:
        about["piece"] = matcher.pieces.described(piece or mark)
    whose = {"case_id": data.unanswered.keys[case], "case_key": matcher.key(case)}
    data.save(case, Answer(grader=grader, grade=grade, **whose, **(about | fields)))


def sheet_of_all_pieces(path="sheet.csv"):
    dataset = load()
    write_table(Path(path), worksheet(dataset, list_pieces(dataset.cases).assign(reason="why")))
    return pd.read_csv(path, dtype=str) if path.endswith(".csv") else pd.read_excel(path)


def graded_words(dataset):
    """The words of each graded piece, with its grade."""
    cells = dataset.cases.findings("visit")["seen"]
    rows = dataset.training_cases.piece_grades().itertuples()
    return {cells[row.finding][row.start : row.end]: row.grade for row in rows}


def marked_words(dataset):
    marks = dataset.training_cases.deciding_pieces("visit")
    pairs = (
        [] if marks is None else zip(dataset.cases.findings("visit")["seen"], marks, strict=True)
    )
    return [cell[int(mark["start"]) : int(mark["end"])] for cell, mark in pairs if mark]


def codes(dataset):
    return [warning.code for warning in dataset.warnings]
