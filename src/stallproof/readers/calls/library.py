"""Calls to what the user's source does not define. An unknown library may do anything with its arguments."""

from stallproof.readers.calls import concurrency, containers, search_path, text, triton_api
from stallproof.readers.calls.escaping import escape
from stallproof.readers.calls.known_functions import FUNCTIONS
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.values import (
    UNKNOWN,
    Arguments,
    Atom,
    BuiltRequest,
    Const,
    Dictionary,
    Items,
    LibraryName,
    Listing,
    Object,
    UnknownValue,
    Value,
    const,
    derived,
    items_of,
    join,
)

AUTO_CONFIG = f"{triton_api.UTILS}.ModelConfig"
AUTO_SETTERS = ("set_max_batch_size", "set_dynamic_batching", "set_model_transaction_policy")

_KNOWN = FUNCTIONS | concurrency.FUNCTIONS | search_path.FUNCTIONS | triton_api.FUNCTIONS
_STACKING = {"concatenate", "concat", "cat", "stack", "vstack", "pad_sequence", "tile", "repeat"}
_DYNAMIC = {"globals", "eval", "exec", "unittest.main", "runpy.run_path", "importlib.util.spec_from_file_location"}
_ONLY_LOOKING = {
    *("print", "issubclass", "callable", "id", "repr", "dumps", "pprint", "is_dataclass"),
    *("log", "log_info", "log_warn", "log_error", "log_verbose", "debug", "info", "warning", "error", "exception"),
}


def call_function(m: Machine, name: str, arguments: Arguments) -> Value:
    if handler := _KNOWN.get(name):
        return handler(m, arguments)
    if name.endswith("json.loads") and all(isinstance(atom, Dictionary) for atom in arguments.get(0, "s", UNKNOWN)):
        return arguments.get(0, "s")  # the config is handed over already parsed
    if name in text.PURE_FUNCTIONS:
        return text.compute(m, text.PURE_FUNCTIONS[name], arguments, keeps_text=name == "str")
    if name in concurrency.THREADS or name.endswith(concurrency.POOLS):
        made = m.heap.new(Object(library_base=name))
        call_method(m, made, "__init__", arguments)
        return (made,)
    if name.startswith(("queue.", "asyncio.")) and name.endswith("Queue"):
        return m.heap.listing(Items((), exact=False), is_queue=True)
    if name in _DYNAMIC:
        m.dynamic = name
    from_arguments, last = derived(*arguments.values), name.rpartition(".")[2]
    grown = any(isinstance(atom, Listing) and not items_of(atom).exact for atom in arguments.get(0))
    _hand_over(m, arguments, only_looks=last in _ONLY_LOOKING or name.startswith(triton_api.UTILS))
    if last in _STACKING or (grown and last in ("array", "asarray", "tensor")):
        return (UnknownValue(name, stacked=True),)
    is_own = from_arguments == UNKNOWN or name.startswith(("os.", "open"))
    return derived((LibraryName(name),)) if is_own else from_arguments


def call_method(m: Machine, receiver: Atom, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Const) or (isinstance(receiver, UnknownValue) and receiver.text):
        return text.string_method(m, receiver, name, arguments)
    if isinstance(receiver, Dictionary):
        return containers.dictionary_method(m, receiver, name, arguments)
    if isinstance(receiver, Listing):
        return containers.listing_method(m, receiver, name, arguments)
    if isinstance(receiver, PythonTask):
        return concurrency.task_method(m, receiver, name, arguments)
    if isinstance(receiver, BuiltRequest):
        return triton_api.request_method(m, receiver, name, arguments)
    if isinstance(receiver, Object):
        if receiver.library_base in concurrency.THREADS:
            return concurrency.thread_method(m, receiver, name, arguments)
        if receiver.library_base.endswith(concurrency.POOLS):
            return concurrency.pool_method(m, receiver, name, arguments)
        if receiver.library_base == AUTO_CONFIG and name in AUTO_SETTERS:
            m.heap.store(receiver, f"<{name}>", join(arguments.values) or const(True))
        if receiver.cls and name in ("to", "cuda", "eval", "half"):
            return (receiver,)
    if name in concurrency.LOOP_METHODS:
        return concurrency.LOOP_METHODS[name](m, arguments)
    if (name == "async_exec" or (name == "exec" and not arguments.positional)) and not m.lost_request:
        unseen = BuiltRequest(derived((receiver,)), (), m.frame.scope.file, m.line)
        return triton_api.request_method(m, unseen, name, arguments)
    if (answered := triton_api.answering_method(m, receiver, name, arguments)) is not None:
        return answered
    m.task.waits_blindly |= concurrency.is_blind_wait(receiver, name, arguments)
    _hand_over(m, arguments, only_looks=name in _ONLY_LOOKING)
    return derived((receiver,), *arguments.values)


def _hand_over(m: Machine, arguments: Arguments, only_looks: bool) -> None:
    m.risky_calls += 1
    if not only_looks:
        escape(m, join(arguments.values))
