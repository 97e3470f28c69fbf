import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from molcore import LocalApproximationMOL, MolError
from molcore.columns import type_named
from molcore.datasets import make_synthetic
from molcore.decisions import decision_type
from molcore.internal import dump_estimator, load_estimator, temporary_registrations
from molcore.pieces import cutter_for
from molcore_flows._fitting.recipe import Recipe
from molcore_plugins import BaseClassifier, Criterion, Cutter, Loss, load_registry
from molcore_plugins.internal import trusted_types
from molcore_plugins.testing import check_plugin
from molcore_schemas import load_spec
from support import command, pip_install, project, shell, wide_table

HEAD = "from molcore_plugins import Loss, hookimpl\n"
MODULES = {
    "no_import": "import not_installed_anywhere",
    "half_works": HEAD
    + "@hookimpl\ndef molcore_base_classifiers(): raise RuntimeError('boom')\n"
    + "@hookimpl\ndef molcore_losses(): return [Loss('mse', max), Loss('fine', max)]\n",
    "own_decision": "from molcore.decisions import Decision, register\n"
    + "@register\nclass Never(Decision): key = 'never'\n",
    "own_cutter": "from molcore.pieces import Lines\nclass Verses(Lines): name = 'verses'\n",
    "own_type": "from molcore import columns\n"
    + "@columns.register\nclass Depth(columns.type_named('number')): name = 'depth'\n",
    "misspelt": HEAD + "@hookimpl\ndef molcore_loses(): return []\n",
}


@pytest.fixture(autouse=True)
def no_lasting_registrations():
    with temporary_registrations():
        yield
    for name in MODULES:  # so that each registers again when it is next imported
        sys.modules.pop(name, None)


@pytest.fixture(scope="module")
def faulty_site(tmp_path_factory):
    source = tmp_path_factory.mktemp("mol-faulty")
    for name, code in MODULES.items():
        (source / f"{name}.py").write_text(code)
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "mol-faulty"\nversion = "1"\n[project.entry-points.molcore]\n'
        + "".join(f'{name} = "{name}"\n' for name in MODULES)
        + '[tool.hatch.build.targets.wheel]\ninclude = ["*.py"]\n'
    )
    return pip_install(source, tmp_path_factory.mktemp("site"))


def test_failing_plugins_are_reported_and_break_nothing_else(faulty_site, monkeypatch):
    monkeypatch.syspath_prepend(faulty_site)
    registry = load_registry()
    errors = {failure.entry_point: failure.error for failure in registry.failures}
    assert "not_installed_anywhere" in errors["no_import"]
    assert "boom" in errors["half_works"]
    assert "molcore_loses" in errors["misspelt"]
    assert [registry.get("loss", name).name for name in ("mae", "fine")] == ["mae", "fine"]
    with pytest.raises(MolError, match="both maxordinal and mol-faulty"):
        registry.get("loss", "mse")


def test_a_missing_name_is_told_of_the_plugins_that_failed(faulty_site, monkeypatch):
    monkeypatch.syspath_prepend(faulty_site)
    for ask in (decision_type, type_named, partial(cutter_for, type_name="text")):
        with pytest.raises(MolError, match=r"'no_import' of mol-faulty failed.*not_installed"):
            ask("wanted")


def test_a_class_that_registers_itself_has_its_package_and_version(faulty_site, monkeypatch):
    monkeypatch.syspath_prepend(faulty_site)
    registry = load_registry()
    theirs = registry.entry("decision", "never")
    assert (theirs.package, theirs.version) == ("mol-faulty", "1")
    assert theirs.offer is decision_type("never")
    assert registry.entry("column type", "number").package == "maxordinal"
    assert registry.entry("cutter class", "lines").package == "maxordinal"
    assert "decision" not in {entry.kind for entry in registry.entries}


@pytest.mark.parametrize(
    "keys",
    [
        "decide: {never: {}}",
        "columns: {kind: {type: text, pieces: verses}}",
        "columns: {a1: depth}",
    ],
)
def test_a_plugins_decision_cutter_or_type_is_needed_and_fingerprinted(
    keys, faulty_site, monkeypatch
):
    monkeypatch.syspath_prepend(faulty_site)
    recipe = Recipe.of_spec(load_spec(project(wide_table(5), keys)))
    assert (recipe.needs, recipe.versions["mol-faulty"]) == ({"mol-faulty": "1"}, "1")
    assert Recipe.of_spec(load_spec(project(wide_table(5)))).needs == {}


def test_a_built_in_name_imports_no_plugin(monkeypatch):
    monkeypatch.delattr("molcore._registry.import_plugins")
    assert decision_type("flag").key == "flag"
    assert type_named("tags").name == "tags"
    assert cutter_for("lines", "text").name == "lines"


def test_the_listing_says_where_each_came_from(faulty_site):
    done = shell("plugins", PYTHONPATH=faulty_site, expect=2)
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["loss", "fine", "mol-faulty", "1"] in rows
    assert ["base", "frank-hall", "maxordinal"] in [row[:3] for row in rows]
    assert "'no_import' of mol-faulty failed" in done.stderr


def test_an_unknown_name_gets_close_matches():
    with pytest.raises(MolError, match="Did you mean 'frank-hall'"):
        load_registry().get("base", "frankhall")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "name", [e.name for e in load_registry().entries if e.package == "maxordinal"]
)
@pytest.mark.slow
def test_every_built_in_conforms(name):
    assert check_plugin(name) is None


@pytest.mark.slow
def test_the_example_plugin_conforms(example_plugin, monkeypatch, capsys):
    monkeypatch.syspath_prepend(example_plugin)
    assert not command("plugins", "check", "mol-forest")
    lines = capsys.readouterr().out.splitlines()
    offers = ("forest", "cautious", "case-forest", "trigrams", "windows")
    assert {tuple(line.split()[:2]) for line in lines} == {("ok", name) for name in offers}


class Overlong(Cutter):
    """Counts bytes where it should count characters."""

    name = "overlong"

    def cut(self, cell):
        yield (0, len(cell.encode())), cell


@pytest.mark.parametrize(
    ("plugin", "failure"),
    [
        (
            BaseClassifier("lazy", DummyClassifier, {"depth": [1]}),
            "(?s)search space.*learns a simple problem.*learns under joint",
        ),
        (Loss("odd", lambda y, k: (y - k) % 2), "must not cost less"),
        (Overlong(), "ends after its text"),
        (Criterion("dice", lambda c: np.random.default_rng().random(len(c))), "pick differently"),
    ],
)
def test_the_kit_catches_faults(plugin, failure):
    with pytest.raises(AssertionError, match=failure):
        check_plugin(plugin)


class Stranger(ClassifierMixin, BaseEstimator):
    def __setstate__(self, state):
        Path("ran").touch()


def test_a_type_is_not_trusted_because_the_file_lists_it(monkeypatch):
    monkeypatch.setitem(sys.modules, Stranger.__module__, sys.modules.get(__name__))
    with pytest.raises(MolError, match="Stranger"):
        load_estimator(dump_estimator(Stranger()), trusted_types)
    assert not Path("ran").exists()


def test_a_malformed_list_of_trusted_types_fails_in_its_own_plugin():
    with pytest.raises(TypeError, match="list of classes"):
        BaseClassifier("near", KNeighborsClassifier, trusted=KNeighborsClassifier)


def test_a_base_that_takes_no_weights_gets_repeated_rows():
    data = make_synthetic("H2,5H2,5", 120, random_state=0)
    weights = np.arange(120) % 2 + 2
    model = LocalApproximationMOL(KNeighborsClassifier(), random_state=0)
    whole, scaled = (
        model.fit(data.cases, data.y, w).predict_proba(data.cases) for w in (weights, weights / 7)
    )
    assert np.allclose(whole, scaled)
    assert not np.allclose(whole, model.fit(data.cases, data.y).predict_proba(data.cases))
