"""Reads from a Python model's source whom it calls, whether it answers, and whether it can load."""

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stallproof.readers.calls.answer_faults import fault_of_a_pair, fault_of_any_batch
from stallproof.readers.calls.interpreter import Interpreter
from stallproof.readers.calls.lifecycle import FollowedBatches, Lifecycle, LoadFails
from stallproof.readers.calls.machine import Machine, Rehearsal, TooMuchWork
from stallproof.readers.calls.sources import SourceFiles, mentions
from stallproof.readers.calls.subject import PythonModel
from stallproof.readers.calls.summary import calls_of, loads_of
from stallproof.readers.calls.values import ABSENT, EMPTY, only
from stallproof.spec.inputs.calls import AnswerSlip, ModelCode, Phase, ServerUse, SourceLine, Unjudged


def read_model_code(model: PythonModel, sources: SourceFiles) -> ModelCode:
    life = Lifecycle(Interpreter(model, sources))
    _follow(life.m, life.load, lambda: life.serve(partial(_is_plainly_sound, life)))
    code = _with_start_up(life, _summed_up(life))
    return _with_answers(life, code)  # last, as it follows `execute` anew


def _is_plainly_sound(life: Lifecycle, seen: FollowedBatches) -> bool:
    """Later executions can only show more requests answered, so they matter for a fault, and for calls."""
    m = life.m
    if m.reach.may_use_server(m.model.entry) or m.problems or not seen.results:
        return False
    return m.decoupled is None or fault_of_any_batch(seen, m.decoupled, life.execute_at) is None


def _follow(m: Machine, *phases: Callable[[], object]) -> None:
    try:
        for phase in phases:
            phase()
    except TooMuchWork as error:
        m.note_problem(error.file, error.line, "the code takes too many steps to follow")
    except RecursionError:
        m.note_problem(m.frame.scope.file, m.line, "the code nests too deeply to follow")


def _summed_up(life: Lifecycle) -> ModelCode:
    m = life.m
    batch_size = life.auto_config.cells.get("<set_max_batch_size>", EMPTY)
    batching = life.auto_config.cells.get("<set_dynamic_batching>", EMPTY)
    size = only(batch_size)
    unread = any(mentions(file, b"auto_complete_config") for file, _ in m.problems if file not in m.parsed)
    cut_short = not life.auto_complete_ended and mentions(m.model.entry, b"auto_complete_config")
    unclear = (batch_size != EMPTY and not isinstance(size, int)) or len(batching) > 1
    return ModelCode(
        calls=calls_of(life),
        auto_max_batch_size=size if isinstance(size, int) else None,
        auto_dynamic_batching=ABSENT not in batching,
        auto_unknown=unclear or unread or cut_short or life.auto_config in m.exposed,
        problems=tuple(dict.fromkeys(problem for _, problem in m.problems)),
        decoupled=m.decoupled or (None if unread or cut_short or life.execute_is_elsewhere else m.decoupled),
        is_async=life.executions.is_async,
        loads=loads_of(life),
        unjudged=(Unjudged.SEARCH_PATH,) if m.unknown_folder else (),
    )


def _with_start_up(life: Lifecycle, code: ModelCode) -> ModelCode:
    m = life.m
    loading = (Phase.INITIALIZE, Phase.EXECUTE) if m.model.has_warm_up else (Phase.INITIALIZE,)
    if m.uses_server_in.isdisjoint(loading):
        return code
    failure = _rehearse(life, Rehearsal.START_UP)
    if failure is None:
        return replace(code, unjudged=(*code.unjudged, Unjudged.START_UP))
    return replace(code, fails_at_start_up=failure, fails_at_any_time=_rehearse(life, Rehearsal.LATER))


def _rehearse(usual: Lifecycle, rehearsal: Rehearsal) -> ServerUse | None:
    """The use of the server that fails a step of the load, unless that step raises whatever the server does."""
    model = usual.m.model
    life = Lifecycle(Interpreter(model, usual.m.sources, rehearsal))
    warms_up = model.has_warm_up and bool(usual.executions.results)
    try:
        _follow(life.m, life.load, *([life.warm_up] if warms_up else []))
    except LoadFails as failure:
        return None if failure.step in usual.raising_steps else failure.use
    return None


def _with_answers(life: Lifecycle, code: ModelCode) -> ModelCode:
    m, seen = life.m, life.executions
    unjudged = replace(code, unjudged=(*code.unjudged, Unjudged.ANSWERS))
    if code.decoupled is None or not _is_followed(life):
        return unjudged
    fault = fault_of_any_batch(seen, code.decoupled, life.execute_at)
    if fault and fault.slip is AnswerSlip.NO_FINAL_FLAG and _misses_a_flagged_send(m):
        return unjudged
    if fault is None and seen.results and (m.model.has_batcher or code.auto_dynamic_batching):
        pairs = []
        _follow(m, lambda: pairs.append(life.serve_pairs(lambda seen: not fault_of_a_pair(seen, life.execute_at))))
        if not _is_followed(life):
            return unjudged
        fault = fault_of_a_pair(pairs[0], life.execute_at)
        if fault and fault.slip is AnswerSlip.MAY_LEAVE_LOOP and m.workers:  # they may have been handed the batch
            fault = None
    out_of_sight = seen.answers.lost and not seen.answers.finished and (code.decoupled or seen.answers.response_sent)
    return unjudged if out_of_sight and not fault else replace(code, answer_fault=fault)


def _is_followed(life: Lifecycle) -> bool:
    """Whether all the code that may answer a request was read."""
    m = life.m
    if life.execute_is_elsewhere or life.never_built or not life.has_execute or m.dynamic in ("exec", "eval"):
        return False
    return all(m.reach.is_helper(file) for file, _ in m.problems)


def _misses_a_flagged_send(m: Machine) -> bool:
    """A thread is read where it starts, so it does not see what is put into a plain list for it afterwards."""
    for file in m.parsed if m.tasks else ():
        for node in ast.walk(m.sources.parse(file)) if mentions(file, b".send") else ():
            if isinstance(node, ast.Call) and _is_flagged_send(node):
                place = SourceLine(m.sources.shown(file), node.lineno)
                if place not in m.answers.sends_seen:
                    return True
    return False


def _is_flagged_send(call: ast.Call) -> bool:
    has_flags = len(call.args) > 1 or any(keyword.arg != "response" for keyword in call.keywords)
    return has_flags and getattr(call.func, "attr", "") == "send"
