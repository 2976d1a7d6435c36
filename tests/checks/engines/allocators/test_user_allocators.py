"""The public API of an allocator, and what is refused."""

import random
from functools import partial

import pytest

import stallproof
from stallproof.checks.engines.allocators.outside_state import refuse_outside_state
from stallproof.checks.engines.allocators.user import UserAllocator
from stallproof.checks.engines.explorer.benches.limiters import contended, head_of_line, limited
from stallproof.checks.harness.stepped import Driver, Send, Setup
from stallproof.impl.allocators import greedy
from stallproof.spec.triton.behaviour import RELEASED
from tests.support import DATA, cli

R = ("R", 0)
BENCH = contended("two callers", head_of_line(), 2)
calls_seen = 0


def run_until_blocked(driver, thread):
    while driver.can(thread):
        driver.apply(thread)


@pytest.mark.parametrize("asked", [False, True])
def test_a_queued_call_makes_an_instance_awaited_and_prompts_an_attempt_if_asked(asked):
    seen = []

    @stallproof.allocator(attempt_on_queued_call=asked)
    def only_b(staged, resources):
        resources.memory["attempts"] = resources.memory.get("attempts", 0) + 1
        for each in staged:
            seen.append((each.name, each.awaited, each.headroom, resources.is_safe(each), resources.free(R)))
            if each.name == "b/0":
                resources.grant(each)

    driver = Driver(Setup(limited({"a": (2,), "b": (1,)}, 2, {"b": ("a",)}), RELEASED, only_b))
    driver.apply(Send("b"))
    driver.apply(Send("a"))
    run_until_blocked(driver, "b/0")
    before_the_call = [("b/0", False, ((R, 2),), False, 2), ("a/0", False, (), False, 1)]
    assert seen == before_the_call + ([("a/0", True, (), False, 1)] if asked else [])
    assert driver.scheduler.limiter.memory == {"attempts": len(seen)}


@pytest.mark.parametrize(("trade_offs", "status"), [((), 1), ("no-stalled-instance", 0)])
def test_a_declared_trade_off_does_not_fail_the_run(trade_offs, status, monkeypatch):
    @stallproof.allocator(trade_offs=trade_offs)
    def first_only(staged, resources):
        greedy(staged[:1], resources)

    monkeypatch.setattr("stallproof.commands.verify.run.OF_ALLOCATORS", ("no-stalled-instance",))
    monkeypatch.setattr("stallproof.checks.engines.explorer.implementation.benches_for", lambda _: [BENCH])
    report = stallproof.verify(allocator=first_only, engines=["explorer"])
    assert (report.exit_code, report.results[0].verdict) == (status, "violated")


def test_an_unknown_trade_off_is_refused():
    with pytest.raises(stallproof.InputError, match="unknown trade-off 'speed'"):
        stallproof.verify(allocator=stallproof.allocator(trade_offs="speed")(partial(greedy)))


def test_state_in_a_global_is_refused_with_its_line():
    result = cli("verify", "--allocator", f"{DATA / 'allocators' / 'policies.py'}:bounded_bypass")
    assert result.exit_code == 2
    assert "policies.py:32" in result.stderr
    assert "keeps state in `_passed`" in result.stderr


def counts_in_a_global(staged, resources):
    global calls_seen
    calls_seen += 1
    greedy(staged if calls_seen < 10**9 else (), resources)


def remembers_in_a_default(staged, resources, met=set()):  # noqa: B006
    greedy(sorted(staged, key=lambda each: each.name in met), resources)
    met.add(staged[0].name)


class CountsOnItself:
    turns = 0

    def __call__(self, staged, resources):
        self.turns += 1
        greedy(self.rotated(staged), resources)

    def rotated(self, staged):
        return staged if self.turns < 10**9 else staged[::-1]


def remembers_in_a_closure():
    last = None

    def policy(staged, resources):
        nonlocal last
        greedy(sorted(staged, key=lambda each: each.name == last), resources)
        last = staged[0].name

    return policy


def marks_an_instance(staged, resources):
    staged[0].passed = 1


def keeps_an_instance(staged, resources):
    resources.memory["last"] = staged[0]


def never_returns(staged, resources):
    while True:
        pass


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (counts_in_a_global, "keeps state in `calls_seen`"),
        (remembers_in_a_default, "keeps state in `met`"),
        (CountsOnItself(), "keeps state in `self.turns`"),
        (remembers_in_a_closure(), "keeps state in `last`"),
        (lambda staged, resources: greedy(random.sample(staged, len(staged)), resources), "or is random"),
        (marks_an_instance, "belongs in resources.memory"),
        (keeps_an_instance, "keep its name"),
        (never_returns, "does not return"),
    ],
)
def test_what_a_search_cannot_follow_is_refused(policy, cause):
    with pytest.raises(stallproof.InputError, match=cause):
        refuse_outside_state(UserAllocator(policy))


def test_a_log_is_no_state():
    log, limits = [], {"most": 5}

    def logging(staged, resources):
        log.append(len(staged))
        greedy(staged[: limits["most"]], resources)

    refuse_outside_state(UserAllocator(logging))
    assert max(log) == 3
