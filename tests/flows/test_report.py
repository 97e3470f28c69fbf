import re
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from molcore._evaluation.severe import kept_promises
from molcore_flows._cli import printers
from molcore_flows._fitting.holdout import score, score_holdout
from molcore_flows._report.page import Subject, render_page
from molcore_flows._report.wording import percent
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from support import QUICK, SCALE, fitted, project, wide_table

LONG = "an_unbroken_name_that_is_far_wider_than_any_phone_could_show_on_a_line"
OVERFLOWING = """[...document.querySelectorAll("body *")].filter(e =>
    !e.closest(".wide thead, svg *") &&
    (e.getBoundingClientRect().right > innerWidth || e.matches("td, th, section")
     && e.scrollWidth > e.clientWidth + 1)).map(e => e.outerHTML.slice(0, 80))"""

UNHEADED = """[...document.querySelectorAll(".wide tbody tr > *")].filter(cell => {
    const head = cell.closest("table").tHead, heading = head.rows[0].cells[cell.cellIndex];
    const own = getComputedStyle(cell, "::before").content;
    return (head.offsetHeight > 1) == own.includes(heading.textContent);
}).map(cell => cell.outerHTML.slice(0, 80))"""


def evaluated(spec):
    model, parts, recipe = fitted(spec)
    return model, score_holdout(model, recipe, {}, parts)


def test_the_report_opens_alone_shows_users_text_as_text_and_fits_any_page(browser):
    table = wide_table(300).replace({"flat": "<img src=missing.png>", "medium": LONG})
    table = table.assign(id="<i>" + table["id"] + LONG, year=2000 + table.index // 10)
    keys = "split: {column: year, latest: 0.3}\ndecide: {range: {coverage: 0.9}, unusual: {}, "
    path = Path(project(table, QUICK + keys + "flag: {at_least: high, miss_rate: 0.2}}"))
    path.write_text(path.read_text() + "\nreport: {records: true}")
    text = path.read_text().replace("  b:", "  <b>x</b>:").replace("  a:", f"  {LONG}:")
    path.write_text(text.replace("medium", LONG))
    model, evaluation = evaluated(spec := load_spec(path))
    Path("report.html").write_text(render_page(evaluation, Subject(spec, model)), "utf-8")

    page, url, requests, errors = (
        browser.new_page(),
        Path("report.html").absolute().as_uri(),
        [],
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)
    assert (requests, errors) == ([url], [])
    assert page.inner_text("body").startswith("This page shows the records of single cases")
    assert "<b>x</b>" in page.locator("th").all_inner_texts()
    assert "<i>0" in page.inner_text("body")
    assert page.locator("img, i, script").count() == 0
    headings = page.locator("h2").all_inner_texts()
    assert headings[:2] == ["How good is it?", "Where does it fail?"]
    assert "Results by period" in headings
    severe = int((table["grade"][210:] == "high").sum())
    caught = round(severe * (1 - evaluation.metrics["miss_rate"]))
    assert f"catches {caught} of the {severe}" in page.inner_text(".verdict")
    assert "The chance rises from" in page.inner_text(".charts")
    for media, width in (("screen", 320), ("screen", 700), ("screen", 1280), ("print", 720)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(OVERFLOWING) == [], (media, width)
        assert page.evaluate(UNHEADED) == [], (media, width)


def top_of(evaluation, spec, model):
    """The text of the verdict and of "Where does it fail?"."""
    page = render_page(evaluation, Subject(spec, model))
    top = page[page.index("How good is it?") : page.index("Does it expect the right totals?")]
    return " ".join(re.sub(r"<[^>]*>", "", top).split())


@pytest.mark.slow
def test_the_top_says_why_a_model_is_better_than_guessing_though_it_is_right_less_often():
    table = wide_table(900).replace("medium", "low")
    table.loc[(table["grade"] == "high") & (table.index % 2 == 0), "grade"] = "low"
    spec = load_spec(project(table, QUICK + "decide: {costs: {under: 9}}"))
    model, evaluation = evaluated(spec)
    truth, given = evaluation.tested.truth, evaluation.tested.result.ranks
    assert (given == truth).mean() < (truth == 0).mean()
    top = top_of(evaluation, spec, model)
    gain = 1 - evaluation.metrics["rps"] / evaluation.metrics["median_rps"]
    assert "The model is clearly better than guessing" in top
    assert re.search(f"better than guessing all the same.* err {gain:.0%} less", top)
    assert "Its grades are also nearer" not in top
    assert "No test case has the grade medium in the records" in top


@pytest.mark.slow
def test_the_top_tells_of_a_broken_promise_and_of_what_the_test_cases_cannot_show(capsys):
    table = wide_table(700).assign(day=range(700))
    table.loc[(table["day"] >= 500) & (table.index % 4 == 0), "grade"] = "high"
    flag = "decide: {flag: {at_least: high, miss_rate: 0.1, within: kind}}"
    spec = load_spec(project(table, QUICK + "split: {column: day, from: 500}\n" + flag))
    model, parts, _ = fitted(spec)
    test = parts.test
    evaluation = score(model, spec, parts.train, test)
    top = top_of(evaluation, spec, model)
    missed = evaluation.tested.missed
    assert f"or {missed.sum()} of {(test.ranks == 2).sum()}. That is more than bad luck." in top
    assert "Of the 3 promises for single values of a column, 3 were missed" in top
    assert re.search(r"kind is flat ?(Missed|Did not hold)", top)
    lenient = deepcopy(model)
    lenient.decisions_["flag"].miss_rate = 0.99
    rows = kept_promises(replace(evaluation.tested, model=lenient), has_weak_spot=True)
    assert [row["verdict"] for row in rows] == ["uneven", "held", "held", "held"]
    printers._show_scores(evaluation.summary() | {"holdout_id": ""})
    assert re.search("where kind is flat: .*at most 10%; missed", capsys.readouterr().out)

    top = top_of(score(model, spec, None, test[missed | (test.ranks < 2)]), spec, model)
    assert "cannot be compared with guessing" in top
    assert "No search for weak spots was made, as every severe test case was missed" in top
    assert "A search found" not in top
    assert "No test case was severe" in top_of(
        score(model, spec, None, test[test.ranks < 2]), spec, model
    )


@pytest.mark.slow
def test_a_hidden_grade_a_strange_group_and_unusual_cases_are_named():
    table = wide_table(600).replace("high", "medium").assign(site=np.arange(600) // 30)
    table.loc[::20, "grade"] = SCALE[-1]
    held = in_holdout(load_dataset(load_spec(project(table, "group: site"))))
    strange = table["site"] == (site := table["site"][held].iloc[0])
    table.loc[strange, ["a1", "a2", "grade"]] = [-9.0, 0.0, SCALE[-1]]
    warnings = "\n".join(evaluated(load_spec(project(table, QUICK + "group: site")))[1].warnings)
    assert "almost never gives the grade 'high'" in warnings
    assert "decide: {flag: {at_least: 'high', miss_rate: 0.1}}" in warnings
    assert f"The group '{site}' holds" in warnings
    assert "unlike those of training, most often in 'a1'" in warnings


@pytest.mark.slow
def test_a_holdout_of_one_case_still_gives_a_report():
    table = wide_table(60).assign(day=range(60))
    keys = "split: {column: day, from: 59}\ndecide: {flag: {at_least: high, miss_rate: 0.2}}"
    model, evaluation = evaluated(spec := load_spec(project(table, QUICK + keys)))
    assert "Too few groups to tell" in render_page(evaluation, Subject(spec, model))


def test_no_share_is_rounded_to_none_or_to_all():
    shares = [0, 0.0001, 0.014, 0.05, 0.5, 0.9999, 1]
    assert list(map(percent, shares)) == ["0%", "0.1%", "1.4%", "5%", "50%", "99.9%", "100%"]


def test_the_report_and_the_terminal_tell_of_wrong_grades_directions_and_advice(capsys):
    model, parts, recipe = fitted(spec := load_spec(project(wide_table(120))))
    model.wrong_share_ = 0.12
    model.directions_ = {"a": {"a1": "up"}, "b": {}}
    evaluation = score_holdout(model, recipe, {}, parts)
    line = "model: {context: true}"
    evaluation.details["context_advice"] = {"text": "Add this line:", "line": line}

    page = render_page(evaluation, Subject(spec, model))
    top = page[: page.index("Where does it fail?")]
    assert "About 8% of the recorded grades look wrong" in top  # a third of the draws are right
    assert f"<code>{line}</code>" in top
    assert page.count("more is never milder") == 1

    printers._show_scores(evaluation.summary() | {"holdout_id": ""})
    printed = capsys.readouterr().out
    assert "about 8.0% of the recorded grades look wrong" in printed
    assert f" {line}\n" in printed
