"""Nothing that a default run stores or sends holds a secret, or what belongs to one person."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prefect import get_client

from molcore import MolError
from molcore._privacy import common_range, common_values
from molcore.errors import without_secrets
from molcore_flows._fitting import fitting
from molcore_flows._loading import open_spec
from molcore_flows.flows import predict, train
from molcore_schemas import DataError
from molcore_schemas._paths import short_names
from operating import everything_written, signed_folder, webhook
from support import QUICK, SPEC, command, mol, project, wide_table

PLANTED = re.compile(rb"(?i)zyxwv|qwerty")


def planted(n):
    table = wide_table(n).assign(id=lambda t: "ZYXWV-" + t["id"])
    table["site"] = [f"zyxwv site {i // 20}" for i in range(n)]
    table["nurse"] = np.where(table.index % 30, "agency", "Qwerty " + table.index.astype(str))
    table["note"] = [f"Seen Qwerty{i} at home, felt {g}" for i, g in enumerate(table["grade"])]
    table.loc[::7, "note"] = "No complaint"
    table.loc[3, ["a1", "a2", "b1", "kind"]] = np.nan  # a warning names this case
    table.loc[n - 30 :, "grade"] = None
    return table


def leaks():
    files = (path for path in Path(".mol").rglob("*") if path.is_file())
    return {path.name for path in files if PLANTED.search(path.read_bytes())}


@pytest.mark.usefixtures("prefect_server")
def test_training_scoring_and_grading_store_no_planted_id_or_name(caplog):
    keys = QUICK + "group: site\nshared: [note]\ncolumns: {note: text}\n"
    train(spec := project(table := planted(300), keys))
    table.loc[299, ["b1", "kind"]] = 1, "qwerty shape"  # a warning names this category
    project(table, keys)
    by = mol("evaluate", spec, "--by", "nurse")["by"]["nurse"]
    assert any("Qwerty" in row["value"] for row in by), "the terminal shows every value"
    assert "qwerty shape" in json.dumps(predict(spec, "grades.csv")["warnings"])
    assert leaks() == set()
    assert not PLANTED.search(caplog.text.encode())

    project(table.replace({"grade": {"low": "high"}}), keys + "report: {records: true}")
    assert "ZYXWV-" in Path(mol("evaluate", spec)["report"]).read_text()


@pytest.mark.usefixtures("prefect_server")
def test_a_refusal_gives_its_values_to_the_caller_alone(caplog):
    with pytest.raises(DataError, match="qwerty"):
        train(project(wide_table(50).replace("high", "qwerty")))
    with get_client(sync_client=True) as client:
        states = " ".join(str(run.state.message) for run in client.read_flow_runs())
    assert "cases.csv, column 'grade'" in states
    assert not PLANTED.search((states + caplog.text).encode())
    assert leaks() == set()


CLINIC = """\
name: clinic
case: visit
group: patient
scale: [0, 1, 2]
views:
  lesion: {data: '%s', features: [size, site, surname, note, labels, number], grade: grade}
columns: {note: text, labels: tags}
decide: {flag: {at_least: 2, miss_rate: 0.5, within: surname}}
model: %s
notify: {url_env: HOOK}
"""


def clinic(rng):
    """Simulated lesions. A few patients have many visits or many lesions, and all of those severe.

    So a model does well to know them: by surname, in notes and labels, or by their own number.
    """
    rows = []
    for patient in range(70):
        n_visits, n_lesions = [(1, 15), (14, 1), (11, 2)][patient % 3] if patient < 15 else (2, 1)
        surname = f"Qwerty{''.join(rng.choice(list('abcdefgh'), 6))}"
        number = 987_654_321 if patient == 1 else rng.integers(100)
        for visit, _ in np.ndindex(n_visits, n_lesions):
            size, site = rng.random(), rng.choice(["arm", "leg", "back"])
            grade = 2 if patient < 15 else max(np.digitize(size, [0.6, 0.9]), site == "back")
            words = {"note": f"Saw {surname} about the {site}", "labels": f"{surname};{site}"}
            ids = {"visit": f"ZYXWV{patient}-{visit}", "patient": f"ZYXWV{patient}"}
            own = {"surname": surname, "number": number}
            rows.append(ids | own | words | {"size": size, "site": site, "grade": int(grade)})
    return pd.DataFrame(rows)


@pytest.mark.parametrize(("seed", "model"), [(0, "{method: points}"), (1, "{base: sparse-linear}")])
def test_planted_names_and_secrets_are_in_nothing_that_is_written(
    seed, model, prefect_server, caplog, capfd, monkeypatch
):
    rng = np.random.default_rng(seed)
    secret = "".join(rng.choice(list("abcdefgh"), 12))
    signature = f"{secret}/{secret}+.{secret}="
    lesions = clinic(rng)
    lesions.to_csv("lesions.csv", index=False)
    with signed_folder(signature) as folder, webhook() as (hook, messages):
        monkeypatch.setenv("HOOK", hook)
        address = f"{folder}/lesions.csv?sv=2022&sig={quote(signature)}"
        scored_on = "--data", address, "--accept", "seen-cases"
        Path("spec.yaml").write_text(CLINIC % (address, model))
        told = [
            train("spec.yaml"),
            mol("evaluate", "spec.yaml", "--by", "surname", "--by", "number", *scored_on),
        ]
        told.append(predict("spec.yaml", "grades.csv", [address]))
        assert told[-1]["cases"] == lesions["visit"].nunique()

        with pytest.raises(MolError, match="unreadable-file") as expired:
            predict("spec.yaml", "grades.csv", [f"{address}old"])
        monkeypatch.setattr(fitting, "tune", lambda *_: int(f"{lesions['surname'][0]} {address}"))
        with pytest.raises(ValueError, match="Qwerty"):  # as any library may quote a cell
            train("spec.yaml")

    kinds = ("flow_runs", "task_runs", "logs", "artifacts")
    in_prefect = [httpx.post(f"{prefect_server}/{kind}/filter").text for kind in kinds]
    written = {"Prefect": "".join([*in_prefect, caplog.text]).encode()}
    written |= {"the webhook": json.dumps(messages).encode()} | everything_written()
    assert [message["event"] for message in messages][-2:] == ["failed", "failed"]
    assert b"back" in Path(told[0]["report"]).read_bytes(), "what is common is shown"
    # A model holds its categories and words, and the last error stays in the home folder.
    shared = {
        place: content
        for place, content in written.items()
        if not {"bundle", "last-error.log"} & set(Path(place).parts)
    }
    personal = re.compile(rb"(?i)zyxwv|qwerty|number is \d{4}|\b987654321")
    assert [place for place, content in shared.items() if personal.search(content)] == []
    written["the terminal"] = f"{told} {expired.value} {capfd.readouterr()}".encode()
    assert [place for place, content in written.items() if secret.encode() in content] == []


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 39)), min_size=1, max_size=300),
    st.integers(1, 40),
)
def test_what_passes_the_gate_belongs_to_many_cases_in_several_groups(findings, n_groups):
    numbers, cases = np.array(findings * 12).T  # a case counts once, whatever it repeats
    values, groups = pd.Series(numbers, cases), np.arange(40) % n_groups

    def are_many(mask):
        n_needed = 3 if n_groups > 2 else 2
        return len(set(cases[mask])) >= 10 and len(set(groups[cases[mask]])) >= n_needed

    shown = set(common_values(values, groups).index)
    assert shown == {number for number in numbers if are_many(numbers == number)}
    inner = [n for n in set(numbers) if are_many(numbers <= n) and are_many(numbers >= n)]
    assert common_range(values, groups) == ((min(inner), max(inner)) if inner else None)


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("postgresql://ann:p/w?d@db/x?sslkey=k refused", "postgresql://db/x refused"),
        ("url='https://token@host:8/a.csv?s3cret', 403", "url='https://host:8/a.csv', 403"),
        ("abfs://files/a.csv?sig=a/b%3D.", "abfs://files/a.csv."),
        ("/cwd/https:/ann@host/a.csv?sig=1: no such file", "/cwd/https:/host/a.csv: no such file"),
        ("s3://bucket/day?.csv", None),
        ("http://127.0.0.1:5000/#/runs?view=all and models:/wide@champion", None),
    ],
)
def test_secrets_go_from_addresses_and_nothing_else_does(text, clean):
    assert without_secrets(text) == (clean or text)


def test_files_that_differ_only_in_their_queries_are_told_apart_without_a_secret():
    years = [f"https://host/export?year={year}&sig=s3cret{year}" for year in (2023, 2024)]
    signed = [f"https://host/a.csv?s={letter * 20}" for letter in "xy"]
    names = short_names([*years, *signed])
    assert list(map(names.get, years)) == ["export (year=2023)", "export (year=2024)"]
    assert list(map(names.get, signed)) == ["a.csv (1)", "a.csv (2)"]


@pytest.mark.parametrize(
    ("source", "same", "other"),
    [
        ("'https://127.0.0.1/%s'", ("a.csv?sig=1", "a.csv?sig=2"), "b.csv?sig=1"),
        ("'https://127.0.0.1/%s'", ("export?site=1", "export?site=1"), "export?site=2"),
        ("{query: SELECT 1, url: 'postgresql://%s'}", ("ann:a@db/x", "bo:b@db/x"), "ann:a@db/y"),
    ],
)
def test_specs_with_one_address_share_their_name_whatever_its_secret(source, same, other):
    for name, address in zip("abc", [*same, other], strict=True):
        Path(f"{name}.yaml").write_text(SPEC.replace("cases.csv", source % address))
    open_spec("a.yaml", to_train=True)
    assert open_spec("b.yaml").name == "wide"
    with pytest.raises(MolError, match="shared-name"):
        open_spec("c.yaml")


def test_a_schedule_does_not_hand_a_secret_to_prefect():
    options = "--predict-cron", "@daily", "--data", "https://127.0.0.1/a.csv?sig=s3cret"
    with pytest.raises(MolError, match="Put that address in the spec") as refusal:
        command("schedule", project(wide_table(5)), *options)
    assert "s3cret" not in str(refusal.value)
