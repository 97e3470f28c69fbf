"""`mol init` on tables in the shapes that they come in: simulated ones, and public data."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from molcore import MolError
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import draft_spec
from support import SCALE, wide_table


def draft(*paths, **told):
    text, _ = draft_spec(paths, Path.cwd(), **told)
    Path("draft.yaml").write_text(text)
    return text


def loaded(*paths, **told):
    draft(*paths, **told)
    return load_dataset(load_spec("draft.yaml"))


def lookups_of(spec):
    return {Path(lookup.data[0]).name: lookup.key for lookup in spec.lookups}


@pytest.fixture
def tables():
    """Shops, three visits to each, and one to three faults in each visit."""
    rng = np.random.default_rng(0)
    shops = pd.DataFrame({"shop_id": np.arange(100) + 500, "seats": rng.integers(5, 90, 100)})
    shops["name"] = [f"The shop of number {n}" for n in range(100)]
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(900)[:300], "D")
    visits = pd.DataFrame({"visit_id": np.arange(300) + 1, "shop_id": shops["shop_id"].repeat(3)})
    visits = visits.assign(day=days.date, hours=rng.integers(1, 9, 300)).reset_index(drop=True)
    faults = visits.loc[
        visits.index.repeat(rng.integers(1, 4, 300)), ["visit_id", "shop_id", "day"]
    ]
    n = len(faults)
    faults = faults.assign(size=rng.random(n).round(2), rule=rng.choice(list("ABCDEFGH"), n))
    rules = pd.DataFrame({"rule": list("ABCDEFGH"), "fine": [10, 20, 10, 40, 5, 5, 80, 20]})
    return shops, visits, faults.assign(grade=rng.choice(SCALE, n)), rules


def write(**tables):
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    return sorted(f"{name}.csv" for name in tables)


@pytest.mark.parametrize(
    ("dropped", "case"),
    [(["shop_id", "day"], ["visit_id"]), ([], ["visit_id"]), (["visit_id"], ["shop_id", "day"])],
)
def test_a_register_and_a_table_of_codes_are_told_from_the_table_of_cases(tables, dropped, case):
    shops, visits, faults, rules = tables
    visits = visits.drop(columns=set(dropped) & {"visit_id"})
    files = write(shops=shops, visits=visits, faults=faults.drop(columns=dropped), rules=rules)
    dataset = loaded(*files)
    spec = dataset.spec
    assert (Path(spec.data[0]).name, spec.case, len(dataset)) == ("visits.csv", case, 300)
    assert lookups_of(spec) == {"shops.csv": ["shop_id"], "rules.csv": ["rule"]}
    assert ("seats" in spec.shared, "fine" in spec.views["faults"].features) == (True, True)
    assert "name" not in spec.feature_names
    assert "# history: {of: shop_id, at: day}" in Path("draft.yaml").read_text()


@pytest.mark.parametrize("order", ["shop_id", "day"])
@pytest.mark.parametrize("has_id", [True, False])
def test_graded_visits_are_cases_and_no_findings_of_their_shop(tables, order, has_id):
    shops, visits, *_ = tables
    visits = visits.assign(grade=np.resize(SCALE + SCALE[:1], 300)).sort_values(order)
    dataset = loaded(*write(shops=shops, visits=visits.iloc[:, int(not has_id) :]))
    assert (len(dataset), lookups_of(dataset.spec)) == (300, {"shops.csv": ["shop_id"]})


def test_a_table_of_cases_is_no_lookup_and_the_user_can_say_which_it_is(tables):
    shops, visits, faults, _ = tables
    dataset = loaded(*write(visits=visits, faults=faults.drop(columns=["shop_id", "day"])))
    assert (len(dataset), dataset.spec.lookups) == (300, [])
    dataset = loaded(*write(shops=shops, faults=faults), case=["shop_id"])
    assert (len(dataset), dataset.spec.lookups) == (100, [])


def test_a_tables_own_id_is_matched_to_the_name_that_others_give_it(tables):
    shops, visits, faults, _ = tables
    files = write(
        shops=shops.rename(columns={"shop_id": "id"}),
        visits=visits.rename(columns={"visit_id": "id"}),
        faults=faults.drop(columns=["shop_id", "day"]).assign(id=np.arange(len(faults))),
    )
    dataset = loaded(*files)
    assert (dataset.spec.case, len(dataset)) == (["visit_id"], 300)
    assert dataset.cases.findings("faults")["seats"].notna().all()


def records_of(tables):
    _, visits, faults, _ = tables
    listed = faults.groupby("visit_id")[["size", "rule", "grade"]].apply(
        lambda rows: rows.to_dict("records")
    )
    return [
        {"visit_id": id, "crew": {"hours": hours}, "faults": listed[id]}
        for id, hours in zip(visits["visit_id"].tolist(), visits["hours"].tolist(), strict=True)
    ]


def test_nested_records_are_drafted_alike_in_every_form(tables):
    records = records_of(tables)
    Path("v.json").write_text(json.dumps({"count": 300, "results": records}))
    pd.DataFrame(records).to_parquet("v.parquet")
    for record in records:
        folder = Path("visits", str(record["visit_id"] % 2))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{record['visit_id']}.yml").write_text(yaml.safe_dump(record))
    dataset = loaded("v.json")
    view = dataset.spec.views["faults"]
    assert (view.nested, view.features, view.grade) == ("faults", ["size", "rule"], "grade")
    assert dataset.spec.shared == ["crew.hours"]
    assert loaded("v.parquet").digest == dataset.digest
    assert loaded(*map(str, Path("visits").glob("*/*"))).digest == dataset.digest
    assert 'data: "visits/*/*.yml"' in Path("draft.yaml").read_text()
    assert "fine" in loaded("v.json", *write(rules=tables[3])).spec.views["faults"].features


def test_json_under_another_name_is_not_drafted_as_csv():
    wide_table(60).to_json("t.txt", orient="records", lines=True)
    with pytest.raises(MolError, match="seems to be JSON"):
        draft("t.txt")


def test_advisories_are_drafted_with_their_flaws_grades_as_two_tables_are(public_data):
    path = public_data / "browser" / "advisories.jsonl"
    dataset = loaded(path)
    assert (dataset.spec.views["flaws"].grade, len(dataset.scale)) == ("impact", 4)
    records = list(map(json.loads, path.read_text("utf-8").splitlines()))
    flaws = pd.json_normalize(records, "flaws", "advisory")
    write(advisories=pd.DataFrame(records).drop(columns="flaws"), flaws=flaws)
    text = Path("draft.yaml").read_text().replace(str(path), "advisories.csv")
    Path("two.yaml").write_text(text.replace("nested: flaws", "data: flaws.csv"))
    assert load_dataset(load_spec("two.yaml")).digest == dataset.digest


def test_restaurants_become_a_forecast_once_the_offered_lines_are_uncommented(public_data):
    text = draft(*sorted((public_data / "san_francisco").glob("*.csv")))
    text = re.sub(r"# (\w+: .*# (OPTIONAL|FILL IN))", r"\1", text).replace("[Low", "[Clean, Low")
    Path("draft.yaml").write_text(text)
    spec = load_dataset(load_spec("draft.yaml")).spec
    assert (spec.history.of, spec.where) == (["business_id"], {"type": ["Routine - Unscheduled"]})
    assert (spec.scale[-1], spec.views["violations"].features) == ("High Risk", ["description"])
    assert {"postal_code", "latitude"} <= set(spec.shared)
    assert "Score" not in spec.feature_names


@pytest.mark.parametrize(
    "scale",
    [
        ["Low Risk", "Moderate Risk", "High Risk"],
        ["No damage", "Minor damage", "Severe damage"],
        ["None", "LOW_PRIORITY", "VERY_HIGH_PRIORITY"],
        ["Risk 3 (Low)", "Risk 2 (Medium)", "Risk 1 (High)"],
        ["Stage II", "Stage IV", "Stage IX"],
        ["Grade 2", "Grade 9", "Grade 10"],
    ],
)
def test_grades_are_ordered_by_what_tells_them_apart(scale):
    write(t=wide_table(90).replace(dict(zip(SCALE, scale, strict=True))))
    assert loaded("t.csv").scale == scale


@pytest.mark.parametrize("column", [{"grade": None}, {}])
def test_a_table_with_no_grades_yet_needs_only_the_scale(column):
    write(t=wide_table(90).drop(columns="grade").assign(**column))
    with pytest.raises(MolError, match="--scale"):
        draft("t.csv")
    dataset = loaded("t.csv", scale=SCALE)
    assert (dataset.spec.label, dataset.y.isna().sum()) == ("grade" if column else None, 90)


def test_one_encoding_is_suggested_where_it_serves_all_files(tables):
    shops, visits, faults, _ = tables
    files = write(shops=shops, visits=visits, faults=faults)
    shops.assign(name="Café").to_csv("shops.csv", encoding="cp1252", index=False)
    with pytest.raises(MolError, match=r"as in --encoding cp1252\.$"):
        draft(*files)
    assert loaded(*files, encodings=["cp1252"]).spec.read.encoding == "cp1252"
    write(visits=visits.assign(weather="frío"))
    with pytest.raises(MolError, match=r"as in --encoding shops\.csv=cp1252\.$"):
        draft(*files)


@pytest.mark.parametrize(
    "respelt",
    [
        lambda n, word: f"{n}: {word}",
        lambda n, word: f"Type {word}",
        lambda n, word: f"{word} ({n})",
        lambda n, word: f"{word}, style {n % 3}" if word == "oak" else word,
    ],
)
def test_a_pattern_stands_for_a_long_map(respelt):
    rng = np.random.default_rng(1)
    is_short = respelt(1, "elm") == "elm"
    woods = ["oak", *(f"{a}{b}wood" for a in "bcdfgh" for b in "aeiouy"[: 1 if is_short else 6])]
    years = {
        f"t{n}": wide_table(600, n, 600 * n).assign(wood=rng.choice(woods, 600)) for n in (1, 2, 3)
    }
    clean = loaded(*write(**years)).digest
    numbers = rng.integers(3, size=600) if is_short else years["t2"]["wood"].map(woods.index)
    years["t2"]["wood"] = list(map(respelt, numbers, years["t2"]["wood"]))
    dataset = loaded(*write(**years))
    (pattern,) = dataset.spec.files["t2.csv"].column("wood").map
    assert (pattern[0], dataset.digest) == ("/", clean)


def test_counts_are_no_ids_and_long_items_between_bars_are_tags():
    rng = np.random.default_rng(2)
    items = [f"{n}. The rail, door or gate of bay {n} is worn, and not mended" for n in range(9)]
    faults = ["|".join(rng.choice(items, rng.integers(1, 4), replace=False)) for _ in range(70)]
    counts = {
        name: rng.integers(25, size=70) for name in ("NumMinor", "no_doors", "number_of_beds")
    }
    write(t=wide_table(70).assign(faults=faults, ticket_no=rng.permutation(70) + 4000, **counts))
    dataset = loaded("t.csv", case=["id"])
    assert [dataset.kinds.get(name) for name in (*counts, "ticket_no")] == ["number"] * 3 + [None]
    assert dataset.spec.columns["faults"].separator == "|"


@pytest.mark.parametrize("periods", [["year"], ["year", "quarter"]])
def test_a_thing_that_is_graded_in_each_period_has_a_case_for_each(tables, periods):
    shops, visits, *_ = tables
    visits = visits.assign(year=[2021, 2022, 2023] * 100, grade=np.resize([*SCALE, "low"], 300))
    if "quarter" in periods:
        visits = visits.assign(year=[2021, 2021, 2022] * 100, quarter=[1, 2, 1] * 100)
    spec = loaded(*write(shops=shops, visits=visits.drop(columns=["visit_id", "day"]))).spec
    assert (spec.case, spec.group) == (["shop_id", *periods], "shop_id")


def test_grades_may_come_from_a_list_of_codes_or_a_file_of_some_labels(tables):
    _, visits, faults, rules = tables
    faults = faults.drop(columns=["grade", "shop_id", "day"])
    graded = rules.assign(grade=np.resize(SCALE, 8))
    dataset = loaded(*write(visits=visits, faults=faults, rules=graded))
    assert (len(dataset), dataset.spec.views["faults"].grade) == (300, "grade")
    labels = visits[["visit_id"]].assign(grade=np.resize(SCALE, 300))[:200]
    dataset = loaded(*write(visits=visits, faults=faults, labels=labels))
    assert (len(dataset), dataset.y.notna().sum()) == (300, 200)


def test_a_lookup_may_lead_to_another_and_keys_may_have_lost_their_zeros(tables):
    shops, visits, *_ = tables
    shops = shops.assign(shop_id="0" + shops["shop_id"].astype(str), town=shops["shop_id"] % 7)
    towns = pd.DataFrame({"town": range(7), "people": [5, 9, 2, 9, 4, 1, 3]})
    visits = visits.assign(grade=np.resize([*SCALE, "low"], 300))
    dataset = loaded(*write(visits=visits, shops=shops, towns=towns))
    assert dataset.cases.findings(dataset.cases.views[0])["people"].notna().all()


def test_the_header_is_found_above_long_notes_of_many_lines():
    notes = [f"Visit {n}.\n\n" + "It was dry, and warm.\n" * 30 for n in range(60)]
    write(t=wide_table(60).assign(note=notes))
    assert loaded("t.csv").kinds["note"] == "text"
