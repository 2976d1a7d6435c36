"""One self-contained page for each kind of report."""

from stallproof.reports.formats.html.page import render

__all__ = ["render"]
