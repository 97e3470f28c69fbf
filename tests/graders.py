"""A grader at the page of `mol review` in a real browser, and a server for it."""

import re
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from playwright.sync_api import expect

from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.server import application
from molcore_flows._reviewing.service import ReviewService
from molcore_flows._runtime.addresses import LOOPBACK, listening
from molcore_schemas import load_spec

MARKUP = '<img src="x" onerror="alert(1)"><b>bold</b>'
PHONE = {"viewport": {"width": 320, "height": 568}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=20_000)


class Grader:
    def __init__(self, browser, port, name, start=True, **device):
        self.page, self.faults = browser.new_page(**device), []
        url = f"http://127.0.0.1:{port}/"
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda r: r.url.startswith(url) or self.faults.append(r.url))
        self.page.goto(url)
        self.sign_in(name)
        if start:
            self.click("Start grading")

    def sign_in(self, name):
        self.page.get_by_role("textbox", name="Who is grading?").fill(name)
        self.page.keyboard.press("Enter")
        self.reads(re.compile(re.escape(name), re.IGNORECASE), ".welcome")

    @property
    def case(self):
        self.wait()
        return self.page.inner_text("#card h1").split()[-1]

    def wait(self):
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")

    def press(self, *keys):
        for key in keys:
            self.wait()
            self.page.keyboard.press(key)

    def answers(self, key, question, reply):
        self.page.bring_to_front()
        self.press(key)
        expect(self.page.locator("#question")).to_be_visible()
        self.reads(question, "#question")
        self.page.keyboard.press(reply)

    def click(self, name):
        self.wait()
        self.page.get_by_role("button", name=re.compile(f"^{name}")).first.click()

    def tap(self, *names):
        for name in names:
            self.wait()
            self.page.get_by_role("button", name=re.compile(f"^{name}")).first.tap()

    def reads(self, text, where="#message"):
        expect(self.page.locator(where)).to_contain_text(text)


@contextmanager
def in_this_process(overlap=0, query="case", port=0):
    """Serves spec.yaml, with no model to choose the questions. Yields the port and the service."""
    data = ReviewData(spec := load_spec("spec.yaml"))
    with pytest.MonkeyPatch.context() as patch, listening(LOOPBACK, port) as socket:
        patch.setattr(NewCases, "_plan_if_due", lambda *_: None)
        service = ReviewService(data, Recipe.of_spec(spec), 100, overlap, query)
        server = uvicorn.Server(
            uvicorn.Config(application(service), log_level="error", lifespan="off")
        )
        (thread := threading.Thread(target=server.run, args=([socket],))).start()
        try:
            yield socket.getsockname()[1], service
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def in_force(data):
    return [a.grade or a.verdict for a in data.log.every() if not a.undone]
