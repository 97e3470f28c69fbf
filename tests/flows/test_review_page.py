"""`mol review` as experts use it: a real server, and real browsers. All data is simulated."""

import io
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from graders import MARKUP, PHONE, Grader, in_force, in_this_process
from molcore_flows._runtime.addresses import free_port
from molcore_flows.operations.training import train
from operating import wait_for
from support import SCALE, mol, needs_torch, read_until, running

WORDS = ["a faint stain", "a spreading crack", "a gaping hole"]
SPEC = """\
name: walls
data: walls.csv
case: wall
label: grade
scale: [low, medium, high]
views:
  flaw: {data: flaws.csv, features: [note, photo, width]}
columns:
  note: text
  photo: {type: image, encoder: shade}
model: {base: kernel}
accept: ["label-leak:note"]
"""
ENCODER = """\
import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from molcore_plugins import Encoder, hookimpl

class Shade(TransformerMixin, BaseEstimator):
    def fit(self, paths, y=None):
        return self

    def transform(self, paths):
        return np.array([[np.mean(Image.open(path).convert("L"))] for path in paths])

@hookimpl
def molcore_encoders():
    return [Encoder(name="shade", build=Shade, trusted=[Shade])]
"""


@pytest.fixture
def truth(monkeypatch):
    """Writes 90 walls with two flaws each, of which 60 are graded and the first wrongly so."""
    Path("site/shade-1.dist-info").mkdir(parents=True)  # a plugin spares the test a large model
    Path("site/shade_encoder.py").write_text(ENCODER)
    Path("site/shade-1.dist-info/METADATA").write_text("Name: shade\nVersion: 1\n")
    Path("site/shade-1.dist-info/entry_points.txt").write_text("[molcore]\nshade = shade_encoder\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()), prepend=os.pathsep)
    rng, walls = np.random.default_rng(0), [f"<i>{n:03d}" for n in range(90)]
    ranks = rng.choice(3, 180, p=[0.55, 0.25, 0.2])
    photos = [f"{n}.{('png', 'tif')[n % 2]}" for n in range(180)]
    for photo, rank in zip(photos, ranks, strict=True):
        Image.new("L", (40, 30), int(60 * rank + rng.integers(20))).save(photo)
    notes = [f"{WORDS[rank]}. {MARKUP} {'More of the same. ' * 30}The end." for rank in ranks]
    flaws = {"wall": np.repeat(walls, 2), "note": notes, "photo": photos, "width": 1234567.5}
    pd.DataFrame(flaws).to_csv("flaws.csv", index=False)
    grades = pd.Series(np.array(SCALE)[ranks.reshape(-1, 2).max(axis=1)], walls, name="grade")
    recorded = grades[:60].reindex(walls).mask(grades.index == grades.eq("high").idxmax(), "low")
    recorded.rename_axis("wall").to_csv("walls.csv")
    Path("spec.yaml").write_text(SPEC)
    return grades


@contextmanager
def serving(port):
    with running("review", "spec.yaml", "--port", port, "--batch", 4, "--overlap", 0) as server:
        assert f"http://127.0.0.1:{port}/" in read_until(server.stdout, "Grade at")
        yield server


@pytest.mark.usefixtures("mlflow_store")
def test_two_graders_work_through_a_kill_and_training_uses_their_answers(browser, truth):
    port, files = free_port(), {f: f.read_bytes() for f in Path().glob("*.csv")}
    given = {}

    def key(case):
        return str(SCALE.index(truth[case]) + 1)

    with serving(port) as server:
        ann, bob = Grader(browser, port, "Ann"), Grader(browser, port, "<b>Bob", **PHONE)
        assert ann.case != bob.case
        for grader in (ann, bob):
            page = grader.page
            assert all(
                MARKUP in t and t.endswith("The end.")
                for t in page.locator(".prose").all_inner_texts()
            )
            assert page.locator("#card i, b, .prose *").count() == 0
            assert "1234567.5" in page.inner_text("#card")
            for picture in page.locator(".picture img").all():
                expect(picture).to_have_js_property("naturalWidth", 40)
            overflow = "[...document.querySelectorAll('body, header, main, footer')]"
            assert not page.evaluate(overflow + ".some((e) => e.scrollWidth > e.clientWidth)")
        bob.reads("below", "#more")

        ann.press("z", "ArrowRight")
        ann.reads("flaw 2 photo", "#caption")
        assert ann.page.locator("#large").bounding_box()["width"] > 1000
        ann.press("Escape")
        first = ann.case
        ann.press("n", *"seen 1", "Enter", "3" if truth[first] != "high" else "1")
        ann.reads(f"Saved: {first}")
        assert ann.case != first
        ann.press("u")
        assert (ann.case, ann.page.input_value("#note")) == (first, "seen 1")
        for _ in range(4):
            given[case := ann.case] = "Ann"
            ann.press(key(case))
            given[case := bob.case] = "<b>Bob"
            bob.tap(truth[case])
        held = ann.case
        bob.reads(f"Saved: {case}")
        assert len(given) == 8
        server.kill()

    ann.press(key(held))
    ann.reads("Not saved.")
    with serving(port):
        ann.page.reload()
        assert ann.case == held
        ann.reads("4 cases; others 4 cases", "#count")
        ann.press("j", key(held), key(held))  # each finding alone, which finishes the case
        ann.reads(f"Saved: {held}, flaw 2")
        given[held], floor = "Ann", bob.case
        bob.tap("At least", "medium", "Cannot tell", "Skip", "Undo")
        bob.reads(re.compile("Undone: <i>.* → skipped"))

        ann.page.get_by_role("button", name="Audit").press("Enter")
        ann.reads("On record: low", "#card")
        wrong = ann.case
        assert (truth[wrong], "The model says" in ann.page.content()) == ("high", False)
        ann.press("g")
        ann.reads("The model says high", "#guess")
        ann.answers("3", "Replace low with high?", "Escape")
        assert ann.case == wrong
        ann.page.reload()  # which does not undo that the guess was seen
        ann.answers("3", "Replace low with high?", "Enter")
        ann.reads(f"Saved: {wrong} → high")
        with ann.page.expect_download() as download:
            ann.press("?")
            ann.page.get_by_role("link", name="Export").press("Enter")
        export = pd.read_csv(download.value.path()).query("status == 'used'")

        for path in ("pictures/flaws.csv/0", "pictures/..%2Fflaws.csv/1", "flaws.csv", "0.png"):
            assert ann.page.request.get(ann.page.url + path).status == 404
        text_cell = bob.page.get_attribute(".picture img", "src").removesuffix("1") + "0"
        assert ann.page.request.get(ann.page.url + text_cell).status == 404
    assert ann.faults == bob.faults == []

    assert export.set_index("wall")["grader"].to_dict() == given | {floor: "<b>Bob", wrong: "Ann"}
    assert export.query("saw_guess")["wall"].tolist() == [wrong]
    summary = mol("validate", "spec.yaml")
    expected = truth[[*truth.index[:60], *given]].value_counts().to_dict()
    assert (summary["grades"], summary["partly_graded"]) == (expected, 1)
    trained = train("spec.yaml")
    assert sum(trained["cases"].values()) in (69, 70)  # a bound in the holdout cannot be scored
    assert f"{wrong}: low to high (Ann" in "".join(trained["warnings"])
    assert files == {f: f.read_bytes() for f in files}


@pytest.fixture
def review():
    """Four walls with two flaws each, and a server in this process. Returns its port and data."""
    walls = [f"w{n}" for n in range(4)]
    drawing = Image.new("RGBA", (40, 30))
    drawing.paste("black", (0, 10, 40, 12))
    drawing.save(photo := io.BytesIO(), "PNG")
    flaws = {"wall": np.repeat(walls, 2), "width": np.arange(8.0), "photo": photo.getvalue()}
    pd.DataFrame(flaws).to_parquet("flaws.parquet")
    pd.DataFrame({"wall": walls, "floor": "medium"}).to_csv("walls.csv", index=False)
    Path("spec.yaml").write_text(
        "name: walls\ndata: walls.csv\ncase: wall\nat_least: floor\nscale: [low, medium, high]\n"
        "views: {flaw: {data: flaws.parquet, features: [width, photo]}}\ncolumns: {photo: image}"
    )
    with in_this_process() as (port, service):
        yield port, service.data


# The server gets the next undo, but its reply never arrives.
LOSE_A_REPLY = """() => {
    const real = window.fetch;
    window.fetch = async (url, options) => {
        const reply = await real(url, options);
        if (!url.endsWith("undo")) return reply;
        window.fetch = real;
        throw new TypeError("lost");
    };
}"""
DOUBLE_TAP = """(button) => new Promise((done) => {
    button.click();
    setTimeout(() => done(button.click()), 150);
})"""


@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_slips_of_the_hand_and_of_the_network_lose_and_add_nothing(browser, review):
    port, data = review
    ann = Grader(browser, port, "Ann")
    first, page = ann.case, ann.page
    expect(page.locator(".picture img").first).to_have_js_property("naturalWidth", 40)
    shown = page.request.get(page.url + page.get_attribute(".picture img", "src")).body()
    assert Image.open(io.BytesIO(shown)).getpixel((0, 0)) == (255, 255, 255)

    ann.press("n", *"odd", "Enter")
    ann.click("Audit")
    ann.reads("The audit cannot run yet", "#empty")
    ann.click("Grade")
    assert (ann.case, page.input_value("#note")) == (first, "odd")
    ann.press("?")
    ann.click("Change grader")
    page.get_by_role("textbox", name="Who is grading?").fill("Bo")
    page.keyboard.press("Escape")
    page.reload()
    assert (ann.case, page.inner_text("#who"), page.input_value("#note")) == (first, "Ann", "odd")

    ann.press("j")
    page.get_by_role("button", name="high").evaluate(DOUBLE_TAP)
    ann.reads(f"Saved: {first}, flaw 1")
    ann.wait()
    assert in_force(data) == ["high"]
    ann.press("z", "2")  # from the enlarged picture
    ann.reads(f"Saved: {first}, flaw 2 → medium")
    second = ann.case
    ann.answers("1", "low contradicts what is on record", "Escape")
    assert (ann.case, in_force(data)) == (second, ["high", "medium"])

    tablet = Grader(browser, port, "ann")
    assert tablet.case == second
    ann.press("3")
    third = ann.case
    tablet.answers("2", "already answered this case (high)", "Escape")
    assert tablet.case == third
    ann.press("3")
    ann.wait()
    page.evaluate(LOSE_A_REPLY)
    ann.press("u")
    ann.reads("Not undone.")
    ann.press("u")
    ann.reads(f"Undone: {third} → high")
    ann.press("h")
    ann.click(f"Undo {first}, flaw 1")
    ann.reads(f"Undone: {first}, flaw 1 → high")
    assert (ann.case, in_force(data)) == (first, ["medium", "high"])
    assert ann.faults == tablet.faults == []


@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_no_case_is_with_two_graders_and_idle_pages_and_the_lead_take_none(browser, review):
    port, data = review
    ann = Grader(browser, port, "Ann")
    skipped = ann.case
    ann.press("s")
    ann.wait()
    bob = Grader(browser, port, "<b>Bob", viewport={"width": 390, "height": 700})
    assert bob.case == skipped
    ann.press("u")
    ann.reads("That case is with another grader")
    assert ann.case != skipped
    border = "(menu) => getComputedStyle(menu).borderTopColor"
    assert bob.page.locator("#menu").evaluate(border) != "rgba(0, 0, 0, 0)"

    bob.page.clock.install()
    bob.click("Disagreements")
    bob.reads("No disagreement", "#empty")
    disputed = ann.case
    ann.answers("1", "low contradicts", "Enter")
    ann.reads("not used yet")
    bob.page.clock.fast_forward(20_000)
    bob.reads("A case is waiting", "#empty")
    holds = data.log.holds()
    assert {hold.queue for hold in holds} == {"new"}

    lead = browser.new_page(viewport={"width": 320, "height": 700})
    lead.goto(f"http://127.0.0.1:{port}/")
    lead.get_by_role("link", name="Only look").click()
    expect(lead.locator("#disagreements")).to_contain_text(
        f"{disputed}waitingat least mediumAnn: low"
    )
    expect(lead.locator("#holds")).to_contain_text(f"<b>Bob{skipped}")
    assert lead.evaluate("document.body.scrollWidth") <= 320
    assert data.log.holds() == holds
    assert ann.faults == bob.faults == []


@pytest.mark.slow
@pytest.mark.usefixtures("truth")
def test_ctrl_c_during_a_refit_ends_quietly():
    needs_torch()  # a thread that is inside it aborts the process when Python shuts down
    busy = "import torch; print('embedding', flush=True)\n"
    busy += "        while True: torch.ones(99, 99).exp()"
    Path("site/shade_encoder.py").write_text(ENCODER.replace("return self", busy))
    with running("review", "spec.yaml", "--port", port := free_port()) as server:
        read_until(server.stdout, "embedding")
        wait_for(f"http://127.0.0.1:{port}/")
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
        assert not re.search("terminate|Traceback|Abort", server.stdout.read())
