"""Mocks of stores on loopback. Each serves the working folder."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import fsspec
import pytest

SECRET = "s3cret/47+11="
SIGNED = "?sv=1&sig=s3cret%2F47%2B11%3D"


class Store(NamedTuple):
    url: str
    asked: list[str]


@contextmanager
def unlisted(refusal=403, *, signed=False):
    """A server that gives files by name, and answers `refusal` to all else, as buckets do."""
    folder, asked = Path.cwd(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            parts = urlsplit(self.path)
            path = folder / unquote(parts.path).lstrip("/")
            if signed and dict(parse_qsl(parts.query)).get("sig") != SECRET:
                return self.answer(403)
            if not path.is_file():
                return self.answer(refusal)
            content = path.read_bytes()
            if span := re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                part = content[int(span[1]) : int(span[2]) + 1]
                return self.answer(206, part, f"bytes {span[1]}-{span[2]}/{len(content)}")
            return self.answer(200, content)

        do_HEAD = do_GET

        def answer(self, status, content=b"", span=None):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", '"0"')
            if span:
                self.send_header("Content-Range", span)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Store(f"http://127.0.0.1:{server.server_port}", asked)
        finally:
            server.shutdown()


@contextmanager
def as_s3(url):
    """Addresses of S3 lead to this mock, with dummy keys. Each of its folders is a bucket."""
    settings = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        yield


@contextmanager
def bucket(name):
    """s3://NAME, by moto, with a copy of the folder of that name."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        with as_s3(f"http://127.0.0.1:{server.get_host_and_port()[1]}"):
            (store := fsspec.filesystem("s3")).mkdir(name)
            for path in filter(Path.is_file, Path(name).rglob("*")):
                store.pipe_file(path.as_posix(), path.read_bytes())
            yield
            store.rm(name, recursive=True)  # moto's buckets outlive its servers
    finally:
        server.stop()
