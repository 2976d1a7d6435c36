"""One HTML file that needs nothing else, and that its own policy keeps from loading anything."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stallproof.reports.document.blocks import DetailLimits, Outline
from stallproof.reports.document.step_words import step_text
from stallproof.reports.document.trace_rows import TraceRows, staged_text
from stallproof.reports.document.view import View
from stallproof.reports.document.wait_order import wait_graph, wait_text
from stallproof.reports.document.words import code_spans, counted, figure, moment, sentence, visible, visible_lines
from stallproof.reports.formats.html import charts, graphs, timeline
from stallproof.spec.properties import PROPERTIES

PACKAGE = "stallproof.reports.formats.html"
FULL_DETAIL = DetailLimits(whole=100_000, brief=100_000, rows=500, traces=50, extras=True)


def render(view: View) -> str:
    return outline_page(view.outline(FULL_DETAIL))


def outline_page(told: Outline) -> str:
    style, script = (files(PACKAGE).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    template = _environment().get_template("page.jinja")
    return template.render(outline=told, policy=Markup(policy), style=Markup(style), script=Markup(script))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _shown(value: object) -> object:
    """Every value that a template prints passes through here before it is escaped."""
    if isinstance(value, float):
        return round(value, 2)
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(PACKAGE, "."),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        kind=lambda value: type(value).__name__,
        code_lines=lambda text: Markup.escape(visible_lines(text)),
        code_spans=code_spans,
        counted=counted,
        figure=figure,
        moment=moment,
        sentence=sentence,
        staged_text=staged_text,
        step_text=step_text,
        wait_text=wait_text,
    )
    environment.globals.update(
        TraceRows=TraceRows, wait_graph=wait_graph, charts=charts, graphs=graphs, layout=timeline, properties=PROPERTIES
    )
    return environment
