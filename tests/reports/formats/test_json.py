import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallproof.reports.formats.json import dumps
from tests.reports import records
from tests.support import ROOT


@pytest.fixture
def document(shown):
    return lambda report: json.loads(shown(report, "json"), parse_constant=pytest.fail)


def test_check(document):
    found = document(records.check_report())
    assert found["models"]["tag"] == {"instances": None, "calls": ["ranker"], "unresolved_calls": 0}
    _, cycle, query, note = found["findings"]
    assert cycle["counterexample"] == records.hang("ranker").scenario.to_json()
    assert (query["counterexample"]["true_wait"], query["counterexample"]["reported"]) == (1000, [495.05, "NaN"])
    assert (note["level"], note["line"], note["counterexample"]) == ("note", 14, None)
    assert [item["id"] for item in found["undecided"] + found["suppressed"]] == ["placeholder:COUNT", "lost-wakeup"]


def test_verify(document):
    proof = document(records.verify_report())["results"][3]
    assert (proof["engine"], proof["subject"], proof["verdict"]) == ("z3", "implementation", "proved")
    assert "credit-merges" in proof["behaviour"]


def test_simulate(document):
    found = document(records.simulate_report())
    assert (found["violations"], found["observed"]) == (["deadlock-freedom"], {"ranker-1": {"outcome": "pending"}})
    assert [reading["reported"] for reading in found["readings"]] == [None, 495, "NaN"]


def test_replay(document):
    found = document(records.replay_report())
    assert (found["agrees"], found["observed"]["ranker-1"]["end_ms"]) == (False, 102)


def test_audit(document):
    found = document(records.audit_report())
    assert [claim["verdict"] for claim in found["claims"]] == ["holds", "refuted", "undecided"]
    assert found["source"]["cycles"] == [["limiter_mu", "ranker"]]


def fields(value, key=""):
    if isinstance(value, list):
        return {name for item in value for name in fields(item, key)}
    if not isinstance(value, dict) or (key == "counterexample" and "requests" in value):
        return set()
    if key in ("models", "observed", "simulated"):
        return fields(list(value.values()))
    return {*value, *(name for inner, item in value.items() for name in fields(item, inner))}


@pytest.mark.parametrize("make", records.REPORTS)
def test_each_field_is_in_the_manual(document, make):
    found = document(make())
    assert found["format_version"] == 1
    spans = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "reference" / "reports.md").read_text())
    assert fields(found) <= set(re.findall(r"\w+", " ".join(spans)))


FLAT = st.dictionaries(st.text('a},"\n\r '), st.text('a},"\n\r ') | st.integers() | st.none(), max_size=3)


@given(st.dictionaries(st.text('a},"\n'), FLAT, min_size=1, max_size=4))
def test_each_flat_record_has_a_line_of_its_own(value):
    lines = [f"  {json.dumps(key)}: {json.dumps(record)}" for key, record in value.items()]
    assert dumps(value) == "{\n" + ",\n".join(lines) + "\n}\n"
