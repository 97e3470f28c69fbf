"""The front page of `mol ui`, and how it waits for its servers."""

import socket
import threading
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection, HTTPException
from urllib.parse import parse_qs

import pytest
from starlette.testclient import TestClient

from molcore_flows._runtime import processes
from molcore_flows._runtime.addresses import LOOPBACK, address, free_port, listening
from molcore_flows._runtime.processes import Server
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._serving import dashboards
from molcore_flows._serving.front import front_page
from molcore_flows._serving.proxy import serving
from operating import registry

FROM_A_CHAT = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}


@pytest.fixture
def models(empty_home, mlflow_store):
    models = registry(empty_home, "joint", "joint", "joint")
    for number in (1, 2):
        run = models.versions()[number].run_id
        models.client.log_text(run, f"<h1>Report {number}</h1>", "report.html")
    return models


def app_of(models, token=None):
    return front_page(models.tracker, {"Prefect": "http://prefect"}, lambda url, _: url, token)


def visitor(app, host=LOOPBACK):
    return TestClient(app, base_url=f"http://{host}:5005", follow_redirects=False)


def test_the_same_links_lead_to_whichever_version_is_champion(models):
    pages = visitor(app_of(models))
    for number in (1, 2):
        models.promote(number, {})
        assert f"The champion is version {number}" in pages.get("/").text
        report = pages.get("/models/wide/report", headers=FROM_A_CHAT)
        assert report.text == f"<h1>Report {number}</h1>"
        assert report.headers["cache-control"] == "no-store"
        assert "default-src 'none'" in report.headers["content-security-policy"]
        champion = pages.get("/models/wide/champion")
        assert champion.status_code == 307, "a browser must not remember it"
        assert f"/#/models/wide/versions/{number}?" in champion.headers["location"]
    query = parse_qs(pages.get("/models/wide/compare").headers["location"].partition("?")[2])
    assert all(version.run_id in query["runs"][0] for version in models.versions().values())

    deleted = models.versions()[1].run_id
    models.client.delete_run(deleted)
    assert deleted not in pages.get("/models/wide/compare").headers["location"]

    models.promote(3, {})
    assert "no report of version 3" in pages.get("/models/wide/report").text
    for page in ("report", "champion", "compare"):
        reply = pages.get(f"/models/<b>other/{page}")
        assert (reply.status_code, reply.headers["content-type"][:10]) == (404, "text/plain")


def test_an_mlflow_that_is_down_is_named_and_raises_nothing(empty_home, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:sesame@{LOOPBACK}:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    reply = visitor(front_page(Tracker(), {}, lambda url, _: url, None)).get("/")
    assert (reply.status_code, "sesame" in reply.text) == (502, False)


def test_other_sites_cannot_read_it_and_other_machines_need_the_token(models):
    fetched = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "empty"}
    assert visitor(app_of(models)).get("/models/wide/report", headers=fetched).status_code == 403
    assert visitor(app_of(models), "other.test").get("/").status_code == 403
    pages = visitor(app_of(models, "sesame"), "server.test")
    assert pages.get("/models/wide/report").status_code == 403
    assert pages.get("/models/wide/report?token=sesame", follow_redirects=True).text.endswith(
        "1</h1>"
    )


def test_beyond_loopback_links_go_through_the_proxy_and_a_set_token_is_not_printed(monkeypatch):
    monkeypatch.setenv("MOL_UI_TOKEN", "open&sesame")
    monkeypatch.setattr(dashboards, "is_loopback", lambda host: False)
    with ExitStack() as stack:
        entrance = dashboards._Entrance(LOOPBACK, stack)
        port = free_port()
        inner = address(*entrance.place(port, 0))
        link = entrance.for_visitor(f"{inner}/#/models/wide", "10.1.2.3")
    assert link == f"http://10.1.2.3:{port}/?token=open%26sesame#/models/wide"
    assert entrance.printable(link) == f"http://10.1.2.3:{port}/?token=$MOL_UI_TOKEN#/models/wide"


def test_a_phone_shows_the_page_and_the_whole_report(models, browser):
    models.tracker.experiment("a_name_that_is_too_long_for_any_line_of_a_small_phone")
    port = free_port()
    with serving(app_of(models), LOOPBACK, port), browser.new_page() as page:
        page.set_viewport_size({"width": 320, "height": 568})
        page.goto(address(LOOPBACK, port))
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        page.click("text=The champion's report")
        assert page.inner_text("h1") == "Report 1"


@pytest.mark.parametrize("reply", [b"GET /health HTTP/1.1\r\n", b"HTTP/1.1 2", b""])
def test_waiting_for_a_server_outlasts_a_port_that_is_only_half_open(reply):
    def answer(port):
        for text in (reply, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"):
            connection, _ = port.accept()
            with connection:
                connection.recv(4096)
                connection.sendall(text)
                connection.shutdown(socket.SHUT_WR)

    with listening(LOOPBACK, 0) as port:
        thread = threading.Thread(target=answer, args=(port,), daemon=True)
        thread.start()
        url = address(LOOPBACK, port.getsockname()[1])
        server = Server("Idle", ["-c", "import time; time.sleep(60)"], url, {})
        try:
            server.wait_until_ready()
        finally:
            server.stop()
        thread.join(5)
    assert not thread.is_alive()


def test_a_probe_that_connects_to_itself_leaves_the_port_to_the_server(monkeypatch):
    """The system does that now and then, when it picks the very port as the probe's own."""
    port = free_port()
    monkeypatch.setattr(
        processes, "HTTPConnection", partial(HTTPConnection, source_address=(LOOPBACK, port))
    )
    with pytest.raises(HTTPException):
        processes._status_of(f"{address(LOOPBACK, port)}/health")
    assert free_port(port) == port
