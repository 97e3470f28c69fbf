"""The package works away from its checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, pip_install, shell

PACKAGES = ("molcore", "molcore_schemas", "molcore_plugins", "molcore_flows")


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installation(source, tmp_path):
    if source == "wheel":
        build = [
            sys.executable,
            "-m",
            "build",
            "--wheel",
            "--no-isolation",
            "--outdir",
            "dist",
            ROOT,
        ]
        subprocess.run(build, check=True, capture_output=True)
        (origin,) = Path("dist").glob("*.whl")
    elif (ROOT / ".git").exists() and shutil.which("git"):
        origin = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = pip_install(origin, tmp_path / "site")
    where = f"import {', '.join(PACKAGES)}; print({', '.join(f'{p}.__file__' for p in PACKAGES)})"
    files = shell("-c", where, program=sys.executable, PYTHONPATH=site).stdout.split()
    assert all(Path(file).is_relative_to(site) for file in files)
    result = json.loads(
        shell("demo", "--json", program=site / "bin" / "mol", PYTHONPATH=site).stdout
    )
    assert result["simulated"]
    assert result["metrics"]["mae"] < result["metrics"]["median_mae"] / 3
