from functools import cache

import pytest

from tests.reports.showing import emit
from tests.support import cli
from tools.browser import chromium, installed


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """A report as the command line writes it, on a terminal of 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")

    def show(report, report_format="text", verbose=False):
        emit(report, report_format, tmp_path / "report", verbose=verbose)
        return (tmp_path / "report").read_text(encoding="utf-8")

    return show


@pytest.fixture(scope="session")
def browser():
    if not installed():
        pytest.skip("needs chromium and chromedriver")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, tmp_path):
    def load(report, **look):
        """`report` is a record, a view, or a command line."""
        if isinstance(report, list):
            (tmp_path / "page.html").write_bytes(page_of(*report))
        else:
            emit(report, "html", tmp_path / "page.html")
        browser.complaints()
        browser.open(tmp_path / "page.html", **look)
        return browser

    return load


@cache
def page_of(*command_line):
    result = cli(*command_line, "--format", "html")
    assert result.exit_code != 2, result.stderr
    return result.stdout_bytes
