import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support import mol, project, wide_table


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.usefixtures("prefect_server")
def test_the_report_opens_alone_and_shows_users_text_as_text():
    table = wide_table(300).replace("flat", "<img src=missing.png>")
    spec = Path(project(table.assign(id="<i>" + table["id"])))
    spec.write_text(spec.read_text().replace("  b:", "  <b>x</b>:"))
    url = Path(mol("train", spec)["report"]).as_uri()
    requests, errors = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(url)
        assert "<b>x</b>" in page.locator("h3").all_inner_texts()
        assert "<i>0" in page.inner_text("body")
        assert page.locator("img, i, script").count() == 0
        assert page.locator("h2").count() == 9
        assert page.locator("svg circle").count() > 2
    assert (requests, errors) == ([url], [])
