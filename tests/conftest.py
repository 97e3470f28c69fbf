import gc
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# As in `mol`: with these libraries loaded, the default collector takes a quarter of the time.
gc.set_threshold(200_000)
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("startup"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Prefect reads its settings on import, so the address is fixed now and the server started later.
with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{probe.getsockname()[1]}/api"
PREFECT_HOME = Path(__file__).parent.parent / ".pytest_cache" / "prefect"
PREFECT_HOME.mkdir(parents=True, exist_ok=True)
os.environ["PREFECT_HOME"] = str(PREFECT_HOME)
# The tests already fill the cores, and each worker of a pool spends seconds on imports.
os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"
os.environ["PREFECT_LOGGING_TO_API_ENABLED"] = "false"
os.environ.pop("MLFLOW_TRACKING_URI", None)

import molcore_flows  # noqa: E402, F401  (turns telemetry off)


def pytest_collection_modifyitems(items):
    # These mostly wait for a clock or a server, which other tests can use, unless they come last.
    items.sort(key=lambda item: item.path.name != "test_unattended.py")
    for item in items:
        if {"mlflow_store", "prefect_server", "postgres", "browser", "public_data"} & set(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOL_HOME", str(tmp_path / ".mol"))
    monkeypatch.setenv("MOL_CACHE", str(tmp_path / ".cache"))
    if {"mlflow_store", "prefect_server"} & set(request.fixturenames):
        shutil.copytree(request.getfixturevalue("empty_home"), tmp_path / ".mol")


@pytest.fixture
def mlflow_store():
    """The test's home folder starts with an empty store of MLflow. A Prefect server implies it."""


@pytest.fixture(scope="session")
def empty_home(tmp_path_factory):
    """Creating MLflow's store takes seconds, so tests start from a copy of one."""
    from molcore_flows._runtime.tracking import local_store

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOL_HOME", str(home := tmp_path_factory.mktemp("home")))
        local_store()
    return home


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("MOL_DATA"):
        pytest.skip("MOL_DATA does not name the folder of public data sets")
    return Path(os.environ["MOL_DATA"])


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    from molcore_flows._runtime.databases import laid_out
    from molcore_flows._runtime.processes import Server
    from molcore_flows._runtime.temporary_prefect import ONLY_RECORDING

    url, folder = os.environ["PREFECT_API_URL"], tmp_path_factory.mktemp("prefect")
    port = url.split(":")[2].removesuffix("/api")
    env = {"PREFECT_HOME": str(folder), **ONLY_RECORDING}
    with laid_out(folder / "prefect.db", "prefect"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOL_HOME", str(folder))
        command = ["-m", "prefect", "server", "start", "--no-services", "--port", port]
        server = Server("Prefect", command, url, env)
        server.wait_until_ready()
    yield url
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all()
    APILogWorker.drain_all()
    server.stop()


@pytest.fixture(scope="session")
def example_plugin(tmp_path_factory):
    """The folder into which pip has installed the example plugin."""
    from support import ROOT, pip_install

    return pip_install(ROOT / "examples" / "mol-forest", tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def postgres():
    """The URL of a real PostgreSQL on loopback, whose user has a password and creates databases."""
    from molcore_flows._runtime.addresses import free_port
    from support import needs

    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    needs(initdb, "PostgreSQL's initdb is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    port, password = free_port(), "s3cret-pw-4711"
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "-U", "mol", "-A", "scram-sha-256", "--pwfile", "password")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
        run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        yield f"postgresql+psycopg://mol:{password}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def browser(playwright, request):
    """A real Chromium, or Firefox if a test's parameter says so, driven by Playwright."""
    from support import needs

    if getattr(request, "param", "chromium") == "firefox":
        program = shutil.which("firefox-esr") or shutil.which("firefox")
        needs(program, "firefox is not on PATH")
        started = playwright.firefox.launch(channel="moz-firefox", executable_path=program)
    else:
        needs(program := shutil.which("chromium"), "chromium is not on PATH")
        started = playwright.chromium.launch(executable_path=program)
    yield started
    started.close()
