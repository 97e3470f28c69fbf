"""The manual's examples run, page by page, on the demo's files."""

import json
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import generate
import pytest
import yaml

from molcore_flows._cli import app
from molcore_flows._demo import write_demo
from molcore_flows._grading.model import Model
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._runtime.tracking import Tracker
from molcore_schemas import Spec
from molcore_schemas._spec.loading import parse_spec
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
@pytest.mark.usefixtures("prefect_server")
def test_examples_run(page, monkeypatch):
    n_cases = 200 if page.name in ("methods.md", "active-learning.md") else 640
    shutil.copytree(write_demo(Path("demo"), n_cases).parent, Path(), dirs_exist_ok=True)
    Path("spec.yaml").write_text(Path("spec.yaml").read_text() + "model: {base: kernel}\n")
    script = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)
    for language, code in blocks(page):
        commands = [
            shlex.split(line, comments=True)[1:] for line in re.findall(r"(?m)^mol .*", code)
        ]
        for command in commands:
            if language == "sh":
                assert not app(command, exit_on_error=False)
            else:  # it would run for ever, or needs what the page has not made
                assert app.parse_args(command, exit_on_error=False)
        if language == "python":
            exec(code, vars(script))
        elif language == "yaml" and code.startswith("name:"):
            assert parse_spec(code).views
        elif language == "yaml":
            assert set(yaml.safe_load(code)) <= set(Spec.model_fields)
        elif language == "json":
            reply = Model(ModelRegistry(Tracker(), "demo").load(1)).predict(json.loads(code))
            assert reply.loc[0, ["grade", "driver", "finding"]].tolist() == ["replace", "crack", 1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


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
