"""The manual's examples run, page by page, on the demo's files, and what it names exists."""

import importlib
import inspect
import json
import re
import shlex
import shutil
import sys
import types
from contextlib import chdir
from pathlib import Path

import generate
import pytest
import yaml

from molcore_flows import load_model
from molcore_flows._cli import app
from molcore_flows._demo import write_demo
from molcore_schemas import Spec
from molcore_schemas._spec.loading import parse_spec
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

FEW_CASES = 200
MANY_CASES = 640
NEEDS_MANY_CASES = {"python.md"}
"""The pages whose examples count on the size of the demo."""
TRAIN = "mol train spec.yaml"
"""Of the pages whose first command is this, one runs it and the others get a copy of its result."""


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands_in(code):
    return re.findall(r"(?m)^mol .*", code)


def commands_run_by(page):
    return [
        line for language, code in blocks(page) if language == "sh" for line in commands_in(code)
    ]


def run(command):
    assert not app(shlex.split(command, comments=True)[1:], exit_on_error=False)


def write_project(n_cases):
    """Write the demo into the working folder, with a base that is quick to fit."""
    shutil.copytree(write_demo(Path("demo"), n_cases).parent, Path(), dirs_exist_ok=True)
    Path("spec.yaml").write_text(Path("spec.yaml").read_text() + "model: {base: kernel}\n")


@pytest.fixture(scope="session")
def trained_project(tmp_path_factory, empty_home, prefect_server):
    """A folder with the demo, in which `TRAIN` has been run."""
    folder = tmp_path_factory.mktemp("trained")
    shutil.copytree(empty_home, folder / ".mol")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOL_HOME", str(folder / ".mol"))
        patch.setenv("MOL_CACHE", str(folder / ".cache"))
        write_project(MANY_CASES)
        run(TRAIN)
    return folder


def run_examples(page, monkeypatch, already_run=()):
    script = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)
    for language, code in blocks(page):
        for command in commands_in(code):
            if language != "sh":  # it would run for ever, or needs what the page has not made
                assert app.parse_args(shlex.split(command, comments=True)[1:], exit_on_error=False)
            elif command not in already_run:
                run(command)
        if language == "python":
            exec(code, vars(script))
        elif language == "yaml" and code.startswith("name:"):
            assert parse_spec(code).views
        elif language == "yaml":
            assert set(yaml.safe_load(code)) <= set(Spec.model_fields)
        elif language == "json":
            reply = load_model("models:/demo/1").predict(json.loads(code))
            assert reply.loc[0, ["grade", "driver", "finding"]].tolist() == ["replace", "crack", 1]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


WITH_COMMANDS = [page for page in PAGES if commands_run_by(page)]


@each_of([page for page in PAGES if blocks(page) and page not in WITH_COMMANDS])
@pytest.mark.slow
def test_examples_that_need_no_server_run(page, monkeypatch):
    write_project(MANY_CASES if page.name in NEEDS_MANY_CASES else FEW_CASES)
    run_examples(page, monkeypatch)


@each_of([page for page in WITH_COMMANDS if commands_run_by(page)[0] != TRAIN])
@pytest.mark.usefixtures("prefect_server")
def test_examples_with_commands_run(page, monkeypatch):
    write_project(FEW_CASES)
    run_examples(page, monkeypatch)


@each_of([page for page in WITH_COMMANDS if commands_run_by(page)[0] == TRAIN])
def test_examples_that_start_with_a_training_run(page, monkeypatch, trained_project):
    shutil.copytree(trained_project, Path(), dirs_exist_ok=True)
    run_examples(page, monkeypatch, already_run=[TRAIN])


@each_of([*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_each_page_once_under_four_headings():
    manual = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    assert re.findall(r"(?m)^### (.*)", manual) == ["Start", "How to", "Reference", "Background"]
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", manual)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


@pytest.mark.parametrize("name", ["architecture.md", "model-format.md"])
def test_the_paths_that_a_page_names_exist(name):
    page = (ROOT / "docs" / name).read_text("utf-8")
    paths = re.findall(r"`([\w.]+/[\w./-]*)`", page)
    assert paths
    assert not [path for path in paths if not (ROOT / path).exists()]


def test_the_pages_that_the_source_names_exist():
    folders = ("molcore", "schemas", "plugins", "flows", "benchmarks")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    text = "".join(path.read_text("utf-8") for path in [*sources, ROOT / "prefect.yaml"])
    assert set(re.findall(r"docs/([\w-]+\.md)", text)) <= {page.name for page in PAGES}


def test_the_tutorial_shows_the_example_plugin_as_it_is():
    source = (ROOT / "examples/mol-forest/mol_forest.py").read_text()
    assert ("python", source) in blocks(ROOT / "docs/plugins.md")


def test_every_key_of_the_spec_is_described():
    schema, page = Spec.model_json_schema(), (ROOT / "docs/spec.md").read_text("utf-8")
    for linked in set(re.findall(r"\]\(([\w-]+\.md)", page)):
        page += (ROOT / "docs" / linked).read_text("utf-8")
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    missing = {key for key in keys if f"`{key}`" not in page}
    assert not missing, "describe these, in backticks, in docs/spec.md or a page that it links to"


@pytest.mark.parametrize("name", generate.PAGES)
def test_generated_pages_are_up_to_date(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == generate.PAGES[name](), "run: make docs"


@pytest.fixture(scope="module")
def api():
    return (ROOT / "docs/api.md").read_text("utf-8")


def entries_of(api):
    """Each name in the API reference, with the text under its heading."""
    return re.findall(r"(?ms)^### (\w+)\n\n(.*?)(?=^##|\Z)", api)


def members_in(text):
    """The names whose signatures start a paragraph, outside the docstrings."""
    return re.findall(r"(?m)^`(\w+)(?:\(.*?\))?`(?::|$)", re.sub(r"(?s)```.*?```", "", text))


def test_the_api_gives_the_contract_of_estimators_once(api):
    contract = api.partition("## What every estimator has")[2].partition("## molcore\n")[0]
    shared = {"assess", "capabilities", "fit", "predict", "predict_proba", "score", "summary"}
    assert shared <= set(members_in(contract))

    entries = dict(entries_of(api))
    estimators = re.findall(r"`([A-Z]\w+)`", contract.partition("Each has")[0])
    assert len(estimators) >= 9
    added = {name: members_in(entries[name])[1:] for name in estimators}
    assert added.pop("PointsMOL") == ["assess", "table", "totals"]
    assert not any(added.values())


def test_the_api_gives_a_plain_signature_for_each_name(api):
    for name, text in entries_of(api):
        signature = re.match(r"`(.*?\))`", text)
        assert signature, name
        assert name in generate.MADE_BY or f"{name}(" in signature[1], name
        assert not re.search(r"Annotated|Parameter\(|\*arguments| at 0x", signature[1]), name


def test_the_api_has_every_public_class_and_function(api):
    listed = {name for name, _ in entries_of(api)}
    for module in map(importlib.import_module, set(generate.MODULES) - set(generate.ONLY)):
        for name in module.__all__:
            value = getattr(module, name)
            is_flow = hasattr(value, "fn")
            assert name in listed or not (
                is_flow or inspect.isclass(value) or inspect.isfunction(value)
            )


def test_the_api_has_nothing_inherited_or_internal(api):
    for noise in (
        "Alias for field number",
        "is described under",
        "explain(",
        ":class:",
        "_request",
    ):
        assert noise not in api
    internal = {"check_base", "like", "require_order", "search", "values_of", "with_views"}
    assert not internal & set(members_in(api))
