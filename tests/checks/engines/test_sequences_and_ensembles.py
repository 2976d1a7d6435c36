"""The engines find the ensembles' known faults unaided, and catch a bug in each behaviour of the two schedulers."""

from dataclasses import replace

import pytest

from stallproof.checks.engines.explorer.benches import ensembles, sequences
from stallproof.checks.engines.explorer.implementation import task_for
from stallproof.checks.engines.run import run_task
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.simulator import simulate
from stallproof.impl.schedulers.ensemble.carriers import Carriers
from stallproof.impl.schedulers.ensemble.scheduler import EnsembleScheduler
from stallproof.impl.schedulers.ensemble.step_caps import StepCaps
from stallproof.impl.schedulers.sequence.direct import DirectBatcher
from stallproof.impl.schedulers.sequence.oldest import OldestSlots
from stallproof.impl.schedulers.sequence.reaper import Reaper
from stallproof.impl.schedulers.sequence.scheduler import SequenceScheduler
from stallproof.impl.schedulers.sequence.slots import Slot, SlotTable
from stallproof.impl.worker import Worker
from stallproof.readers.scenario import scenario_from_json
from stallproof.spec.results.verdicts import Verdict
from stallproof.spec.triton.behaviour import ALL_PATCHES
from stallproof.spec.triton.releases import parse_release
from tests.checks.engines.mutants import breaking

OF_SEQUENCES, OF_ENSEMBLES = (list(module.BENCHES.benches(4)) for module in (sequences, ensembles))


def violation(benches, property_id, behaviour=ALL_PATCHES):
    options = VerifyOptions(behaviour, (property_id,))
    results = (result for bench in benches for result in run_task(task_for(bench, options)))
    return next((result for result in results if result.verdict is Verdict.VIOLATED), None)


@pytest.mark.parametrize(
    ("property_id", "outcome", "last_with_it", "cured_in"),
    [("deadlock-freedom", "pending", "26.01", "26.02"), ("no-crash", "crashed", "26.04", "26.05")],
)
def test_a_known_fault_is_found_in_just_the_releases_that_have_it(property_id, outcome, last_with_it, cured_in):
    faulty, cured = (replace(ALL_PATCHES, release=parse_release(each)) for each in (last_with_it, cured_in))
    saved = violation(OF_ENSEMBLES, property_id, faulty).counterexample.scenario.to_json()
    run = simulate(scenario_from_json(saved, "saved"))
    assert run.violation(property_id)
    assert outcome in {seen.outcome for seen in run.observed.values()}
    assert violation(OF_ENSEMBLES, property_id, cured) is None


DIRECT, OLDEST, TWO_SLOTS, _, TWO_INSTANCES = OF_SEQUENCES
PARALLEL, WITH_SEQUENCES, NESTED, CAPPED = OF_ENSEMBLES

# By the bench that shows it and the property that it breaks.
EDITS = {
    (DIRECT.title, "slot-policy"): [
        ("accept no START", SequenceScheduler, "_fault_of", "not request.start and", "False and"),
        ("free a slot past the backlog", SlotTable, "release", "not self.backlog", "True"),
        ("ignore timeouts in the backlog", SlotTable, "place", "if request.timeout_us:", "if False:"),
        ("reap at once", SlotTable, "place", "self.context.now + self.idle_ns", "self.context.now"),
        ("never look again after the backlog", Reaper, "release_slot", "self.polling_since is not None", "False"),
        ("run ahead of the instance", DirectBatcher, "push", "Waiting.AT_GATE", "Waiting.FOR_REQUESTS"),
    ],
    (DIRECT.title, "request-conservation"): [("drop the backlog", SlotTable, "release", "(entry.requests)", "(())")],
    (OLDEST.title, "sequence-integrity"): [
        ("hand over the newest", OldestSlots, "_hand_over", "slot.queue.popleft()", "slot.queue.pop()"),
        ("release a slot on every request", OldestSlots, "_hand_over", "request is None or request.end", "True"),
    ],
    (OLDEST.title, "slot-policy"): [
        ("count the delay from the arrival", OldestSlots, "_hand_over", "self.context.now", "request.arrived"),
        ("never hand over again", OldestSlots, "payload_ran", "self._hand_over(self.slots[request.slot])", "None"),
    ],
    (TWO_SLOTS.title, "sequence-integrity"): [
        ("leave out null requests", DirectBatcher, "_batch_of", "payload.size += 1", "pass"),
    ],
    (TWO_SLOTS.title, "slot-policy"): [
        ("take the highest slot", Slot, "__lt__", "self.number <", "self.number >"),
        ("ignore the utilization", DirectBatcher, "choose", "len(ready) < self.enough_ready", "False"),
        ("mix shapes", DirectBatcher, "_batch_of", "request.shape == shape", "True"),
    ],
    (TWO_INSTANCES.title, "slot-policy"): [
        ("accept a batch of 2", SequenceScheduler, "_fault_of", "request.batch > 1", "False"),
        ("accept no id", SequenceScheduler, "_fault_of", "not request.sequence:", "False:"),
    ],
    (PARALLEL.title, "ensemble-steps"): [
        ("offer in reverse", Carriers, "do_next", "reversed(chores)", "chores"),
        ("go on after an error", EnsembleScheduler, "_try_offer", " or progress.gone_wrong", ""),
        ("answer beside a step", EnsembleScheduler, "_go_wrong", "and not self.drops_late_answers", "and False"),
    ],
    (WITH_SEQUENCES.title, "ensemble-steps"): [
        ("take an error for success", EnsembleScheduler, "_hear", "outcome is not Outcome.OK", "False"),
        ("drop the timeout", EnsembleScheduler, "_offer", "timeout_us=request.timeout_us", "timeout_us=0"),
    ],
    (NESTED.title, "ensemble-steps"): [
        ("offer after one input of two", EnsembleScheduler, "_hear", "if not progress.inputs_missing[each]", "if True"),
    ],
    (CAPPED.title, "ensemble-steps"): [
        ("pass the cap", StepCaps, "has_room", "< self.cap", "<= self.cap"),
        ("sleep on with room", StepCaps, "wake", "Action.OFFER if", "Action.TIME_OUT if"),
    ],
    (CAPPED.title, "deadlock-freedom"): [("never unblock", Carriers, "resume", "self._hold(carrier, False)", "pass")],
    (CAPPED.title, "request-conservation"): [("answer again once unblocked", Worker, "finish", "+= count", "+= 0")],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("title", "mutant"),
    [
        pytest.param(title, mutant, id=mutant.name)
        for (title, property_id), edits in EDITS.items()
        for mutant in breaking(property_id, *edits)
    ],
)
def test_the_explorer_catches_the_bug(title, mutant):
    benches = [bench for bench in (*OF_SEQUENCES, *OF_ENSEMBLES) if bench.title == title]
    with mutant.applied():
        assert violation(benches, mutant.breaks).counterexample.violation(mutant.breaks)
