"""Simulated projects, and ways to run `mol` on them."""

import io
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image

from molcore.errors import collected_warnings

ROOT = Path(__file__).parent.parent
MOL = str(Path(sys.executable).with_name("mol"))
SLOW_IMPORTS = [
    "molcore_flows._cli",
    "molcore_flows.flows",
    "molcore_flows._training.steps",
    "molcore_flows._training.gate",
    "molcore_flows._report.charts",
    "molcore_plugins._builtin",
    "matplotlib.figure",
    "mlflow.pyfunc",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "pandera.pandas",
    "prefect.flow_engine",
    "prefect.task_engine",
    "hypothesis.strategies",
    "pytest",
]
SCALE = ["low", "medium", "high"]
SPEC = """\
name: wide
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  a: {features: [a1, a2]}
  b: {features: [b1, kind]}
"""
QUICK = "model: {base: kernel}\n"


def needs(present, reason):
    """Skip a test whose tool is missing. In CI nothing may be missing, so there it fails."""
    in_ci = os.environ.get("CI")
    if not present:
        (pytest.fail if in_ci else pytest.skip)(reason)
    if os.environ.get("MOL_TEST_LIGHT") and not in_ci:
        pytest.skip("it needs PostgreSQL, torch or a browser, which `CI=true make test` uses")


def needs_torch():
    needs(
        find_spec("torch") and find_spec("transformers"), "the extra `pretrained` is not installed"
    )


def picture(path, striped, seed):
    """Simulated noise, with or without stripes. Returns the path as text."""
    pixels = np.random.default_rng(seed).integers(128, size=(56, 56))
    pixels += 127 * striped * (np.arange(56) // 4 % 2)
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return str(path)


def wide_table(n, seed=0, start=0):
    """Simulated. View a is absent in a fifth of the cases, and view b in another fifth."""
    rng = np.random.default_rng(seed)
    a1, a2, b1 = rng.normal(size=(3, n)).round(3)
    kind, which = rng.choice(["round", "flat"], n), rng.integers(5, size=n)
    scores = np.array([a1 + a2 / 2, b1 + (kind == "flat") / 2]) + rng.normal(0, 0.2, (2, n))
    scores[0, which == 0] = scores[1, which == 1] = -9
    table = pd.DataFrame({"id": [f"{i:04d}" for i in range(start, start + n)]})
    table = table.assign(a1=a1, a2=a2, b1=b1, kind=kind)
    table.loc[which == 0, ["a1", "a2"]] = np.nan
    table.loc[which == 1, ["b1", "kind"]] = np.nan
    return table.assign(grade=np.array(SCALE)[np.searchsorted([0.2, 1.1], scores.max(axis=0))])


def project(table, extra=QUICK, folder=Path()):
    table.to_csv(folder / "cases.csv", index=False)
    (folder / "spec.yaml").write_text(SPEC + extra)
    return str(folder / "spec.yaml")


def fitted(spec):
    """The model of a spec's training side, with the split and the recipe."""
    from molcore_flows._data import InMemory
    from molcore_flows._fitting.recipe import Recipe

    data, recipe = InMemory(spec), Recipe.of_spec(spec)
    parts = data.split(recipe)
    with collected_warnings():
        return data.fit(parts, recipe, {}), parts, recipe


def store_model(spec, folder):
    """Trains as `mol train` does, with no MLflow. Returns the scored model and the split."""
    from molcore_flows._fitting.fitting import refit_on_all
    from molcore_flows._training.packing import pack

    scored, parts, recipe = fitted(spec)
    served = scored
    if spec.refit and parts.n_informative > parts.n_used:
        with collected_warnings():
            served, _ = refit_on_all(scored, recipe, parts.dataset)
    pack(scored, served, recipe, parts, {}).save(folder)
    return scored, parts


def command(*arguments):
    """Runs `mol` in this process, for speed. Returns its exit code, or None for success."""
    from molcore_flows._cli import app

    return app(list(map(str, arguments)), exit_on_error=False)


def mol(*arguments):
    """A command's JSON."""
    with redirect_stdout(io.StringIO()) as out:
        command(*arguments, "--json")
    return json.loads(out.getvalue())


def shell(*arguments, expect=0, program=MOL, **env):
    """A command as a user runs it. A variable that is None is unset."""
    done = subprocess.run(
        [program, *map(str, arguments)], env=_with(env), capture_output=True, text=True, timeout=400
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


@contextmanager
def running(*arguments, program=MOL, **env):
    with subprocess.Popen(
        [program, *map(str, arguments)],
        env=_with(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(60)


def kill_at(words, *arguments):
    """SIGKILL a command once it says `words`. It is forked, with the slow imports done."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SLOW_IMPORTS)
    ours, theirs = socket.socketpair()
    process = context.Process(target=_main, args=(arguments, dict(os.environ), theirs))
    with theirs:
        process.start()
    with ours, ours.makefile() as lines:
        read_until(lines, words)
        process.kill()
        process.join()


def _main(arguments, env, output):
    from molcore_flows._cli import main

    os.environ.update(env)
    os.dup2(output.fileno(), 2)
    sys.argv = ["mol", *arguments]
    main()


def _with(env):
    return {k: str(v) for k, v in (os.environ | env).items() if v is not None}


def read_until(lines, words):
    seen = []
    for line in lines:
        seen.append(line)
        if words in line:
            return line
    raise AssertionError(f"{words!r} never came:\n{''.join(seen)}")


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


def all_ended(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return eventually(lambda: not any(map(alive, processes)), 40)


def pip_install(source, target):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return target


def flow_states(run_ids):
    from prefect import get_client

    with get_client(sync_client=True) as client:
        return [client.read_flow_run(run_id).state.type.value for run_id in run_ids]
