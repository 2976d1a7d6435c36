"""Turns what was seen while following a model into its calls."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from stallproof.readers.calls.lifecycle import Lifecycle
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.sources import MAX_FOLDERS, mentions, python_files, request_lines
from stallproof.readers.calls.tasks import SentCall, WaitedTasks, strongest
from stallproof.readers.calls.triton_api import SEQUENCE_END, SEQUENCE_START, may_have_flag, surely_has_flag
from stallproof.readers.calls.values import NONE, Const, UnknownValue, join, source_of
from stallproof.readers.files import shown
from stallproof.spec.inputs.calls import Call, Phase, ServerFunction, ServerUse


def calls_of(life: Lifecycle) -> tuple[Call, ...]:
    return _merged([*_calls_seen(life), *_calls_unseen(life)])


def loads_of(life: Lifecycle) -> tuple[ServerUse, ...]:
    m = life.m
    by_loading, by_execute = WaitedTasks(m.loading, m.tasks), WaitedTasks(m.executing, m.tasks)
    in_background = _is_left_running(life) is not False
    uses = []
    for use, task in m.server_uses:
        serving = use.phase is Phase.EXECUTE
        # A thread from `initialize` is read again while serving, even one that has been joined by then.
        if use.function is not ServerFunction.IS_READY and not (serving and by_loading.waited_for(task) is True):
            waited = (by_execute if serving else by_loading).waited_for(task) is True
            uses.append(replace(use, waited_for=waited and not (serving and in_background)))
    return tuple(dict.fromkeys(uses))


def _calls_seen(life: Lifecycle) -> Iterator[Call]:
    m = life.m
    waiting = WaitedTasks(m.executing, m.tasks)
    left_running = _is_left_running(life)
    callees = {sending: list(_callees(sending)) for sending in m.sendings}
    peers: dict[str | None, dict[object, SentCall]] = defaultdict(dict)  # by callee, one sending for each site
    for sending, calls in callees.items():
        for call in calls:
            peers[call.callee].setdefault((sending.site, sending.request), sending)
    for sending, calls in callees.items():
        holds, why = waiting.waited_for(sending.task), "the source does not show whether execute waits for it"
        if holds is not False and left_running is not False:
            stops_loop = sending.blocks_thread and not waiting.on_own_thread(sending.task)
            holds = False if left_running and not stops_loop else None
            if left_running:
                why = "it frees the instance, but blocks the event loop on which the instance's other requests run"
        concurrent = sending.request.stacked or waiting.overlaps(sending.task) or left_running is not False
        for call in calls:
            reason = call.why_unknown or (why if holds is None else "")
            timed = replace(call, holds=holds, concurrent=concurrent, why_unknown=reason)
            yield _with_arguments(m, timed, sending, peers[call.callee].values())


def _with_arguments(m: Machine, call: Call, sending: SentCall, peers: Collection[SentCall]) -> Call:
    """`peers` go to the same callee. One on another branch may be what the code chooses when this one would fail."""
    request = sending.request
    call = replace(call, may_start_sequence=may_have_flag(m, request, SEQUENCE_START))
    if sending.phase is not Phase.EXECUTE:
        return call
    choices = [sending, *filter(sending.may_replace, peers)]
    # A model that makes up its own id also decides when to end. A client's id ends when the client says so.
    ends = surely_has_flag if request.id_is_clients else may_have_flag
    closers = [peer for peer in peers if not (request.id_is_clients and sending.may_replace(peer))]
    return replace(
        call,
        sent_without_stream=None if any(each.may_stream for each in choices) else sending.place,
        lacks_sequence_id=not any(each.request.has_id for each in choices),
        leaves_sequence_open=request.has_id
        and not any(ends(m, each.request, SEQUENCE_END) for each in (sending, *closers)),
    )


def _is_left_running(life: Lifecycle) -> bool | None:
    """Triton does not wait for the `async def execute` of a decoupled model, which alone may return nothing."""
    if not life.executions.is_async:
        return False
    if life.m.decoupled is not None:
        return life.m.decoupled
    results = join(life.executions.results)
    return True if results == NONE else None if Const(None) in results else False


def _callees(sending: SentCall) -> Iterator[Call]:
    request = sending.request
    place = Call(None, shown(request.file), request.line)
    numbers = [atom.value if isinstance(atom, Const) else None for atom in request.version]
    versions = [number if isinstance(number, int) and number >= 0 else None for number in numbers] or [None]
    for atom in request.callee:
        if isinstance(atom, Const):
            name = atom.value.decode(errors="replace") if isinstance(atom.value, bytes) else atom.value
            if name and isinstance(name, str):
                yield from (replace(place, callee=name, version=version) for version in versions)
        elif isinstance(atom, UnknownValue) and atom.text:
            yield from (replace(place, callee=atom.text, version=version) for version in versions)
        else:
            source = source_of(atom)
            why = f"its name comes from {source}" if source else "its name is worked out at run time"
            yield replace(place, why_unknown=why)


def _calls_unseen(life: Lifecycle) -> Iterator[Call]:
    """One unresolved call for each way in which a real one may have been missed."""
    m = life.m
    entry = Call(None, shown(m.model.entry), 1)
    if life.execute_is_elsewhere:
        yield replace(entry, why_unknown="execute is defined outside the model's folder")
    elif life.never_built and _may_send(m):
        yield replace(entry, why_unknown="__init__ seems always to raise, so execute was not read")
    unread = [file for file, _ in m.problems if not m.reach.is_helper(file)]
    if unread and _may_send(m):
        yield Call(None, shown(unread[0]), 1, why_unknown="this file could not be read to its end")
    elif m.dynamic:
        beside, complete = python_files(m.model.folder, m.model.entry.parent)
        if not complete:
            why = (
                f"it may be reached through {m.dynamic}, and only {MAX_FOLDERS:,} of the model's folders were searched"
            )
            yield replace(entry, why_unknown=why)
        for file in dict.fromkeys([*beside, *m.parsed]):
            if unbuilt := [line for line in request_lines(m.sources, file) if (file, line) not in m.built]:
                yield Call(None, shown(file), unbuilt[0], why_unknown=f"it may be reached through {m.dynamic}")


def _may_send(m: Machine) -> bool:
    """Whether the text of the model's files leaves room for a call."""
    files = dict.fromkeys([m.model.entry, *m.parsed, *(file for file, _ in m.problems)])
    if any(map(m.reach.may_send, files)):
        return True
    if not m.reach.computes_imports(m.model.entry):
        return False
    beside, complete = python_files(m.model.folder, m.model.entry.parent)
    return not complete or any(mentions(file, b"InferenceRequest") for file in beside)


def _merged(calls: list[Call]) -> tuple[Call, ...]:
    """One call for each place and callee, however many paths lead there."""
    groups: dict[object, list[Call]] = {}
    for call in calls:
        groups.setdefault((call.file, call.line, call.callee, call.version), []).append(call)
    merged = []
    for group in groups.values():
        holds = strongest(call.holds for call in group)
        alike = [call for call in group if call.holds is holds]
        merged.append(
            replace(
                alike[0],
                concurrent=any(call.concurrent for call in alike),
                sent_without_stream=next(filter(None, (call.sent_without_stream for call in group)), None),
                lacks_sequence_id=any(call.lacks_sequence_id for call in group),
                leaves_sequence_open=any(call.leaves_sequence_open for call in group),
                may_start_sequence=any(call.may_start_sequence for call in group),
            )
        )
    return tuple(merged)
