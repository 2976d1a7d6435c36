"""A state's identity comes from the objects' own fields, and fails closed."""

from itertools import count
from unittest import mock

import pytest

from stallproof.checks.engines.explorer import benches
from stallproof.checks.engines.explorer.implementation import task_for
from stallproof.checks.engines.run import run_task
from stallproof.checks.engines.task import VerifyOptions
from stallproof.impl.schedulers.dynamic.batcher import Batcher
from stallproof.impl.worker import Worker
from stallproof.spec import properties
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties import Property, Situation
from stallproof.spec.triton.behaviour import ALL_PATCHES
from tests.checks.engines.mutants import BY_NAME, Mutant

RUN_COUNTER = Mutant(
    "no wake-up after the hundredth run",
    "no-lost-wakeup",
    *(Worker, "__init__", "self.calls_made = 0", "self.calls_made = self.runs = 0"),
    also=(
        (Worker, "park", "in self.context.patches:", "in self.context.patches and self.runs < 100:"),
        (
            Worker,
            "finish",
            "self.context.observer.finished(self)",
            "self.context.observer.finished(self); self.runs += 1",
        ),
    ),
)


def explored(name="no-lost-wakeup"):
    (result,) = run_task(task_for(benches.wakeups(2), VerifyOptions(ALL_PATCHES, (name,))))
    return result


def test_a_new_field_is_part_of_the_state():
    with BY_NAME["a spin guard that is never reset"].applied():
        assert explored().verdict == "violated"


def test_a_counter_that_never_ends_is_named():
    with RUN_COUNTER.applied():
        result = explored()
    assert result.verdict == "unknown"
    assert "Worker.runs" in result.detail


@pytest.mark.parametrize("hidden", ["iter([1, 2])", "count()", "(each for each in ())", "lambda: self"])
def test_state_that_cannot_be_saved_is_named(hidden):
    hiding = Mutant(
        "", "", Worker, "park", "self.next = Action.TAKE", f"self.next = Action.TAKE; self.hidden = {hidden}"
    )
    with hiding.applied(), mock.patch("stallproof.impl.worker.count", count, create=True):
        result = explored()
    assert result.verdict == "unknown"
    assert "Worker.hidden" in result.detail


def test_state_outside_any_object_is_named():
    counting = Mutant("", "", Worker, "park", "self.next = Action.TAKE", "self.next = Action.TAKE; Worker.parks += 1")
    with counting.applied(), mock.patch.object(Worker, "parks", 0, create=True):
        result = explored()
    assert result.verdict == "unknown"
    assert "Worker.parks" in result.detail


def test_a_field_that_first_appears_in_a_step_is_part_of_the_state():
    third_time = Mutant(
        *("", "", Batcher, "sleep_at_gate", "if self.wake_kept:"),
        "self.sleeps = min(getattr(self, 'sleeps', 0) + 1, 3)\n    if self.wake_kept and self.sleeps < 3:",
    )
    with third_time.applied():
        assert explored().verdict == "violated"


def test_a_plainly_false_property_is_violated_with_no_other_edit():
    false = Property(
        Entry("nothing-runs", None, "No instance ever executes.", "", "", ""),
        speaks_of=(Situation.BATCH,),
        broken=lambda snapshot: "something runs" if snapshot.executions else None,
    )
    with mock.patch.dict(properties.PROPERTIES, {false.id: false}):
        assert explored(false.id).verdict == "violated"
