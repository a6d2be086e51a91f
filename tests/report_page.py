"""Opens reports in headless Chromium."""

import base64
import contextlib

import numpy as np
from playwright.sync_api import expect

from sketchenv.canvas.images import decode_png


@contextlib.contextmanager
def watched_page(browser, **options):
    """It fails on any error of a script, and on any request that leaves the file."""
    page, problems = browser.new_page(**options), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url.startswith(("data:", "file:", "blob:")) or problems.append(sent.url))
    yield page
    page.close()
    assert problems == []


def visit(page, report, address=""):
    page.goto("about:blank")
    page.goto(f"{report.as_uri()}#{address}")
    expect(page.locator("#no-episodes")).not_to_contain_text("Reading")
    return page


def open_tab(page, env_id):
    link = page.get_by_role("link", name=env_id)
    link.click()
    expect(link).to_have_attribute("aria-current", "true")  # the title may name this env on the tab before, too
    expect(page.locator("#title")).to_contain_text(env_id)


def table_of(page, kind, index=0):
    """A visible table, as each row's cells by column, by the first word of the row."""
    table = page.locator(f"section:visible table.{kind}").nth(index)
    header, *rows = table.evaluate("t => [...t.rows].map(row => [...row.cells].map(cell => cell.innerText))")
    labels = [label.strip("↑↓\xa0") for label in header]
    return {row[0].split()[0]: dict(zip(labels, row, strict=True)) for row in rows}


def number(cell):
    return float(cell.split()[0].lstrip("$"))


def canvas_of(page, side=0):
    url = page.locator(".side canvas").nth(side).evaluate("canvas => canvas.toDataURL()")
    return np.asarray(decode_png(base64.b64decode(url.partition(",")[2])))[..., :3]


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text("utf-8-sig")
