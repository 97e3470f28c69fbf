"""A registry with versions in it, and clients and receivers on loopback."""

import json
import os
import re
import shutil
import threading
import urllib.error
import urllib.request
import zipfile
from contextlib import contextmanager, suppress
from http.server import (
    BaseHTTPRequestHandler,
    HTTPServer,
    SimpleHTTPRequestHandler,
    ThreadingHTTPServer,
)
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from mlflow import MlflowClient

from molcore_flows import load_model
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._runtime.tracking import Tracker
from support import ROOT, eventually, read_until

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SEVERE_CASE = {"cases": [{"id": "007", "a": [{"a1": 2.5, "a2": 1}], "b": []}]}


def registry(empty_home, *methods):
    """The model `wide`, with a version of each pinned model. The first is champion."""
    shutil.copytree(empty_home, os.environ["MOL_HOME"], dirs_exist_ok=True)
    models = ModelRegistry(Tracker(), "wide")
    pinned = {name: load_model(ROOT / "tests" / "format-1" / name) for name in set(methods)}
    for method in methods:
        with models.tracker.run("wide", "train") as run:
            run.log({"method": method, "train_cases": 1200}, {"mae": 0.25})
            cases = pinned[method].reader.read(SEVERE_CASE).cases
            models.register(pinned[method].bundle, run, {"fingerprint": method}, cases)
    models.promote(1, {})
    return models


def mlflow_client():
    """MLflow's own client, on the store in the home folder."""
    return MlflowClient(f"sqlite:///{os.environ['MOL_HOME']}/mlflow.db")


def runs(where=""):
    """The runs of the experiment `wide`."""
    client = mlflow_client()
    return client.search_runs([client.get_experiment_by_name("wide").experiment_id], where)


def folder_of(models, number):
    return Path(unquote(urlsplit(models.versions()[number].source).path))


def damage(models, number):
    (path,) = folder_of(models, number).rglob("cases.npz")
    path.write_bytes(path.read_bytes()[:40])


def everything_written():
    """The content of each file in the home folder, with that of an archive's members after it."""
    contents = {}
    for path in filter(Path.is_file, Path(".mol").rglob("*")):
        contents[path] = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents[path] += b"".join(map(archive.read, archive.namelist()))
    return contents


def fetch(url, body=None, **headers):
    try:
        reply = DIRECT.open(urllib.request.Request(url, body, headers), timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


def post(url, body, content_type="application/json", **headers):
    data = (body if isinstance(body, str) else json.dumps(body)).encode()
    status, text = fetch(url, data, **{"Content-Type": content_type}, **headers)
    return status, json.loads(text)


def wait_for(url):
    def answers():
        with suppress(OSError):
            return fetch(url)[0] == 200

    eventually(answers)


def address(process):
    """The URL of /invocations, once `mol serve` answers."""
    url = re.search(r"http:\S+invocations", read_until(process.stdout, "Serving"))[0]
    wait_for(url.replace("invocations", "ping"))
    return url


@contextmanager
def signed_folder(signature):
    """The address of the working folder, which answers only to the query sig=`signature`."""

    class Bucket(SimpleHTTPRequestHandler):
        def send_head(self):
            if dict(parse_qsl(urlsplit(self.path).query)).get("sig") == signature:
                return super().send_head()
            return self.send_error(403)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def webhook(status=200, fields=None):
    """A receiver's address, and the messages that it has got. It may know only some `fields`."""
    messages = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            known = set(body) <= set(fields or body)
            if known:
                messages.append(body)
            self.send_response(status if known else 400)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook/s3cret-path", messages
        server.shutdown()
