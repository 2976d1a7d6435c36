"""Turns what was seen while following a model into its calls."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from stallproof.readers.calls.interpreter import Interpreter, Lifecycle
from stallproof.readers.calls.machine import MAX_STEPS, TooMuchWork
from stallproof.readers.calls.sources import SourceFiles, mentions, python_files, request_lines
from stallproof.readers.calls.tasks import Sending, WaitedTasks, strongest
from stallproof.readers.calls.values import ABSENT, EMPTY, NONE, Const, UnknownValue, join, only, source_of
from stallproof.readers.files import shown
from stallproof.spec.inputs.calls import Call, ModelCode


def follow_model(
    entry: Path,
    model_dir: Path,
    model_name: str,
    parameters: Mapping[str, str],
    decoupled: bool | None,
    sources: SourceFiles,
) -> ModelCode:
    m = Interpreter(entry, model_dir, decoupled, sources)
    life = Lifecycle(m, model_name, parameters)
    try:
        life.follow()
    except (TooMuchWork, RecursionError) as error:
        cause = "nests too deeply" if isinstance(error, RecursionError) else f"takes over {MAX_STEPS:,} steps"
        file = m.frame.scope.file
        m.problems.append((file, f"{shown(file)}:{m.line}: the code {cause} to follow, so the rest was not read"))

    batch_size = life.auto_config.cells.get("<set_max_batch_size>", EMPTY)
    batching = life.auto_config.cells.get("<set_dynamic_batching>", EMPTY)
    size = only(batch_size)
    unread = any(mentions(file, b"auto_complete_config") for file, _ in m.problems if file not in m.parsed)
    cut_short = not life.auto_complete_ended and mentions(entry, b"auto_complete_config")
    unclear = (batch_size != EMPTY and not isinstance(size, int)) or len(batching) > 1
    return ModelCode(
        calls=_merged([*_calls_seen(life), *_calls_unseen(life)]),
        auto_max_batch_size=size if isinstance(size, int) else None,
        auto_dynamic_batching=ABSENT not in batching,
        auto_unknown=unclear or unread or cut_short or life.auto_config in m.exposed,
        problems=tuple(dict.fromkeys(problem for _, problem in m.problems)),
    )


def _calls_seen(life: Lifecycle) -> Iterator[Call]:
    m = life.m
    waiting = WaitedTasks(m.executing, m.tasks)
    left_running = _is_left_running(life)
    for sending in dict.fromkeys(m.sendings):
        holds, why = waiting.waited_for(sending.task), "the source does not show whether execute waits for it"
        if holds is not False and left_running is not False:
            stops_loop = sending.blocks_thread and not waiting.on_own_thread(sending.task)
            holds = False if left_running and not stops_loop else None
            if left_running:
                why = "it frees the instance, but blocks the event loop on which the instance's other requests run"
        concurrent = sending.request.stacked or waiting.overlaps(sending.task) or left_running is not False
        for call in _callees(sending):
            reason = call.why_unknown or (why if holds is None else "")
            yield replace(call, holds=holds, concurrent=concurrent, why_unknown=reason)


def _is_left_running(life: Lifecycle) -> bool | None:
    """Triton does not wait for the `async def execute` of a decoupled model, which alone may return nothing."""
    if not life.async_results:
        return False
    if life.m.decoupled is not None:
        return life.m.decoupled
    results = join(life.async_results)
    return True if results == NONE else None if Const(None) in results else False


def _callees(sending: Sending) -> Iterator[Call]:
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
    if life.execute_is_elsewhere:
        yield Call(None, shown(m.entry), 1, why_unknown="execute is defined outside the model's folder")
    elif life.never_built:
        yield Call(None, shown(m.entry), 1, why_unknown="__init__ seems always to raise, so execute was not read")
    if not (m.problems or m.dynamic):
        return
    files = dict.fromkeys([*python_files(m.model_dir, m.entry.parent), *m.parsed, *(file for file, _ in m.problems)])
    telling = [file for file in files if mentions(file, b"InferenceRequest")]
    if m.problems and telling:
        yield Call(None, shown(m.problems[0][0]), 1, why_unknown="this file could not be read to its end")
    elif m.dynamic:
        for file in telling:
            if unbuilt := [line for line in request_lines(m.sources, file) if (file, line) not in m.built]:
                yield Call(None, shown(file), unbuilt[0], why_unknown=f"it may be reached through {m.dynamic}")


def _merged(calls: list[Call]) -> tuple[Call, ...]:
    """One call for each place and callee, however many paths lead there."""
    groups: dict[object, list[Call]] = {}
    for call in calls:
        groups.setdefault((call.file, call.line, call.callee, call.version), []).append(call)
    merged = []
    for group in groups.values():
        holds = strongest(call.holds for call in group)
        alike = [call for call in group if call.holds is holds]
        merged.append(replace(alike[0], concurrent=any(call.concurrent for call in alike)))
    return tuple(merged)
