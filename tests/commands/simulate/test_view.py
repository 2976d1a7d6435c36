from stallproof.checks.harness.simulator import simulate
from stallproof.reports.document.blocks import Trace
from stallproof.reports.document.trace_rows import TraceRows
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, System
from tests.reports.showing import emit
from tests.support import ROOT, cli


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_each_wait_each_shared_batch_and_the_time_of_a_rejection():
    lines = squeezed(cli("simulate", ROOT / "examples" / "scenario.json").stdout)
    assert lines[lines.index("request sent waited outcome ended ran on batch shared with") + 1 :][:3] == [
        "first 0 100 ok 700 ranker/0 2 second",
        "second 100 0 ok 700 ranker/0 2 first",
        "late 200 500 timeout 700",
    ]


def test_what_is_not_over_when_the_watch_ends(capsys):
    requests = tuple(Request(name, at, "m", run_ms=500) for name, at in (("a", 0), ("b", 40), ("c", 900)))
    emit(simulate(Scenario(System({"m": ModelConfig()}), requests, 100)), "text", None)
    lines = set(squeezed(capsys.readouterr().out))
    assert {"a 0 0 running m/0 1", "b 40 60+ waiting", "c 900 not sent yet", "- m/0 runs a, since 0 ms"} <= lines


def test_the_step_table_names_each_figures_model_and_idle_is_never_negative():
    models = {"one": ModelConfig(1, (Instance(),), Batching()), "five": ModelConfig(1, (Instance(),) * 5, Batching())}
    requests = [Request(f"r{n}", n, "one", run_ms=50) for n in range(4)] + [Request("other", 9, "five", run_ms=5)]
    rows = TraceRows(Trace(simulate(Scenario(System(models), tuple(requests), 1000))))
    states = [{name: cell.text for name, cell in rows.state_cells(step).items()} for step in rows.run.trace]
    assert {state["idle"] for state in states if state["model"] == "one"} == {"0", "1"}
    assert {state["idle"] for state in states if state["model"] == "five"} == {"4", "5"}
    assert max(state["backlog"] for state in states) == "2"


def test_a_long_run_says_how_far_single_choices_were_judged(capsys):
    for count, is_said in ((5, False), (600, True)):
        requests = tuple(Request(f"r{n}", n, "m") for n in range(count))
        emit(simulate(Scenario(System({"m": ModelConfig()}), requests, 1000)), "text", None)
        assert ("judged only in the first 2,000" in " ".join(capsys.readouterr().out.split())) is is_said
