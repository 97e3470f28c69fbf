"""`mol serve` beside a plain LightGBM under `mlflow models serve`, on loopback.

Both get the same cases as JSON: simulated ones, or real records. The servers take turns in short
rounds, so other load on the machine falls on all of them alike.
"""

import http.client
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
from harness import MOL, arguments, kept, print_table, timed
from serving_data import FOLDER, REAL, SIMULATED, bodies, rival_bodies, train, train_rival

from molcore_flows._runtime.addresses import LOOPBACK, free_port

CLIENTS, ROUNDS, SOAK = 8, 5, 50_000
RIVAL = "rival"
SCORERS = {SIMULATED: ["kernel", "trees"], **{name: ["auto", "trees"] for name in REAL}}


def command(data, scorer):
    if scorer == RIVAL:
        folder = kept(("serving", "trained", data, scorer), train_rival, data)
        options = ["--model-uri", folder, "--env-manager", "local"]
        return [sys.executable, "-m", "mlflow", "models", "serve", *options]
    return [*MOL, "serve", kept(("serving", "trained", data, scorer), train, data, scorer)]


@contextmanager
def served(command):
    """The server's port and process. It may not answer yet."""
    port = free_port()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = psutil.Popen(
        [*command, "--port", str(port)],
        cwd=FOLDER,
        env=os.environ | {"MOL_HOME": str(FOLDER / ".mol"), "PATH": path, "OMP_NUM_THREADS": "1"},
        stdout=(log := (FOLDER / f"{port}.log").open("w")),
        stderr=log,
    )
    try:
        yield port, process
    finally:
        log.close()
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family:
            with suppress(psutil.Error):
                member.terminate()
        psutil.wait_procs(family, 30)


def wait_for(port, process, request):
    while process.poll() is None:
        with suppress(ConnectionRefusedError):
            return client(port, [request])
        time.sleep(0.2)
    sys.exit(f"A server did not start. Its log is {FOLDER / f'{port}.log'}")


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


def speeds(data):
    """The timings of the rival's server, and of ours with each scorer."""
    commands = {name: command(data, name) for name in [RIVAL, *SCORERS[data]]}
    requests = {
        name: [(rival_bodies if name == RIVAL else bodies)(data, size) for size in (1, 1000)]
        for name in commands
    }
    found = {name: {"one": [], "rate": [], "thousand": []} for name in commands}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(served(each)) for name, each in commands.items()}
        for name, (port, process) in servers.items():
            single, thousand = requests[name]
            wait_for(port, process, thousand[0])
            crowd(port, single, 80)
        for _ in range(ROUNDS):
            for name, (port, _) in servers.items():
                single, thousand = requests[name]
                found[name]["one"] += client(port, single[:60])
                found[name]["rate"].append(120 / crowd(port, single, 120))
                found[name]["thousand"] += client(port, thousand[:1] * 2)
    return found


def memory():
    """The server's resident megabytes after each tenth of the requests."""
    requests = bodies(SIMULATED, 1)
    with served(command(SIMULATED, "trees")) as (port, process):
        wait_for(port, process, requests[0])
        levels = []
        for _ in range(10):
            crowd(port, requests, SOAK // 10)
            levels.append(process.memory_info().rss / 1e6)
        return levels


def figures(timings):
    one, thousand = (1000 * np.array(timings[key]) for key in ("one", "thousand"))
    return np.array([np.median(one), np.median(timings["rate"]), np.median(thousand)])


def speed_rows(names):
    units = "{:.1f} ms", "{:,.0f} /s", "{:.0f} ms"
    for data in names:
        found = kept(("serving", "speeds", data), speeds, data)
        for scorer in SCORERS[data]:
            ours = figures(found[scorer])
            cells = zip(units, ours, ours / figures(found[RIVAL]), strict=True)
            shown = (f"{ratio:.2f}x ({unit.format(figure)})" for unit, figure, ratio in cells)
            yield data, f"`{scorer}`", *shown


if __name__ == "__main__":
    chosen, _ = arguments(__doc__, [*SCORERS, "memory"], 1)
    if names := [name for name in SCORERS if name in chosen]:
        measures = ["Time for one case", "Rate with eight clients", "Time for 1,000 cases"]
        print_table(["Data", "Scorer", *measures], speed_rows(names))
    if "memory" in chosen:
        levels = kept(("serving", "memory"), memory)
        print_table(
            ["Requests", *(f"{SOAK // 10 * n:,}" for n in (1, 2, 5, 10))],
            [["Resident memory", *(f"{levels[n - 1]:.1f} MB" for n in (1, 2, 5, 10))]],
        )
