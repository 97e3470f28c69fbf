"""What has been released keeps working. Add to these files, and never change what is in them."""

import importlib
import inspect
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generate import MODULES

from molcore import MolError
from molcore_flows._cli import app
from molcore_flows._models.bundle import Bundle, DamagedModel
from molcore_plugins import _hooks, load_registry
from molcore_schemas import Spec, load_dataset, load_spec
from molcore_schemas.internal import grade_hashes, in_holdout
from support import mol

STORED = Path(__file__).parent / "format-1"
MODELS = sorted(path.parent for path in STORED.parent.glob("format-*/**/model.json"))
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda m: f"{m.parent.name}/{m.name}")


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{module.__name__}.{name}"
            if name in (
                "Spec",
                "Dataset",
                "Cases",
                "Candidates",
                "JointProblem",
                "DataError",
                "Assessment",
            ):
                pass  # built for the user, so their constructors are not public
            elif callable(value):
                yield from parameters(f"{module.__name__}.{name}", getattr(value, "fn", value))
            owners = [
                c for c in getattr(value, "__mro__", ()) if c.__module__.startswith("molcore")
            ]
            for member in {m for c in owners for m in vars(c) if name != "Spec" and m[0] != "_"}:
                if not member.endswith("_request"):  # scikit-learn generates these
                    yield f"{module.__name__}.{name}.{member}"
                    if inspect.isroutine(found := getattr(value, member)) and callable(found):
                        yield from parameters(f"{module.__name__}.{name}.{member}", found)


def parameters(name, function):
    if function in (MolError, importlib.import_module("molcore").MolWarning):
        return
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        positional = "" if parameter.kind == parameter.KEYWORD_ONLY else f"{place}: "
        if parameter.name != "self":
            yield f"{name}({positional}{parameter.name})"


def flags(command, path="mol"):
    yield path
    if command.default_command:
        for argument in command.assemble_argument_collection():
            yield from (f"{path} {name}" for name in argument.names if name.startswith("-"))
    for name in command:
        if not name.startswith("-"):
            yield from flags(command[name], f"{path} {name}")


def public_surface():
    schema = Spec.model_json_schema()
    sections = {"Spec": schema, **schema["$defs"]}
    return {
        *python_names(),
        *flags(app),
        *(f"spec {name}.{key}" for name, part in sections.items() for key in part["properties"]),
        *(f"hook {hook}" for hook, _ in _hooks.KINDS.values()),
        *(f"{e.kind} {e.name}" for e in load_registry().entries if e.package == "maxordinal"),
    }


def test_the_public_surface_is_the_pinned_one():
    pinned = set((STORED.parent / "public_surface.txt").read_text().splitlines())
    assert not pinned - public_surface(), "released names must keep working"
    assert not public_surface() - pinned, "make these private, or pin them for good"


@each_model
def test_stored_models_predict_as_they_did(model):
    mol("predict", model.parent / "spec.yaml", "--model", model, "-o", "out.csv")
    expected = pd.read_csv(model / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[list(expected)], expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*unseen in training")
@each_model
def test_stored_models_are_written_again_without_a_path_of_ours(model):
    bundle, cases = Bundle.load(model), load_dataset(load_spec(model.parent / "spec.yaml")).cases
    bundle.save(copy := Path("copy"))
    assert np.array_equal(Bundle.load(copy).assess(cases).proba, bundle.assess(cases).proba)
    assert "molcore" not in (copy / "estimator.json").read_text()
    for part in copy.glob("*.skops"):
        assert model.name in ("la", "cd", "tri-training", "single-binary")
        assert b"molcore" not in zipfile.ZipFile(part).read("schema.json")


@pytest.mark.parametrize("name", ["model.json", "estimator.json", "arrays.npz", "cases.npz"])
def test_a_changed_digit_or_a_missing_file_is_damage(name):
    path = shutil.copytree(STORED.with_name("format-2") / "kernel", Path("model")) / name
    head, _, tail = path.read_bytes().rpartition(b"3")
    path.write_bytes(head + b"4" + tail)
    with pytest.raises(DamagedModel, match=name):
        Bundle.load(path.parent)
    path.unlink()
    with pytest.raises(DamagedModel, match=name):
        Bundle.load(path.parent)


def test_holdouts_and_worksheets_of_format_1_still_match():
    dataset, bundle = load_dataset(load_spec(STORED / "spec.yaml")), Bundle.load(STORED / "flat")
    assert (
        dataset.cases.ids[in_holdout(dataset)].tolist()
        == (STORED / "holdout.txt").read_text().split()
    )
    assert np.isin(grade_hashes(dataset), bundle.grades_known).all()
    assert dataset.y[0] == "high"
    assert dataset.cases.finding_grades("a").dropna().tolist() == ["low"]


def test_a_later_format_asks_for_an_upgrade():
    header = shutil.copytree(STORED / "flat", Path("model")) / "model.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": 99}))
    with pytest.raises(MolError, match="Upgrade maxordinal"):
        Bundle.load(header.parent)
