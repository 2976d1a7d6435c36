import json

import pytest

from stallproof.readers.scenario import read_scenario, scenario_from_json
from stallproof.spec.errors import InputError, LimitError
from stallproof.spec.inputs.scenario import Action, Observation, Outcome, Reload, Request, Scenario, ScheduledStep
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import (
    Batching,
    Instance,
    ModelConfig,
    QueuePolicy,
    Resource,
    ResourceLimit,
    ServerConfig,
    System,
)
from stallproof.spec.triton.releases import Release

REQUEST = {"id": "r", "at_ms": 0, "model": "m"}
PLAIN = {"models": {"m": "max_batch_size: 2"}, "requests": [REQUEST], "until_ms": 10}
NEEDS_TWO = 'instance_group { rate_limiter { resources { name: "R" count: 2 } } }'


def test_every_field_survives_a_file(tmp_path):
    policy = QueuePolicy(3, 500, allow_override=True, delay_on_timeout=True)
    resources = (Resource('é "${x}"\\', 2), Resource("G", 1, is_global=True))
    instances = (Instance(resources, 2, gpu=1), Instance(gpu=0), Instance(), Instance())
    full = ModelConfig(8, instances, Batching((4, 2), 9, 3, 2, policy, ((1, QueuePolicy()), (3, policy))), True, True)
    limits = (ResourceLimit(resources[0].name, 4, 1), ResourceLimit("G", 1))
    scenario = Scenario(
        system=System({"a/b": full, "plain": ModelConfig()}, {"plain": ("a/b", "a/b")}, ServerConfig(True, limits)),
        requests=(Request("one", 0.5, "a/b", 8, 2.5, 3, 100, 7, 4), Request("two", 0, "plain")),
        until_ms=99,
        about="all of it",
        behaviour=Behaviour(frozenset({Patch.GREEDY_ALLOCATION}), Release(24, 10)),
        reloads=(Reload(5, "a/b", (Instance(),) * 5),),
        schedule=(ScheduledStep(0, "client", Action.SEND), ScheduledStep(1, "plain/0", Action.ALLOCATE, ())),
        loop_from=0,
        observed={"one": Observation(Outcome.OK, 1, 2, 8), "two": Observation(Outcome.PENDING)},
    )
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le"):
        (tmp_path / "saved.json").write_text(json.dumps(scenario.to_json(), ensure_ascii=False), encoding)
        assert read_scenario(tmp_path / "saved.json") == scenario


def test_an_instance_with_no_kind_is_on_the_cpu():
    assert scenario_from_json(PLAIN, "f").system.models["m"].instances == (Instance(),)


@pytest.mark.parametrize(
    "observed", [3, ["r"], {"r": 1}, {"r": {"outcome": "odd"}}, {"r": {"outcome": "ok", "end_ms": -1}}]
)
def test_nonsense_in_observed_is_left_out(observed):
    assert scenario_from_json(PLAIN | {"observed": observed}, "f").observed == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2, "novelty": 1}, "newer"),
        ({"untill_ms": 1}, "untill_ms"),
        ({"requests": [{"id": "r", "model": "m"}]}, "at_ms is missing"),
        ({"requests": [REQUEST | {"run_ms": None}]}, "null"),
        ({"until_ms": float("nan")}, "until_ms"),
        ({"until_ms": "10"}, "number"),
        ({"requests": [REQUEST | {"at_ms": -1}]}, "negative"),
        ({"requests": [REQUEST | {"run_ms": float("inf")}]}, "run_ms"),
        ({"requests": [REQUEST | {"model": "ghost"}]}, "ghost"),
        ({"requests": [REQUEST | {"batch": 3}]}, "max_batch_size"),
        ({"requests": [REQUEST | {"batch": True}]}, "whole number"),
        ({"requests": [REQUEST | {"instance": 1}]}, "no instance 1"),
        ({"requests": [REQUEST | {"timeout": 1}]}, "timeout"),
        ({"requests": [REQUEST, REQUEST]}, "twice"),
        ({"calls": {"m": ["ghost"]}}, "ghost"),
        ({"calls": {"ghost": []}}, "ghost"),
        ({"calls": {"m": "m"}}, "list"),
        ({"device_blocking": ["ghost"]}, "ghost"),
        ({"patches": ["magic"]}, "magic"),
        ({"server_args": ["--rate_limit=execution_count"]}, "--rate_limit"),
        ({"schedule": [{"at_ms": 0, "thread": "client", "step": "dance"}]}, "dance"),
        ({"loop_from": 0}, "loop_from"),
        ({"reloads": [{"at_ms": 0, "model": "m", "config": "max_batch_size: 4"}]}, "only instance_group"),
        ({"reloads": [{"at_ms": 0, "model": "ghost", "config": ""}]}, "ghost"),
        ({"models": {"m": "max_batch_size: 1_0"}}, "1_0"),
        ({"models": {"m": "dynamic_batching { preferred_batch_size: 2 }"}}, "preferred"),
        ({"models": {"m": "sequence_batching { iterative_sequence: true }"}}, "not modelled"),
        ({"models": {"m": "instance_group { passive: true }"}}, "passive"),
        (
            {"models": {"m": NEEDS_TWO}, "server_args": "--rate-limit=execution_count --rate-limit-resource=R:1"},
            "needs 2",
        ),
    ],
)
def test_a_slip_is_named(change, words):
    with pytest.raises(InputError, match=words) as raised:
        scenario_from_json(PLAIN | change, "file.json")
    assert raised.value.file == "file.json"


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ('{\n"models": {},}', InputError, ":2: broken JSON"),
        ('{"until_ms": 1, "until_ms": 2}', InputError, "twice"),
        ("[]", InputError, "object"),
        ("[" * 101 + "]" * 101, LimitError, "nesting"),
        ("[" * 100_000, LimitError, "nesting"),
    ],
    ids=["comma", "key", "list", "deep", "very deep"],
)
def test_a_broken_file_is_named(text, error, words, tmp_path):
    (tmp_path / "broken.json").write_text(text)
    with pytest.raises(error, match=words):
        read_scenario(tmp_path / "broken.json")


def test_too_many_requests_are_refused_before_they_are_read():
    with pytest.raises(LimitError, match="1,000,000 requests"):
        scenario_from_json(PLAIN | {"requests": [None] * 1_000_001}, "f")
