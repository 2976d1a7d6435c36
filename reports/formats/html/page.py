"""One HTML file that needs nothing else, and that its own policy keeps from loading anything."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stallproof.reports.document import plots
from stallproof.reports.document.blocks import DetailLimits, Outline
from stallproof.reports.document.short_names import short_names
from stallproof.reports.document.step_words import step_text
from stallproof.reports.document.trace_rows import NUMERIC_COLUMNS, TraceRows
from stallproof.reports.document.view import View
from stallproof.reports.document.wait_order import wait_graph, wait_text
from stallproof.reports.document.words import (
    code_spans,
    counted,
    figure,
    moment,
    sentence,
    upstream_links,
    visible,
    visible_code,
)
from stallproof.reports.formats.html import charts, graphs, timeline
from stallproof.reports.formats.html.executions import gantt
from stallproof.reports.formats.html.index import index_rows, natural_order
from stallproof.spec.properties import PROPERTIES

PACKAGE = "stallproof.reports.formats.html"
FULL_DETAIL = DetailLimits(whole=100_000, brief=100_000, rows=500, traces=50, extras=True, verbose=True)
LONGEST_NAME = 22
UNBREAKABLE = re.compile(r"(\w{1,12}:[0-9]{1,9}(?![0-9])|--[a-z]{1,12}|->)")
LONG_WORD = re.compile(r"[^\s-]{14}")  # a narrow column may break it anywhere, and leaves other words whole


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


def _inline(text: str) -> Markup:
    """A message, with its code spans and its links."""
    parts = []
    for part, is_code in code_spans(visible(text)):
        if is_code:
            parts.append(Markup("<code>{}</code>").format(_path(part)))
        else:
            link = Markup('<a href="{}" rel="noreferrer">{}</a>')
            parts += (link.format(url, words) if url else _unbroken(words) for words, url in upstream_links(part))
    return Markup().join(parts)


def _unbroken(text: str) -> Markup:
    """A long path may break anywhere but at its line number: `:1` and `9` would mislead.

    Nor do flags and arrows break.
    """
    whole = Markup('<span class="whole">{}</span>')
    parts = UNBREAKABLE.split(visible(text))
    return Markup().join(whole.format(part) if number % 2 else part for number, part in enumerate(parts))


def _path(text: str) -> Markup:
    """It breaks best after a slash."""
    return Markup("/<wbr>").join(map(_unbroken, text.split("/")))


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
        code_line=lambda text: Markup.escape(visible_code(text)),
        inline=_inline,
        path=_path,
        has_long_word=LONG_WORD.search,
        in_natural_order=lambda names: sorted(names, key=natural_order),
        code_spans=code_spans,
        counted=counted,
        figure=figure,
        moment=moment,
        sentence=sentence,
        step_text=step_text,
        wait_text=wait_text,
    )
    environment.globals.update(
        gantt=gantt,
        numeric_columns=NUMERIC_COLUMNS,
        index_rows=index_rows,
        plots=plots,
        newline=Markup("\n"),
        spelling=lambda names: short_names(names, LONGEST_NAME),
        TraceRows=TraceRows,
        wait_graph=wait_graph,
        charts=charts,
        graphs=graphs,
        layout=timeline,
        properties=PROPERTIES,
    )
    return environment
