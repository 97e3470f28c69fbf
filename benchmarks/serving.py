"""`mol serve` beside a plain LightGBM under `mlflow models serve`, on loopback.

Both get the same JSON, of simulated cases with 28 numbers in three views. The servers take turns
in short rounds, so other load on the machine falls on all of them alike.
"""

import http.client
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from commands import MOL, run, write_wide
from harness import RESULTS, arguments, kept, print_table, timed

from molcore_flows._runtime.addresses import LOOPBACK, free_port

FOLDER = RESULTS.absolute() / "serving"
CASES, CLIENTS, ROUNDS, SOAK = 4_000, 8, 6, 50_000
RIVAL = "LightGBM under `mlflow models serve`"
MODELS = {"kernel": ("joint", "kernel"), "trees": ("joint", "trees"), "blend": ("blend", None)}


@cache
def table():
    """Grades also rise with a sum across views, or `blend` would drop its case-level model."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    write_wide(FOLDER, CASES)
    rows = pd.read_csv(path := FOLDER / f"{CASES}.csv")
    rows["grade"] = (rows["grade"] + np.sign(rows[["a3", "b3", "c3"]].sum(axis=1))).clip(0, 4)
    rows.to_csv(path, index=False)
    return rows


@cache
def bodies(size):
    """Of cases that have all three views, which is the most work for us."""
    rows = table().drop(columns=["id", "grade"]).dropna().to_dict("records")[: max(300, size)]
    batches = (rows[start : start + size] for start in range(0, len(rows), size))
    return [json.dumps({"dataframe_records": batch}).encode() for batch in batches]


def train(name):
    method, base = MODELS[name]
    spec = FOLDER / f"{name}.yaml"
    spec.write_text((FOLDER / f"{CASES}.yaml").read_text().replace("name: wide", f"name: {name}"))
    run(FOLDER, MOL, "train", spec, "--method", method, *(["--base", base] if base else []))


def train_rival():
    import lightgbm
    import mlflow.lightgbm

    data = lightgbm.Dataset(table().drop(columns=["id", "grade"]), table()["grade"])
    booster = lightgbm.train({"objective": "multiclass", "num_class": 5, "verbose": -1}, data, 100)
    mlflow.lightgbm.save_model(booster, FOLDER / "rival", pip_requirements=["lightgbm"])


def command(name):
    table()
    if name == RIVAL:
        kept(("serving", "trained", "rival"), train_rival)
        options = ["--model-uri", "rival", "--env-manager", "local"]
        return [sys.executable, "-m", "mlflow", "models", "serve", *options]
    model, _, workers = name.partition(" ")
    kept(("serving", "trained", model), train, model)
    return [MOL, "serve", model, *workers.split()]


@contextmanager
def served(name):
    """The server's port and process, once it answers."""
    port, path = free_port(), f"{Path(MOL).parent}{os.pathsep}{os.environ['PATH']}"
    process = psutil.Popen(
        [*command(name), "--port", str(port)],
        cwd=FOLDER,
        env=os.environ | {"MOL_HOME": str(FOLDER / ".mol"), "PATH": path, "OMP_NUM_THREADS": "1"},
        stdout=(log := (FOLDER / f"{port}.log").open("w")),
        stderr=log,
    )
    try:
        while not answers(port):
            if process.poll() is not None:
                sys.exit(f"{name} did not start. Its log is {log.name}")
            time.sleep(0.2)
        yield port, process
    finally:
        log.close()
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family:
            with suppress(psutil.Error):
                member.terminate()
        psutil.wait_procs(family, 30)


def answers(port):
    with suppress(ConnectionRefusedError):
        return client(port, bodies(1)[:1])


def client(port, requests):
    """The seconds that each request takes, over one connection."""

    def post(body):
        connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        reply = connection.getresponse()
        text = reply.read()
        assert reply.status == 200, text

    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
        return [timed(post, body)[0] for body in requests]


def crowd(port, requests, count):
    """The seconds in which eight clients get `count` answers between them."""
    share = list(islice(cycle(requests), count // CLIENTS))
    with ThreadPoolExecutor(CLIENTS) as pool:
        return timed(lambda: list(pool.map(client, [port] * CLIENTS, [share] * CLIENTS)))[0]


def speeds(names):
    single, (thousand,) = bodies(1), bodies(1000)
    found = {name: {"one": [], "rate": [], "thousand": []} for name in names}
    with ExitStack() as stack:
        ports = {name: stack.enter_context(served(name))[0] for name in names}
        for port in ports.values():
            crowd(port, single, 80)
        for _ in range(ROUNDS):
            for name, port in ports.items():
                found[name]["one"] += client(port, single[:200])
                found[name]["rate"].append(320 / crowd(port, single, 320))
                found[name]["thousand"] += client(port, [thousand] * 2)
    return found


def memory(name):
    """The server's resident megabytes after each tenth of the requests."""
    with served(name) as (port, process):
        levels = []
        for _ in range(10):
            crowd(port, bodies(1), SOAK // 10)
            levels.append(process.memory_info().rss / 1e6)
        return levels


def speed_rows(found):
    def figures(timings):
        one, thousand = (1000 * np.array(timings[key]) for key in ("one", "thousand"))
        return (
            np.median(one),
            np.quantile(one, 0.99),
            np.median(timings["rate"]),
            np.median(thousand),
        )

    units = "{:.1f} ms", "{:.1f} ms", "{:,.0f} /s", "{:.0f} ms"
    for name, timings in found.items():
        cells = zip(units, figures(timings), figures(found[RIVAL]), strict=True)
        ratio = "" if name == RIVAL else " ({:.2f}x)"
        yield name, *(unit.format(ours) + ratio.format(ours / its) for unit, ours, its in cells)


if __name__ == "__main__":
    chosen, _ = arguments(__doc__, [*MODELS, "memory"], 1)
    if models := [name for name in MODELS if name in chosen]:
        names = [RIVAL, *models, f"{models[-1]} --workers 2"]
        print_table(
            ["Server", "One case, median", "99th percentile", "Eight clients", "1,000 cases"],
            speed_rows(kept(("serving", *models), speeds, names)),
        )
    if "memory" in chosen:
        levels = kept(("serving", "memory"), memory, "blend")
        print_table(
            ["Requests to blend", *(f"{SOAK // 10 * n:,}" for n in (1, 2, 5, 10))],
            [["Resident memory", *(f"{levels[n - 1]:.1f} MB" for n in (1, 2, 5, 10))]],
        )
