"""The functions of Python through which a name or a request can pass."""

import ast
from collections.abc import Callable
from functools import reduce

from stallproof.readers.calls import concurrency, containers, imports, search_path, text
from stallproof.readers.calls.containers import any_item, iterate, pair
from stallproof.readers.calls.escaping import escape
from stallproof.readers.calls.machine import Machine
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
    Items,
    LibraryName,
    Listing,
    Method,
    Object,
    Scope,
    Super,
    Value,
    const,
    derived,
    items_of,
    join,
    only,
    truth,
)
from stallproof.spec.python_source import parse_python

SET_ATTRIBUTES = "__dict__.update"
_MAX_RANGE = 32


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
    if len(arguments.positional) > 1:
        return derived(*arguments.values)
    return any_item(iterate(m, _reordered(m, arguments)))


def _next(m: Machine, arguments: Arguments) -> Value:
    def advance(iterator: Atom) -> Value:
        items, default = iterate(m, (iterator,)), arguments.get(1)
        if not (isinstance(iterator, Listing) and items.exact):
            return join([any_item(items), default])
        m.heap.store(iterator, CONTENT, (Items(items.values[1:]),))
        return items.values[0] if items.values else default or UNKNOWN

    return m.each(arguments.get(0), advance)


def _shuffle(m: Machine, arguments: Arguments) -> Value:
    return m.call(m.attribute(arguments.get(0), "sort"), Arguments())


def _chain(m: Machine, arguments: Arguments) -> Value:
    parts = [iterate(m, value) for value in arguments.values if value]
    return m.heap.listing(reduce(containers.concatenated, parts, Items((), not arguments.rest)))


def _from_keys(m: Machine, arguments: Arguments) -> Value:
    keys, value = iterate(m, arguments.get(0, default=UNKNOWN)), arguments.get(1, default=NONE)
    made = containers.new_dictionary(m)
    for key in keys.values or ([] if keys.exact else [UNKNOWN]):
        containers.set_item(m, made, key, value)
    return (made,)


def _type(_: Machine, arguments: Arguments) -> Value:
    return join((atom.cls,) if isinstance(atom, Object) and atom.cls else UNKNOWN for atom in arguments.get(0))


def _isinstance(m: Machine, arguments: Arguments) -> Value:
    kinds = join(any_item(items_of(a)) if isinstance(a, Listing) else (a,) for a in arguments.get(1, default=UNKNOWN))
    names = {kind.name if isinstance(kind, LibraryName) else "" for kind in kinds}

    def test(atom: Atom) -> Value:
        if not names <= {"str", "dict", "list", "tuple", "bytes"}:
            return derived((atom,))
        if isinstance(atom, Listing):  # lists and tuples are not told apart
            return UNKNOWN if len(names & {"list", "tuple"}) == 1 else const("list" in names)
        if isinstance(atom, Const | Dictionary):
            return const(("dict" if isinstance(atom, Dictionary) else type(atom.value).__name__) in names)
        return derived((atom,))

    return join(map(test, arguments.get(0)))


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
        return m.call((Method(atom, "copy"),), Arguments()) if isinstance(atom, Dictionary | Listing) else (atom,)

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
    return isinstance(atom, Method) and isinstance(atom.receiver, Object) and not atom.receiver.library_base


def _getattr(m: Machine, arguments: Arguments) -> Value:
    found = _attribute_or_absent(m, arguments.get(0), arguments.get(1))
    return join(arguments.get(2, default=UNKNOWN) if _is_missing(atom) else (atom,) for atom in found)


def _setattr(m: Machine, arguments: Arguments) -> Value:
    name, value = only(arguments.get(1)), arguments.get(2, default=UNKNOWN)
    for owner in arguments.get(0):
        if (owner, name) == (search_path.SYS, "path"):
            search_path.add_all(m, value, in_front=True)
        elif isinstance(owner, Object | Class | Scope):
            key = name if isinstance(name, str) else CONTENT
            sure = isinstance(name, str) and len(arguments.get(0)) == 1
            m.heap.store(owner, key, value if sure else join([owner.cells.get(key, (ABSENT,)), value]))
    return NONE


def _set_attributes(m: Machine, arguments: Arguments) -> Value:
    items = iterate(m, m.call(m.attribute(_dictionary(m, arguments.after(1)), "items"), Arguments()))
    for item in items.values:
        _setattr(m, Arguments((arguments.get(0), *containers.unpack(m, item, 2))))
    return NONE


def _super(m: Machine, _: Arguments) -> Value:
    function = m.frame.function
    return (Super(m.frame.receiver, function.owner),) if function and function.owner else UNKNOWN


def _field(m: Machine, arguments: Arguments) -> Value:
    factory = arguments.named.get("default_factory")
    return m.call(factory, Arguments()) if factory else arguments.get(None, "default", UNKNOWN)


def _namespace(m: Machine, arguments: Arguments) -> Value:
    made = m.heap.new(Object(cells={CONTENT: arguments.rest} if arguments.rest else {}))
    made.cells.update(arguments.named.items())
    return (made,)


def _named_tuple(m: Machine, arguments: Arguments) -> Value:
    listed = arguments.get(1, "field_names", UNKNOWN)
    spelled = only(listed)
    names = spelled.replace(",", " ").split() if isinstance(spelled, str) else map(only, iterate(m, listed).values)
    fields = [f"    {name}: object\n" for name in names if isinstance(name, str) and name.isidentifier()]
    try:
        (node,) = parse_python(f"class _(NamedTuple):\n{''.join(fields)}").body
    except SyntaxError:
        return UNKNOWN
    assert isinstance(node, ast.ClassDef)
    return (m.heap.new(Class(node, m.frame.scope.file)),)


def _import_module(m: Machine, arguments: Arguments) -> Value:
    def load(atom: Atom) -> Value:
        if isinstance(atom, Const) and isinstance(atom.value, str) and not atom.value.startswith("."):
            return imports.import_module(m, atom.value)
        m.dynamic = "importlib.import_module"
        return UNKNOWN

    return m.each(arguments.get(0, "name"), load)


FUNCTIONS: dict[str, Callable[[Machine, Arguments], Value]] = {
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "iter", "collections.deque"), _as_listing),
    **dict.fromkeys(("sorted", "reversed", "itertools.cycle", "random.sample", "random.choices"), _reordered),
    **dict.fromkeys(("next", "anext"), _next),
    **dict.fromkeys(("min", "max", "random.choice"), _one_of),
    **dict.fromkeys(("any", "all", "sum"), _consume),
    **dict.fromkeys(("dict", "collections.OrderedDict", "types.MappingProxyType"), _dictionary),
    **dict.fromkeys(("copy.copy", "copy.deepcopy"), _copy),
    SET_ATTRIBUTES: _set_attributes,
    "collections.defaultdict": _default_dictionary,
    "collections.namedtuple": _named_tuple,
    "dataclasses.field": _field,
    "dict.fromkeys": _from_keys,
    "enumerate": _enumerate,
    "filter": _filter,
    "functools.partial": lambda _, a: (Bound(a.get(0), a.after(1)),),
    "functools.wraps": lambda *_: UNKNOWN,
    "getattr": _getattr,
    "hasattr": lambda *_: UNKNOWN,
    "importlib.import_module": _import_module,
    "isinstance": _isinstance,
    "itertools.chain": _chain,
    "len": _length,
    "map": concurrency.map_over,
    "random.shuffle": _shuffle,
    "range": _range,
    "setattr": _setattr,
    "super": _super,
    "type": _type,
    "types.SimpleNamespace": _namespace,
    "typing.cast": lambda _, a: a.get(1, default=UNKNOWN),
    "zip": _zip,
}
