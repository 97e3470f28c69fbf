"""The package works away from its checkout."""

import ast
import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT, pip_install, shell

PACKAGES = ("molcore", "molcore_schemas", "molcore_plugins", "molcore_flows")


def requirements():
    """What users install, with any extras."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for extra, lines in project["optional-dependencies"].items() if extra != "dev"]
    return [Requirement(line) for lines in (project["dependencies"], *extras) for line in lines]


def imported_packages():
    names = set()
    for folder in ("molcore", "schemas", "plugins", "flows"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    names.add(node.module)
    return {name.partition(".")[0] for name in names} - {*sys.stdlib_module_names, *PACKAGES}


def test_every_package_that_is_imported_is_declared():
    declared = {canonicalize_name(requirement.name) for requirement in requirements()}
    providers = packages_distributions()
    assert not [
        name
        for name in imported_packages()
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    ]


def test_every_dependency_has_a_lower_bound():
    assert not [str(each) for each in requirements() if not re.search("[>=]=", str(each.specifier))]


def installed_files(site):
    files = (path for package in PACKAGES for path in (site / package).rglob("*"))
    return {path.relative_to(site) for path in files if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.usefixtures("prefect_server")
def test_the_demo_runs_from_a_wheel(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = Path("dist").glob("*.whl")
    site = pip_install(wheel, tmp_path / "site")
    where = f"import {', '.join(PACKAGES)}; print({', '.join(f'{p}.__file__' for p in PACKAGES)})"
    files = shell("-c", where, program=sys.executable, PYTHONPATH=site).stdout.split()
    assert all(Path(file).is_relative_to(site) for file in files)
    result = json.loads(
        shell("demo", "--json", program=site / "bin" / "mol", PYTHONPATH=site).stdout
    )
    assert result["simulated"]
    assert result["metrics"]["mae"] < result["metrics"]["median_mae"] / 3


@pytest.mark.slow
def test_an_installation_from_git_has_every_file_of_the_packages(tmp_path):
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        pytest.skip("this is not a git checkout")
    site = pip_install(f"git+{ROOT.as_uri()}", tmp_path / "site")
    listing = [
        "git",
        "ls-tree",
        "-r",
        "--name-only",
        "HEAD",
        "molcore",
        "schemas",
        "plugins",
        "flows",
    ]
    committed = subprocess.run(listing, cwd=ROOT, check=True, capture_output=True, text=True)
    expected = {Path(name[name.index("molcore") :]) for name in committed.stdout.splitlines()}
    assert installed_files(site) == expected
    assert "train" in shell("--help", program=site / "bin" / "mol", PYTHONPATH=site).stdout
