"""Each finding holds on the releases that have its fault, and the upgrade that it offers cures it."""

import re

import pytest

from stallproof.checks.rules.across_releases import RuleAcrossReleases
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.registry import ENTRIES
from stallproof.checks.rules.rule import Rule
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.triton.config import ServerConfig
from stallproof.spec.triton.releases import OLDEST_TRIED, ReleaseTrait, releases_from
from tests.readers.models.repos import LEAKY, check, errors, found, model
from tools import release_page

ONE = "max_batch_size: 8 instance_group { count: 1 kind: KIND_CPU } "
CAPPED = ONE + "dynamic_batching { default_queue_policy { max_queue_size: 4 } }"
TIMED = ONE + "dynamic_batching { default_queue_policy { default_timeout_microseconds: 9000 } }"
ORDERED = "max_batch_size: 8 instance_group { count: 2 kind: KIND_CPU } dynamic_batching { preserve_ordering: true }"
WARMED = """max_batch_size: 1 model_warmup { name: "w" batch_size: 1 } sequence_batching { control_input {
    name: "ID" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_STRING } } }"""


@pytest.mark.parametrize(
    ("config", "rule", "faulty", "sound"),
    [
        (LEAKY, "consumer-drift", ["23.08", "26.07"], ["23.07", "26.08", "27.03"]),
        (CAPPED, "frontend-freeze", ["23.08", "23.10"], ["23.07", "23.11"]),
        (CAPPED, "ineffective-setting", ["23.07"], ["23.08"]),
        (TIMED, "ineffective-setting", ["23.07", "24.02"], ["24.03"]),
        (ORDERED, "ineffective-setting", ["25.09", "26.07"], ["25.08", "26.08"]),
        (WARMED, "load-error", ["25.01", "27.03"], ["24.12"]),
        ('platform: "torch_aoti"', "load-error", ["26.02"], ["26.03"]),
        ('platform: "tensorflow_savedmodel" max_batch_size: 1', "load-error", ["25.03"], ["25.02"]),
        (
            "max_batch_size: 2 sequence_batching { oldest { preserve_ordering: true } }",
            "load-error",
            ["23.07"],
            ["23.08"],
        ),
    ],
)
def test_a_fault_starts_and_ends_with_its_releases(tmp_path, config, rule, faulty, sound):
    model(tmp_path, "m", config)
    for release in faulty:
        assert found(check(tmp_path, "--triton-version", release), rule)[0]["releases"] == [release]
    for release in sound:
        assert not found(check(tmp_path, "--triton-version", release), rule), release


def test_with_no_release_stated_one_fault_is_one_finding(tmp_path):
    model(tmp_path, "m", LEAKY)
    report = check(tmp_path)
    (finding,) = found(report, "consumer-drift")
    assert finding["releases"] == [each for each in report["assumed"]["releases"] if each < "26.08"]
    assert finding["releases"][0] == finding["counterexample"]["triton_version"] == "24.10"
    assert finding["fix"].startswith("Upgrade to 26.08 or later")


def test_an_upgrade_skips_the_releases_that_leave_an_error(tmp_path):
    model(tmp_path, "m", LEAKY)
    fix = found(check(tmp_path, "--triton-version", "23.10"), "frontend-freeze")[0]["fix"]
    assert "23.11 already cures this fault, but has consumer-drift" in fix
    assert not errors(check(tmp_path, "--triton-version", re.match(r"Upgrade to (\S+)", fix)[1]))


def test_a_new_field_rules_out_the_releases_that_lack_it(tmp_path):
    model(tmp_path, "m", "model_metrics {}")
    report = check(tmp_path)
    assert report["assumed"]["releases"][0] == "24.11"
    assert not report["findings"]


@pytest.mark.parametrize(("release", "words"), [("23.04", "older than our model"), ("27.03", "taken to act as")])
def test_a_release_outside_the_table_is_said_to_be(tmp_path, release, words):
    model(tmp_path, "m")
    assert words in " ".join(check(tmp_path, "--triton-version", release)["assumed"]["notes"])


@pytest.mark.parametrize(("asked", "runs"), [((), 1), ((ReleaseTrait.ORDER_IGNORED,), 2), (tuple(ReleaseTrait), 10)])
def test_a_rule_runs_once_for_the_releases_that_agree_on_what_it_asks(asked, runs):
    answers = []

    def find(deployment):
        answers.append([deployment.has(trait) for trait in asked])
        return []

    repository = Repository("", {}, frozenset(), ServerConfig(), (1,), True, releases=releases_from(OLDEST_TRIED))
    deployment = Deployment(repository, frozenset(), OLDEST_TRIED)
    assert not list(RuleAcrossReleases(Rule(ENTRIES[0], Deployment, find), deployment).results())
    assert len(answers) == runs


def test_the_page_is_current():
    assert release_page.PAGE.read_text(encoding="utf-8") == release_page.page(), "run: python -m tools.release_page"


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["consumer-drift", "ensemble-queue-hang", "ensemble-refusal-crash", "frontend-freeze"])
def test_trying_all_releases_at_once_gives_what_each_gives_alone(tmp_path, rule):
    for path, text in next(entry for entry in ENTRIES if entry.id == rule).example.faulty_files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    together = check(tmp_path, "--gpus=1")
    for release in together["assumed"]["releases"]:
        alone = check(tmp_path, "--gpus=1", "--triton-version", release)["findings"]
        assert [each["rule"] for each in alone] == [f["rule"] for f in together["findings"] if release in f["releases"]]
