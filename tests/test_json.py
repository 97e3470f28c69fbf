"""What `--json` prints is a promise: a later version may add keys, and keeps those that are pinned.

`json-shapes.json` has the keys of each command's result, with the type of each value.
"""

import json
from pathlib import Path

import pytest

import kitchens
from support import QUICK, mol, project, wide_table

PINNED = Path(__file__).with_name("json-shapes.json")
FLAG = "decide: {flag: {at_least: high, miss_rate: 0.2}}\n"


def graded_table(n_cases):
    table = wide_table(n_cases)
    table.loc[:29, "grade"] = None
    return table


def commands():
    """Each command in turn, after the files that it needs have been written."""
    spec = project(graded_table(200), QUICK + FLAG)
    yield f"validate {spec}"
    yield f"train {spec}"
    yield f"retrain {spec}"
    project(graded_table(320), QUICK + FLAG)
    yield f"retrain {spec} --accept unit-change"
    yield f"predict {spec} -o grades.csv --findings findings.csv"
    yield f"predict {spec} -o worklist.csv --top 5 --set a1=1"
    yield f"evaluate {spec} --by kind"
    yield f"explain {spec} 0040 --set a1=2"
    yield f"suggest {spec} -o sheet.csv -n 3"
    yield f"audit {spec} -o audit.csv -n 3"
    yield f"review {spec} --status"
    yield f"compare {spec} --methods joint:kernel,standard --bases svm --repeats 2"
    yield f"simulate {spec} --start 20 --batch 20 --labels 40 --repeats 2"
    yield f"train {spec} --method points"
    yield f"points {spec} --model 3"
    yield f"models {spec}"
    yield f"models prune {spec} --keep 0 --dry-run"
    yield "plugins"
    spec = kitchens.project(*kitchens.simulated(n_kitchens=20, n_visits=160))
    yield f"retrain {spec} --data-dir ."
    yield f"forecast {spec} --on 2022-01-03 -o next.csv --top 3"


def shape(value, path=""):
    """Each path into a JSON value, with the type that lies there."""
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {f"{path}: list"}.union(*(shape(item, f"{path}[]") for item in value))
    names = {bool: "boolean", int: "number", float: "number", str: "text"}
    return {f"{path}: {names.get(type(value), 'null')}"}


def lost(pinned, found):
    """A key that was pinned as null must stay, and may have a value."""
    as_null = {f"{each.rpartition(': ')[0]}: null" for each in found}
    return set(pinned) - found - as_null


@pytest.mark.usefixtures("prefect_server")
def test_every_command_keeps_the_keys_and_types_of_its_json():
    pinned = json.loads(PINNED.read_text())
    found = {command: shape(mol(*command.split())) for command in commands()}
    assert list(found) == list(pinned)
    assert {command: lost(pinned[command], found[command]) for command in found} == {
        command: set() for command in found
    }
