import re
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stallproof.reports.document.wait_order import wait_graph
from stallproof.spec import events
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.results.findings import CheckReport, Level, Suppressed
from stallproof.spec.results.run import Violation, Wait
from stallproof.spec.results.verdicts import Engine, Verdict
from tests.reports import records
from tests.reports.showing import emit
from tests.support import DATA, cli


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def checked(*findings, **fields):
    return CheckReport(records.ASSUMED, findings=findings, **fields)


@pytest.mark.parametrize("make", records.REPORTS)
def test_a_report_opens_with_what_was_assumed_and_ends_with_what_to_do(shown, make):
    text = shown(make())
    assert text.startswith("Verdicts" if make is records.verify_report else "Assumed: ")
    assert "\nNext: " in text.split("\n\n")[-1]


@pytest.mark.parametrize("make", records.REPORTS)
def test_only_what_is_pasted_passes_80_columns(shown, make):
    for line in shown(make()).splitlines():
        assert len(line) <= 80 or line.endswith((records.QUERY, f"{records.LONG_PATH}:14"))


def test_a_query_and_a_place_are_never_broken(shown):
    text = shown(records.check_report())
    assert text.count(f"    {records.QUERY}\n") == 2
    assert f"error[idle-model-dilution] {records.LONG_PATH}:14\n" in text


def test_a_count_fault_shows_the_count_and_marks_the_step_that_lost_it(shown):
    lines = squeezed(shown(records.leak()))
    assert "step ms thread action idle count" in lines
    assert "> 5 4 ranker/0 merges 2 payloads and runs r1, r2 1 0" in lines
    assert not any("finds its gate open" in line for line in lines)


def test_a_hang_that_a_lost_count_causes_shows_the_count(shown):
    run = records.leak()
    hung = replace(run, violations=(*run.violations, Violation("deadlock-freedom", "r1 never ends", 6, 6)))
    assert "step ms thread action idle count" in squeezed(shown(hung))


def test_a_limiter_fault_shows_the_heap_and_the_cycle():
    text = cli("simulate", DATA / "recordings" / "hang-head-of-line.json").stdout
    assert "step ms thread action staged" in squeezed(text)
    assert "Wait-for cycle: b/0 -> a/0 -> c/0 -> b/0" in text


def test_a_call_cycle_shows_neither_count_nor_heap(shown):
    (header,) = (line.split() for line in shown(records.hang()).splitlines() if line.split()[:2] == ["step", "ms"])
    assert header == ["step", "ms", "thread", "action"]


def test_a_long_name_is_shortened_in_a_trace_alone(shown):
    text = shown(records.leak("a_long_name_for_the_postprocessing_model_v2"))
    assert "a_long_n..model_v2/batcher" in text and "a_long_name_for_the_postprocessing_model_v2" in text
    assert max(map(len, text.split("\n\n")[1].splitlines())) <= 80


def test_a_lasso_shows_its_loop(shown):
    lines = squeezed(shown(records.lasso()))
    assert [line.split()[1] for line in lines if line.startswith("|")] == ["2", "3", "Steps"]
    assert "| Steps 2 to 3 repeat for ever." in lines


@pytest.mark.parametrize("marked", [0, 1, 250, 498, 499])
def test_a_long_trace_fits_a_screen_and_accounts_for_every_step(shown, marked):
    steps = [(f"ranker/{n // 2 % 5}", Action.PARK, events.Took((str(n + 1),)), 1, 1, False) for n in range(500)]
    text = shown(records.told(steps, Violation("consumer-count", "it is wrong", 0, marked)))
    rows = text.split("\n\n")[1].splitlines()
    assert len(rows) <= 24
    assert re.search(rf"> +{marked + 1} .* runs {marked + 1} ", text)
    assert len(re.findall(r"runs \d", text)) + sum(map(int, re.findall(r"\((\d+) more step", text))) == 500


def test_a_violation_past_the_recorded_steps_is_told_without_them(shown):
    run = records.hang()
    text = shown(replace(run, trace=run.trace[:2]))
    assert "past the 2 recorded steps" in text and "Wait-for cycle" in text
    assert "thread" not in text


def test_verify_sets_released_beside_patched_with_the_strongest_verdict(shown):
    lines = squeezed(shown(records.verify_report()))
    assert "property as released all patches" in lines
    assert "consumer-count violated (explorer, hypothesis) proved (z3)" in lines
    assert "lock-order exhausted (lock-graph) unknown (lock-graph)" in lines
    assert "no-starvation not checked violated (trade-off)" in lines


def test_verify_tells_one_counterexample_and_what_limits_its_verdicts(shown):
    text = shown(replace(records.verify_report(), stopped="the budget ran out"), verbose=True)
    assert "ranker/batcher" in text and "drawn/batcher" not in text
    for fact in ("seed 7", "2 instances", "steps are atomic", "no merge was reached", "Stopped early: the budget"):
        assert fact in " ".join(text.split())


def test_many_results_name_each_search_once(shown):
    report = records.verify_report()
    passes = (replace(report.results[4], searches=("one bench", f"bench {n % 3}")) for n in range(20))
    assert shown(replace(report, results=tuple(passes)), verbose=True).count("one bench") == 1


def test_a_violation_outranks_a_proof(shown):
    report = records.verify_report()
    both = (report.results[3], replace(report.results[1], behaviour=report.results[3].behaviour))
    assert "consumer-count violated (explorer)" in squeezed(shown(replace(report, results=both)))


def test_one_fault_in_many_models_is_told_once(shown):
    text = shown(checked(*(records.finding(f"model.{number}") for number in range(2000))))
    assert text.count("Fix:") == 1
    assert "1,999 more" in text and "--verbose or --format html" in text


def test_a_long_report_fits_two_screens_and_hides_no_rule(shown):
    rules = {"call-cycle": Level.ERROR, "load-error": Level.ERROR, "idle-instances": Level.WARNING}
    findings = [
        records.finding(f"m{number}", rule, level, message=f"Cause {number}.")
        for rule, level in reversed(rules.items())
        for number in range(300)
    ]
    open_items = tuple(replace(records.undecided(), id=f"placeholder:N{n}", reason=f"N{n}") for n in range(100))
    text = shown(checked(*findings, undecided=open_items))
    assert len(text.splitlines()) <= 96
    assert text.split("\n\n")[1].startswith("error[")
    assert all(f"{level}[{rule}]" in text for rule, level in rules.items())
    assert "600 errors, 300 warnings, 100 undecided" in text and "--verbose or --format html" in text


def test_a_long_run_is_summed_up(shown):
    text = shown(records.healthy(400))
    assert "400 requests: 400 ok" in text
    assert len(text.splitlines()) < 50


def test_colour_adds_nothing_but_colour(shown, capsys, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    emit(records.check_report("[red]"), "text", None)
    uncoloured, colours = re.subn(r"\x1b\[[0-9;]*m", "", capsys.readouterr().out)
    assert colours
    assert uncoloured == shown(records.check_report("[red]"))


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef")), max_size=9))
def test_a_wait_cycle_is_found_whenever_there_is_one(edges):
    cycle = wait_graph([Wait(waiter, holder, "waits") for waiter, holder in edges]).cycle
    assert bool(cycle) != nx.is_directed_acyclic_graph(nx.DiGraph(edges))
    assert [wait.holder for wait in cycle] == [wait.waiter for wait in cycle[1:] + cycle[:1]]


def test_notes_and_baselined_findings_take_a_line_each_rule(shown):
    notes = [
        records.finding(f"m{n}", rule, Level.NOTE) for rule in ("lost-wakeup", "ensemble-backlog") for n in range(9)
    ]
    known = tuple(Suppressed(records.finding(f"m{n}"), "in the baseline") for n in range(40))
    lines = squeezed(shown(checked(*notes, suppressed=known)))
    assert [line for line in lines if "m0" in line] == [
        "note[lost-wakeup] m0, m1, m2 and 6 more",
        "note[ensemble-backlog] m0, m1, m2 and 6 more",
        "- consumer-drift in m0, m1, m2 and 37 more: in the baseline",
    ]
    assert shown(checked(*notes), verbose=True).count("Fix:") == len(notes)
    assert "Fix:" in shown(checked(*notes, fail_on=Level.NOTE))


@pytest.mark.parametrize("outstanding", ["findings", "undecided", "not_modelled", "suppressed", "warnings"])
def test_nothing_to_fix_is_said_only_when_nothing_is_outstanding(shown, outstanding):
    assert "Nothing to fix" in shown(checked())
    assert "Nothing to fix" not in shown(
        replace(checked(), **{outstanding: getattr(records.check_report(), outstanding)})
    )


def test_verify_leaves_bounds_and_assumptions_to_verbose(shown):
    text = shown(records.verify_report())
    assert "2 instances" not in text and "steps are atomic" not in text and "--verbose" in text


def test_an_upstream_change_is_a_link(shown):
    report = checked(records.finding(fix="Build core#509, not encore#1."))
    url = "https://github.com/triton-inference-server/core/pull/509"
    assert [shown(report, each).count(url) for each in ("text", "markdown", "html")] == [1, 1, 1]
    assert "/pull/1" not in shown(report)


def test_a_bound_of_many_searches_is_a_list_and_a_page_folds_it(tmp_path):
    searches = tuple(f"system {number}" for number in range(6))
    result = records.result("merge-policy", Engine.EXPLORER, Verdict.EXHAUSTED, searches=searches, states=1234)
    report = replace(records.verify_report(), results=(result,))
    emit(report, "text", tmp_path / "report.txt", verbose=True)
    assert {f"- {search}" for search in searches} <= set(squeezed((tmp_path / "report.txt").read_text()))
    emit(report, "html", tmp_path / "report.html")
    in_view, _, folded = (tmp_path / "report.html").read_text().partition("<details>")
    assert ("1,234 states in all" in in_view, "system 5" in in_view, "system 5" in folded) == (True, False, True)
