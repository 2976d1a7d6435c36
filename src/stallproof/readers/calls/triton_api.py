"""`triton_python_backend_utils`: requests to other models, responses, and the loading of models.

In a *rehearsal* the server turns down what a real one turns down while a model loads, so that the reader can see
whether the code survives that. A call from `initialize` always raises. While the server is starting, so do
`load_model`, `unload_model` and `is_model_ready`, and a call from a warm-up gets a response that holds an error.
"""

from collections.abc import Callable
from functools import partial

from stallproof.readers.calls.answers import ANY_POSITION
from stallproof.readers.calls.containers import any_item, iterate
from stallproof.readers.calls.machine import Machine, PathEnds, Rehearsal
from stallproof.readers.calls.tasks import SentCall
from stallproof.readers.calls.values import (
    ANY_REQUEST,
    NONE,
    UNKNOWN,
    Arguments,
    Atom,
    BuiltRequest,
    Const,
    IncomingRequest,
    Items,
    RequestHandle,
    ResponseSender,
    UnknownValue,
    Value,
    const,
    derived,
    join,
    only,
    present,
    source_of,
    truth,
)
from stallproof.spec.inputs.calls import ServerFunction, ServerUse

UTILS = "triton_python_backend_utils"
SEQUENCE_START, SEQUENCE_END = 1, 2
CONSTANTS = {
    f"{UTILS}.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START": SEQUENCE_START,
    f"{UTILS}.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END": SEQUENCE_END,
}
FAILED_RESPONSE = UnknownValue("a response that holds an error")
_AN_ERROR = Const("Server not ready")


def _request(m: Machine, arguments: Arguments) -> Value:
    m.built.add((m.frame.scope.file, m.line))
    inputs = any_item(iterate(m, arguments.get(2, "inputs", UNKNOWN)))
    sequence_id = arguments.get(1, "correlation_id", const(0))
    return (
        BuiltRequest(
            callee=arguments.get(4, "model_name", UNKNOWN),
            version=arguments.get(5, "model_version"),
            file=m.frame.scope.file,
            line=m.line,
            stacked=m.past_requests or any(isinstance(atom, UnknownValue) and atom.stacked for atom in inputs),
            has_id=truth(sequence_id) is not False,
            id_is_clients=any(source_of(atom).startswith(ANY_REQUEST.source) for atom in sequence_id),
            flags=_flags(arguments.get(6, "flags", const(0))),
        ),
    )


def _flags(value: Value) -> frozenset[int] | None:
    known = [bits for atom in value if isinstance(bits := only((atom,)), int)]
    return frozenset(known) if len(known) == len(value) else None


def may_have_flag(m: Machine, request: BuiltRequest, flag: int) -> bool:
    given = [request.flags, *m.flags_set.get(request, ())]
    return any(choices is None or any(bits & flag for bits in choices) for choices in given)


def surely_has_flag(m: Machine, request: BuiltRequest, flag: int) -> bool:
    latest = m.flags_set.get(request, [request.flags])
    return all(choices is not None and all(bits & flag for bits in choices) for choices in latest)


def request_method(m: Machine, request: BuiltRequest, name: str, arguments: Arguments) -> Value:
    if name == "set_flags":
        m.flags_set.setdefault(request, []).append(_flags(arguments.get(0, "flags", UNKNOWN)))
    if name not in ("exec", "async_exec"):
        return UNKNOWN
    streams = truth(arguments.get(0, "decoupled", const(False)))
    send = partial(_send, m, request, name == "exec", streams)
    return send() if name == "exec" else (m.spawn(send),)


def _send(m: Machine, request: BuiltRequest, blocks_thread: bool, streams: bool | None) -> Value:
    m.clock += 1
    m.events += 1
    m.risky_calls += 1
    before = frozenset(site for site, sent in m.sent_on_path.cells.items() if sent == NONE)
    sending = SentCall(request, m.task, blocks_thread, m.here(), m.phase, streams is not False, before)
    m.sendings.append(sending)
    m.uses_server_in.add(m.phase)
    m.heap.store(m.sent_on_path, sending.site, NONE)
    if not m.rehearsal or (m.serving and m.rehearsal is not Rehearsal.START_UP):
        return (UnknownValue("another model's response"),)
    m.refused.append(ServerUse(ServerFunction.EXEC, _name(request.callee), m.here(), m.phase))
    if not m.serving:
        m.throw(by_triton=True)
    return m.heap.listing(Items(((FAILED_RESPONSE,),))) if streams else (FAILED_RESPONSE,)


def _name(value: Value) -> str | None:
    name = only(value)
    return name if isinstance(name, str) else None


def _control(function: ServerFunction, m: Machine, arguments: Arguments) -> Value:
    m.events += 1
    m.risky_calls += 1
    uses = [ServerUse(function, _name((atom,)), m.here(), m.phase) for atom in arguments.get(0, "model_name", UNKNOWN)]
    m.uses_server_in.add(m.phase)
    m.server_uses += ((use, m.task) for use in uses)
    if m.rehearsal is Rehearsal.START_UP:
        m.refused += uses[:1]
        m.throw(by_triton=True)
    return (UnknownValue("the server's state"),) if function is ServerFunction.IS_READY else NONE


def _response(m: Machine, arguments: Arguments) -> Value:
    m.risky_calls += 1
    m.answers.response_built = m.here()
    if m.rehearsal and NONE in iterate(m, arguments.get(0, "output_tensors", UNKNOWN)).values:
        m.throw(by_triton=True)
    if m.rehearsal and truth(arguments.get(1, "error", NONE)):
        return (FAILED_RESPONSE,)
    return derived(*arguments.values)


def _error(m: Machine, arguments: Arguments) -> Value:
    return (_AN_ERROR,) if m.rehearsal else derived(*arguments.values)


def _input_tensor(_: Machine, arguments: Arguments) -> Value:
    name = only(arguments.get(1, "name"))
    return (UnknownValue(f"the request's input {name}" if isinstance(name, str) else "the request"),)


def _output_tensor(m: Machine, arguments: Arguments) -> Value:
    m.risky_calls += 1
    return NONE if arguments.get(0, "inference_response") == (FAILED_RESPONSE,) else derived(*arguments.values)


def answering_method(m: Machine, receiver: Atom, name: str, arguments: Arguments) -> Value | None:
    """The methods of incoming requests, senders and responses. None for any other.

    A handle may have become a plain unknown on its way, so these names count on whatever they are called.
    """
    if receiver == FAILED_RESPONSE and name in ("has_error", "error", "output_tensors"):
        return m.heap.listing(Items(())) if name == "output_tensors" else (_AN_ERROR,)
    position = receiver.position if isinstance(receiver, RequestHandle) else ANY_POSITION
    if name == "get_response_sender":
        m.events += 1
        m.heap.store(m.senders_on_path, position, NONE)
        return (ResponseSender("the request", position=position),)
    if name == "set_release_flags":  # it may be scheduled again, and be answered then
        m.answers.lost.add(position)
    if name == "send" and not isinstance(receiver, IncomingRequest):
        _answer(m, receiver, position, arguments)
        return NONE if isinstance(receiver, ResponseSender) else None
    return None


def _answer(m: Machine, sender: Atom, position: int | None, arguments: Arguments) -> None:
    m.events += 1
    m.risky_calls += 1
    m.answers.sends_seen.add(m.here())
    if isinstance(sender, ResponseSender):
        m.answers.response_sent = m.here()
    if truth(arguments.get(1, "flags", const(0))) is not False and not (m.task.own_thread and not m.serving):
        m.answers.finished.add(position)
        m.answers.finished_in_background |= m.task is not m.executing
    if m.rehearsal and arguments.get(0, "response") == (FAILED_RESPONSE,):
        raise PathEnds  # the warm-up has failed, and no handler can change that


def has_sender(m: Machine, position: int) -> bool:
    """Whether the path being followed may have got this request's sender."""
    return bool(present(join(m.senders_on_path.cells.get(each, ()) for each in (position, ANY_POSITION))))


FUNCTIONS: dict[str, Callable[[Machine, Arguments], Value]] = {
    **dict.fromkeys((f"{UTILS}.InferenceRequest", "c_python_backend_utils.InferenceRequest"), _request),
    **{
        f"{UTILS}.{function.value}": partial(_control, function)
        for function in (ServerFunction.LOAD, ServerFunction.UNLOAD, ServerFunction.IS_READY)
    },
    f"{UTILS}.InferenceResponse": _response,
    f"{UTILS}.TritonError": _error,
    f"{UTILS}.get_input_tensor_by_name": _input_tensor,
    f"{UTILS}.get_output_tensor_by_name": _output_tensor,
    f"{UTILS}.get_model_dir": lambda m, _: const(str(m.model.entry.parent)),
    f"{UTILS}.using_decoupled_model_transaction_policy": lambda m, _: (
        UNKNOWN if m.decoupled is None else const(m.decoupled)
    ),
}
