import json

import pytest
from ruamel.yaml import YAML

from stallproof.readers.editing.config import CannotEdit
from stallproof.readers.editing.strings import with_string

OLD = 'avg(a{m=~"x\\\\d"}[1m]) / (1 + b) > 5'
NEW = 'sum(a{m=~"x\\\\d", n!="it\'s"}[2m]) / b > 5'


def query_in(text):
    found = YAML(typ="safe", pure=True).load(text)["q"]
    return json.loads(found)["expr"] if found.startswith("{") else found


@pytest.mark.parametrize(
    "written",
    [
        OLD,
        f"{OLD}  # why",
        f"'{OLD}'",
        json.dumps(OLD),
        json.dumps(OLD).replace(">", "\\u003e"),
        json.dumps(OLD.replace(" /", "\n/")),
        json.dumps(json.dumps({"expr": OLD})),
        f"|\n  {json.dumps({'expr': OLD})}",
        "|\n  " + OLD.replace(" /", "\n  /"),
        ">-\r\n  " + OLD.replace(" /", "\r\n  /"),
        OLD.replace(" /", "\n    /"),
    ],
)
def test_the_string_changes_and_the_lines_stay(written):
    text = f"# first\nq: {written}\nother: 1\n"
    changed = with_string(text, 2, query_in(text), NEW)
    assert query_in(changed).split() == NEW.split()
    assert [changed.count(part) for part in ("\n", "\r", "#")] == [text.count(part) for part in ("\n", "\r", "#")]


def test_a_comment_in_the_query_stays():
    text = "q: |\n  a  # the sum\n  / b\n"
    assert with_string(text, 1, query_in(text), "a / c") == text.replace("/ b", "/ c")


def test_a_plain_string_gets_quotes_where_it_needs_them():
    assert with_string("{q: up, r: 1}", 1, "up", "f(up, 1)") == '{q: "f(up, 1)", r: 1}'


def test_other_text_is_not_edited():
    with pytest.raises(CannotEdit):
        with_string("q: a / b + 1\n", 1, "a / b", "c")
