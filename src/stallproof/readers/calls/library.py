"""What calls into Python's own library and Triton's do. Any other library may do anything with what it is given."""

import ast
from collections.abc import Callable
from pathlib import Path, PurePath

from stallproof.readers.calls import concurrency, containers, imports, text
from stallproof.readers.calls.containers import any_item, iterate, pair
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.tasks import Sending, Task
from stallproof.readers.calls.values import (
    ABSENT,
    CONTENT,
    NONE,
    UNKNOWN,
    Arguments,
    Atom,
    Bound,
    Class,
    Const,
    Dictionary,
    Foreign,
    Function,
    Instance,
    Items,
    Listing,
    Method,
    Request,
    Scope,
    Super,
    Unknown,
    Value,
    const,
    derived,
    items_of,
    join,
    only,
    truth,
)

UTILS = "triton_python_backend_utils"
AUTO_CONFIG = f"{UTILS}.ModelConfig"
AUTO_SETTERS = ("set_max_batch_size", "set_dynamic_batching")

_MAX_RANGE = 32
_STACKING = {"concatenate", "concat", "cat", "stack", "vstack", "pad_sequence", "tile", "repeat"}
_DYNAMIC = {"globals", "eval", "exec", "unittest.main", "runpy.run_path", "importlib.util.spec_from_file_location"}
_ONLY_LOOKING = {
    *("print", "isinstance", "issubclass", "callable", "id", "repr", "type", "dumps", "pprint", "is_dataclass"),
    *("log", "log_info", "log_warn", "log_error", "log_verbose", "debug", "info", "warning", "error", "exception"),
}


def call_function(m: Machine, name: str, arguments: Arguments) -> Value:
    if handler := _FUNCTIONS.get(name) or concurrency.FUNCTIONS.get(name):
        return handler(m, arguments)
    if name.endswith("json.loads") and all(isinstance(atom, Dictionary) for atom in arguments.get(0, "s", UNKNOWN)):
        return arguments.get(0, "s")  # the config is handed over already parsed
    if name in text.PURE_FUNCTIONS:
        return text.compute(m, text.PURE_FUNCTIONS[name], arguments, keeps_text=name == "str")
    if name in concurrency.THREADS or name.endswith(concurrency.POOLS):
        made = m.heap.new(Instance(library_base=name))
        call_method(m, made, "__init__", arguments)
        return (made,)
    if name.startswith(("queue.", "asyncio.")) and name.endswith("Queue"):
        return m.heap.listing(Items((), exact=False), is_queue=True)
    if name in _DYNAMIC:
        m.dynamic = name
    from_arguments, last = derived(*arguments.values), name.rpartition(".")[2]
    grown = any(isinstance(atom, Listing) and not items_of(atom).exact for atom in arguments.get(0))
    _hand_over(m, last, arguments)
    if last in _STACKING or (grown and last in ("array", "asarray", "tensor")):
        return (Unknown(name, stacked=True),)
    is_own = from_arguments == UNKNOWN or name.startswith(("os.", "open"))
    return derived((Foreign(name),)) if is_own else from_arguments


def call_method(m: Machine, receiver: Atom, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver, Const) or (isinstance(receiver, Unknown) and receiver.text):
        return text.string_method(m, receiver, name, arguments)
    if isinstance(receiver, Dictionary):
        return containers.dictionary_method(m, receiver, name, arguments)
    if isinstance(receiver, Listing):
        return containers.listing_method(m, receiver, name, arguments)
    if isinstance(receiver, Task):
        return concurrency.task_method(m, receiver, name, arguments)
    if isinstance(receiver, Request):
        return _send(m, receiver, name) if name in ("exec", "async_exec") else UNKNOWN
    if isinstance(receiver, Instance):
        if receiver.library_base in concurrency.THREADS:
            return concurrency.thread_method(m, receiver, name, arguments)
        if receiver.library_base.endswith(concurrency.POOLS):
            return concurrency.pool_method(m, receiver, name, arguments)
        if receiver.library_base == AUTO_CONFIG and name in AUTO_SETTERS:
            m.heap.store(receiver, f"<{name}>", arguments.get(0, "max_batch_size", const(True)))
        if receiver.cls and name in ("to", "cuda", "eval", "half"):
            return (receiver,)
    if name in concurrency.LOOP_METHODS:
        return concurrency.LOOP_METHODS[name](m, arguments)
    if (name == "async_exec" or (name == "exec" and not arguments.positional)) and not m.lost_request:
        return _send(m, Request(derived((receiver,)), (), m.frame.scope.file, m.line), name)
    m.task.waits_blindly |= concurrency.is_blind_wait(receiver, name, arguments)
    _hand_over(m, name, arguments)
    return derived((receiver,), *arguments.values)


def _send(m: Machine, request: Request, method: str) -> Value:
    def send() -> Value:
        m.clock += 1
        m.events += 1
        m.risky_calls += 1
        m.sendings.append(Sending(request, m.task, method == "exec"))
        return (Unknown("another model's response"),)

    return send() if method == "exec" else (m.spawn(send),)


def _hand_over(m: Machine, name: str, arguments: Arguments) -> None:
    m.risky_calls += 1
    if name not in _ONLY_LOOKING:
        escape(m, join(arguments.values))


def escape(m: Machine, value: Value, depth: int = 3) -> None:
    """Gives a value to code that is not followed, which may call, send or wait for it at any time."""
    for atom in value:
        m.spend()
        if isinstance(atom, Task):
            m.wait(atom, surely=False)
        elif isinstance(atom, Function | Bound | Request) or (isinstance(atom, Method) and "exec" in atom.name):
            target = (Method(atom, "exec"),) if isinstance(atom, Request) else (atom,)
            call_unseen(m, target)
            m.lost_request |= isinstance(atom, Request)
        elif isinstance(atom, Instance):
            m.exposed[atom] = None
        elif isinstance(atom, Class):
            m.exposed[m.heap.new(Instance(atom, atom.library_base))] = None
        elif isinstance(atom, Listing) and depth:
            containers.remove(m, atom, UNKNOWN)
            escape(m, join(items_of(atom).values), depth - 1)
        elif isinstance(atom, Dictionary) and depth:
            escape(m, containers.look_up(atom, UNKNOWN), depth - 1)


def call_unseen(m: Machine, target: Value) -> None:
    def work() -> Value:
        result = m.call(target, Arguments(rest=UNKNOWN))
        escape(m, tuple(atom for atom in result if isinstance(atom, Task | Request)))
        return result

    task = m.spawn(work)
    task.overlaps = True
    task.waiters[m.executing] = False


def _request(m: Machine, arguments: Arguments) -> Value:
    m.built.add((m.frame.scope.file, m.line))
    callee = arguments.get(4, "model_name", UNKNOWN)
    inputs = any_item(iterate(m, arguments.get(2, "inputs", UNKNOWN)))
    stacked = any(isinstance(atom, Unknown) and atom.stacked for atom in inputs)
    return (Request(callee, arguments.get(5, "model_version"), m.frame.scope.file, m.line, stacked),)


def _input_tensor(_: Machine, arguments: Arguments) -> Value:
    name = only(arguments.get(1, "name"))
    return (Unknown(f"the request's input {name}" if isinstance(name, str) else "the request"),)


def _as_listing(m: Machine, arguments: Arguments) -> Value:
    return m.heap.listing(iterate(m, arguments.get(0)) if arguments.get(0) else Items(()))


def _reordered(m: Machine, arguments: Arguments) -> Value:
    items = iterate(m, arguments.get(0, default=UNKNOWN))
    if key := arguments.named.get("key"):
        m.call(key, Arguments((any_item(items),)))
    return m.heap.listing(Items(items.values, exact=False))


def _filter(m: Machine, arguments: Arguments) -> Value:
    items = iterate(m, arguments.get(1, default=UNKNOWN))
    kept = [item for item in items.values if truth(m.call(arguments.get(0), Arguments((item,)))) is not False]
    return m.heap.listing(Items(tuple(kept), exact=False))


def _one_of(m: Machine, arguments: Arguments) -> Value:
    return join([any_item(iterate(m, arguments.get(0, default=UNKNOWN))), arguments.get(1)])


def _consume(m: Machine, arguments: Arguments) -> Value:
    return derived(any_item(iterate(m, arguments.get(0, default=UNKNOWN))))


def _range(m: Machine, arguments: Arguments) -> Value:
    def numbers(*bounds: int) -> list[int]:
        if len(range(*bounds)) > _MAX_RANGE:
            raise OverflowError
        return list(range(*bounds))

    return text.compute(m, numbers, arguments)


def _length(m: Machine, arguments: Arguments) -> Value:
    items = iterate(m, arguments.get(0, default=UNKNOWN))
    return const(len(items.values)) if items.exact else derived(arguments.get(0))


def _enumerate(m: Machine, arguments: Arguments) -> Value:
    items, start = iterate(m, arguments.get(0, default=UNKNOWN)), only(arguments.get(1, "start", const(0)))
    if items.exact and isinstance(start, int):
        return m.heap.listing(Items(tuple(pair(m, const(i), item) for i, item in enumerate(items.values, start))))
    return m.heap.listing(Items(tuple(pair(m, UNKNOWN, item) for item in items.values or [UNKNOWN]), exact=False))


def _zip(m: Machine, arguments: Arguments) -> Value:
    if arguments.rest:
        return m.heap.listing(Items((m.heap.listing(iterate(m, arguments.rest)),), exact=False))
    rows, exact = concurrency.zipped(m, arguments.positional)
    return m.heap.listing(Items(tuple(pair(m, *row) for row in rows), exact))


def _dictionary(m: Machine, arguments: Arguments) -> Value:
    return (containers.new_dictionary(m, arguments.get(0, default=NONE), containers.keywords(m, arguments)),)


def _default_dictionary(m: Machine, arguments: Arguments) -> Value:
    made = containers.new_dictionary(m, arguments.get(1, default=NONE))
    m.heap.store(made, CONTENT, m.call(arguments.get(0), Arguments()))
    return (made,)


def _copy(m: Machine, arguments: Arguments) -> Value:
    def copy(atom: Atom) -> Value:
        return call_method(m, atom, "copy", Arguments()) if isinstance(atom, Dictionary | Listing) else (atom,)

    return m.each(arguments.get(0), copy)


def _attribute_or_absent(m: Machine, owner: Value, name: Value) -> Value:
    def read(atom: Atom) -> Value:
        if isinstance(atom, Const) and isinstance(atom.value, str):
            return m.attribute(owner, atom.value)
        escape(m, owner)
        m.dynamic = "getattr" if any(isinstance(a, Scope) for a in owner) else m.dynamic
        return derived((atom,))

    return m.each(name, read)


def _is_missing(atom: Atom) -> bool:
    """An attribute that the source does not set, on an object that no library could have set it on."""
    return isinstance(atom, Method) and isinstance(atom.receiver, Instance) and not atom.receiver.library_base


def _getattr(m: Machine, arguments: Arguments) -> Value:
    found = _attribute_or_absent(m, arguments.get(0), arguments.get(1))
    return join(arguments.get(2, default=UNKNOWN) if _is_missing(atom) else (atom,) for atom in found)


def _setattr(m: Machine, arguments: Arguments) -> Value:
    name, value = only(arguments.get(1)), arguments.get(2, default=UNKNOWN)
    for owner in arguments.get(0):
        if isinstance(owner, Instance | Class | Scope):
            key = name if isinstance(name, str) else CONTENT
            sure = isinstance(name, str) and len(arguments.get(0)) == 1
            m.heap.store(owner, key, value if sure else join([owner.cells.get(key, (ABSENT,)), value]))
    return NONE


def _super(m: Machine, _: Arguments) -> Value:
    function = m.frame.function
    return (Super(m.frame.receiver, function.owner),) if function and function.owner else UNKNOWN


def _field(m: Machine, arguments: Arguments) -> Value:
    factory = arguments.named.get("default_factory")
    return m.call(factory, Arguments()) if factory else arguments.get(None, "default", UNKNOWN)


def _namespace(m: Machine, arguments: Arguments) -> Value:
    made = m.heap.new(Instance(cells={CONTENT: arguments.rest} if arguments.rest else {}))
    made.cells.update(arguments.named.items())
    return (made,)


def _named_tuple(m: Machine, arguments: Arguments) -> Value:
    listed = arguments.get(1, "field_names", UNKNOWN)
    spelled = only(listed)
    names = spelled.replace(",", " ").split() if isinstance(spelled, str) else map(only, iterate(m, listed).values)
    fields = [f"    {name}: object\n" for name in names if isinstance(name, str) and name.isidentifier()]
    try:
        (node,) = ast.parse(f"class _(NamedTuple):\n{''.join(fields)}").body
    except SyntaxError:
        return UNKNOWN
    assert isinstance(node, ast.ClassDef)
    return (m.heap.new(Class(node)),)


def _extend_search_path(m: Machine, arguments: Arguments) -> Value:
    folder = only(arguments.positional[-1]) if arguments.positional else None
    if isinstance(folder, str | PurePath) and Path(folder).is_absolute():
        m.search_path.insert(0 if len(arguments.positional) > 1 else len(m.search_path), Path(folder))
    return NONE


def _import_module(m: Machine, arguments: Arguments) -> Value:
    def load(atom: Atom) -> Value:
        if isinstance(atom, Const) and isinstance(atom.value, str) and not atom.value.startswith("."):
            return imports.import_module(m, atom.value)
        m.dynamic = "importlib.import_module"
        return UNKNOWN

    return m.each(arguments.get(0, "name"), load)


_FUNCTIONS: dict[str, Callable[[Machine, Arguments], Value]] = {
    **dict.fromkeys((f"{UTILS}.InferenceRequest", "c_python_backend_utils.InferenceRequest"), _request),
    f"{UTILS}.get_input_tensor_by_name": _input_tensor,
    f"{UTILS}.get_model_dir": lambda m, _: const(str(m.entry.parent)),
    f"{UTILS}.using_decoupled_model_transaction_policy": lambda m, _: (
        UNKNOWN if m.decoupled is None else const(m.decoupled)
    ),
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "iter", "collections.deque"), _as_listing),
    **dict.fromkeys(("sorted", "reversed", "itertools.cycle", "random.sample", "random.choices"), _reordered),
    **dict.fromkeys(("next", "anext", "random.choice"), _one_of),
    **dict.fromkeys(("any", "all", "sum"), _consume),
    **dict.fromkeys(("dict", "collections.OrderedDict", "types.MappingProxyType"), _dictionary),
    **dict.fromkeys(("copy.copy", "copy.deepcopy"), _copy),
    **dict.fromkeys(("sys.path.append", "sys.path.insert"), _extend_search_path),
    "collections.defaultdict": _default_dictionary,
    "collections.namedtuple": _named_tuple,
    "dataclasses.field": _field,
    "enumerate": _enumerate,
    "filter": _filter,
    "functools.partial": lambda _, a: (Bound(a.get(0), a.after(1)),),
    "functools.wraps": lambda *_: UNKNOWN,
    "getattr": _getattr,
    "hasattr": lambda *_: UNKNOWN,
    "importlib.import_module": _import_module,
    "len": _length,
    "map": concurrency.map_over,
    "range": _range,
    "setattr": _setattr,
    "super": _super,
    "types.SimpleNamespace": _namespace,
    "typing.cast": lambda _, a: a.get(1, default=UNKNOWN),
    "zip": _zip,
}
