"""A name stays text in every format."""

import json
import re
from collections import Counter
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.reports import records

PRINTABLE = (
    '<script>alert(1)</script>"><img src=x>]]>&lt;',
    "[red] [/] a|b **a** _b_ ~~c~~ ![a](b) \u6a21\u578b",
    "1. # ``` {{ 7 * 7 }} end; %%{init: {}}%%",
)
# Each name, and how it is shown.
NAMES = {name: name for name in PRINTABLE} | {
    "\x1b[31m\x1b]0;title\x07\udcff\ud800\u202e\x9b\uffff": r"\x1b[31m\x1b]0;title\x07\udcff\ud800\u202e\x9b\uffff",
    "a\n\n    # b\r\x00": r"a\n\n    # b\r\x00",
}
pytestmark = [pytest.mark.parametrize("name", NAMES, ids=ascii), pytest.mark.parametrize("make", records.REPORTS)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.parts, self.text = Counter(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        # Backticks in a name can end a span of code, and a slash lets a line break. Both are text either way.
        if tag not in ("code", "wbr"):
            self.parts.update([tag, *(f"{tag} {name}" for name, _ in attrs)])

    def handle_data(self, data):
        self.text += data


def holds(text, name):
    return "".join(NAMES[name].split()) in "".join(text.split())


def test_text(shown, make, name):
    text = shown(make(name))
    assert holds(text, name)
    assert text.replace("\n", "").isprintable()


def test_json(shown, make, name):
    text = shown(make(name), "json")
    assert json.dumps(name)[1:-1] in json.dumps(json.loads(text))
    assert text.isascii()


def test_sarif(shown, make, name):
    messages = []
    json.loads(shown(make(name), "sarif"), object_hook=lambda part: messages.append(part.get("text", "")))
    text = "".join(messages)
    assert text.replace("\n", "").isprintable()
    assert not re.search(r"(?<!\\)\]\(", text)
    assert holds(re.sub(r"\\([][])", r"\1", text), name)


def test_junit(shown, make, name):
    text = "".join(ElementTree.fromstring(shown(make(name), "junit")).itertext())
    assert holds(text, name)


def test_github(shown, make, name):
    lines = shown(make(name), "github").split("\n")
    assert all(line.isprintable() for line in lines)
    assert len(lines) == len(shown(make("ranker"), "github").split("\n"))
    assert holds(unquote("".join(lines)), name) or make is records.verify_report


def test_html(shown, make, name):
    page = Page(shown(make(name), "html"))
    assert holds(page.text, name)
    assert page.parts == Page(shown(make("ranker"), "html")).parts


def test_markdown(shown, make, name):
    def rendered(text):
        return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))

    text = shown(make(name), "markdown")
    page, usual = rendered(text), rendered(shown(make("ranker"), "markdown"))
    assert holds(page.text, name)
    assert page.parts == usual.parts
    for diagram in re.findall(r"```mermaid\n(.*?)\n```", text, re.DOTALL):
        labels = re.findall(r"^  (?:participant t\d+ as|[^:\n]+:) (.*)", diagram, re.MULTILINE)
        assert labels
        assert all(re.fullmatch(r"(?:[\w ,./()=-]|#\d+;|<br/>)+", label) for label in labels)
