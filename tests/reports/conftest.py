import pytest

from tests.reports.showing import emit


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """A report as the command line writes it, on a terminal of 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")

    def show(report, report_format="text", verbose=False):
        emit(report, report_format, tmp_path / "report", verbose=verbose)
        return (tmp_path / "report").read_text(encoding="utf-8")

    return show
