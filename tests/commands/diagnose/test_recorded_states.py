"""Recordings of a real Triton, which `python -m tools.live_states tests/data/live` makes again."""

import json
from dataclasses import replace

import pytest

import stallproof
from stallproof.readers.live.recording import parse_recording, recording_text
from stallproof.readers.live.sources import read_stats
from stallproof.spec.inputs.settings import REPORT_FORMATS
from tests.commands.diagnose.states import EXPECTED, RECORDINGS, outcome
from tests.support import cli, cli_json
from tools.live_states import STATES, model

HANG = RECORDINGS / "head-of-line.json"
NO_ERROR = [name for name, (_, finding) in EXPECTED.items() if not finding or finding[0] != "error"]


def watch_of(name):
    return parse_recording(json.loads((RECORDINGS / f"{name}.json").read_text()), name)


def saved(folder, watch):
    (folder / "watch.json").write_text(recording_text(watch))
    return folder / "watch.json"


def part_of(watch, start, count):
    samples = watch.samples[start : start + count]
    return replace(watch, samples=tuple(replace(each, at_s=each.at_s - samples[0].at_s) for each in samples))


@pytest.mark.parametrize("flags_given", [True, False])
@pytest.mark.parametrize("name", STATES)
def test_each_state_gets_its_verdict_and_cause(tmp_path, name, flags_given):
    flags = [f"--server-args={' '.join(STATES[name].server_args)}"] if flags_given else []
    status, report = cli_json("diagnose", RECORDINGS / f"{name}.json", STATES[name].write(tmp_path), *flags)
    assert outcome(report) == EXPECTED[name]
    assert status == (3 if name == "slow-model-cold" else 0 if name in NO_ERROR else 1)


@pytest.mark.parametrize("name", NO_ERROR)
def test_no_part_of_a_healthy_watch_is_an_error(tmp_path, name):
    for count in (5, 9, 21):
        for start in range(0, 41 - count, 7):
            report = stallproof.diagnose(saved(tmp_path, part_of(watch_of(name), start, count)))
            assert not report.failing, (start, count)


@pytest.mark.parametrize("name", ["leaked", "lost-wakeup", "head-of-line"])
def test_four_seconds_and_no_repository_show_a_fault(tmp_path, name):
    report = stallproof.diagnose(saved(tmp_path, part_of(watch_of(name), 20, 17)))
    assert report.failing[0].rule == EXPECTED[name][0][report.failing[0].models[0]]


def test_the_cycle_is_named_and_can_be_simulated(tmp_path):
    repository = STATES["head-of-line"].write(tmp_path / "models")
    _, report = cli_json("diagnose", HANG, repository, "--save", tmp_path / "found")
    finding = report["findings"][0]
    assert "summarize holds workspace and waits for tokenizer, behind translate" in finding["message"]
    assert (finding["file"], finding["line"]) == (str(repository / "summarize/config.pbtxt"), 3)
    assert finding["evidence"]["pending_max"] == 16
    assert cli("simulate", next((tmp_path / "found").glob("stalled*"))).exit_code == 1


@pytest.mark.parametrize(
    ("calls", "flags"), [({}, []), ({"summarize": "spare"}, []), (None, ["--server-args=--rate-limit=off"])]
)
def test_no_cycle_is_named_that_does_not_fit_the_gauges(tmp_path, calls, flags):
    state = STATES["head-of-line"]
    repository = replace(state, calls=state.calls if calls is None else calls).write(tmp_path)
    _, report = cli_json("diagnose", HANG, repository, *flags)
    causes = {finding["models"][0]: finding["cause"] for finding in report["findings"] if finding["live"]}
    # `spare` has never answered, so a model that calls it may just be waiting for a slow callee.
    undecided = ["summarize"] if calls else []
    assert causes == {name: None for name in ("summarize", "tokenizer", "translate") if name not in undecided}
    assert [item["models"][0] for item in report["undecided"] if item["id"].startswith("silent:")] == undecided


def test_the_configs_are_the_servers_and_not_the_files(tmp_path):
    repository = replace(STATES["leaked"], models={"ranker": model(9)}).write(tmp_path)
    _, report = cli_json("diagnose", RECORDINGS / "leaked.json", repository)
    assert outcome(report) == EXPECTED["leaked"]
    assert (report["models"]["ranker"]["instances"], report["assumed"]["triton_version"]) == (4, "24.10")


def test_a_release_without_the_leak_is_not_said_to_have_it(tmp_path):
    (finding, *_) = stallproof.diagnose(saved(tmp_path, replace(watch_of("leaked"), version="2.72.0"))).findings
    assert (finding.rule, finding.cause) == ("lost-capacity", None)


def test_a_model_with_no_history_says_how_long_to_watch(tmp_path):
    watch = watch_of("slow-model-cold")
    (item,) = stallproof.diagnose(saved(tmp_path, watch)).undecided
    assert (item.id, "--seconds 65" in item.settle) == ("silent:ranker", True)
    longer = replace(watch, samples=tuple(replace(each, at_s=6.5 * each.at_s) for each in watch.samples))
    assert [finding.rule for finding in stallproof.diagnose(saved(tmp_path, longer)).findings] == ["stalled"]


def test_what_depends_on_the_limiter_is_undecided_until_the_flags_are_given(tmp_path):
    watch = watch_of("one-at-a-time")
    resting = replace(watch.samples[0], metrics={k: m._replace(pending=0) for k, m in watch.samples[0].metrics.items()})
    idle = saved(tmp_path, replace(watch, samples=(resting, replace(resting, at_s=10))))
    assert [(item.id, item.rules) for item in stallproof.diagnose(idle).undecided] == [
        ("server-args", ("consumer-drift",))
    ]
    assert stallproof.diagnose(idle, server_args="--rate-limit=execution_count").exit_code == 0
    assert stallproof.diagnose(idle, server_args="").failing[0].rule == "consumer-drift"


@pytest.mark.parametrize("report_format", REPORT_FORMATS)
def test_every_format_has_the_finding(report_format):
    result = cli("diagnose", HANG, "--format", report_format)
    assert (result.exit_code, "tokenizer is stalled" in result.stdout) == (1, True)


def test_the_page_plots_the_watch():
    page = cli("diagnose", RECORDINGS / "leaked.json", "--format", "html").stdout
    assert all(title in page for title in ("Pending", "Busy, from", "Mean batch", "Mean wait"))


def test_a_recording_is_written_as_it_was_read_and_gives_statistics():
    assert recording_text(watch_of("leaked")) == (RECORDINGS / "leaked.json").read_text()
    (stats,) = read_stats(str(RECORDINGS / "overloaded.json")).values()
    assert stats.by_batch_size[1].mean_s == pytest.approx(0.1, rel=0.05)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade"),
        ('"stallproof-recording"', '"other"', "not a recording"),
        ('"samples"', '"simples"', "'samples' is missing"),
        ('"at_s":0.0', '"at_s":"soon"', "damaged"),
        ('"at_s":0.0', '"at_s":99', "damaged"),
        ('"totals":{"0":[', '"totals":{"7":[', "damaged"),
        ('"totals":{"0":[', '"totals":{"0":[-', "damaged"),
        ("]\n}", "", "broken JSON"),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, old, new, cause):
    (tmp_path / "watch.json").write_text((RECORDINGS / "leaked.json").read_text().replace(old, new))
    result = cli("diagnose", tmp_path / "watch.json")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
