"""The user's functions and classes: defining them, calling them and reading their attributes."""

import ast
from dataclasses import replace
from functools import partial
from pathlib import PurePath

from stallproof.readers.calls import containers, imports, library, text
from stallproof.readers.calls.answers import handles_in
from stallproof.readers.calls.budget import read_stretch
from stallproof.readers.calls.known_functions import SET_ATTRIBUTES
from stallproof.readers.calls.machine import Frame, Machine
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.triton_api import CONSTANTS
from stallproof.readers.calls.values import (
    ABSENT,
    CONTENT,
    EMPTY,
    ENVIRONMENT,
    NONE,
    UNKNOWN,
    Arguments,
    Atom,
    Bound,
    BuiltRequest,
    Class,
    Const,
    Function,
    Items,
    LibraryName,
    Listing,
    Method,
    Mutable,
    Object,
    Scope,
    Super,
    UnknownValue,
    Value,
    const,
    derived,
    join,
    only,
    outline,
    present,
)

MAX_RECURSION = 5
LONG_RUN_STEPS = 400
_INERT_BASES = ("object", "abc.", "typing.", "typing_extensions.")
_CONSTRUCTORS = ("__init__", "__post_init__")  # looked up on the class, so never through `__getattr__`
_TRANSPARENT_DECORATORS = {
    *("wraps", "cache", "lru_cache", "override", "final", "abstractmethod"),
    *("no_grad", "inference_mode", "autocast", "annotate"),
}
_KINDS = {"functools.cached_property": "property"} | {k: k for k in ("staticmethod", "classmethod", "property")}


def make_function(m: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Value:
    listed = node.args
    positional = zip(reversed(listed.posonlyargs + listed.args), reversed(listed.defaults), strict=False)
    pairs = [*positional, *zip(listed.kwonlyargs, listed.kw_defaults, strict=True)]
    defaults = {parameter.arg: m.evaluate(default) for parameter, default in pairs if default}
    scope, owner = m.frame.scope, m.frame.defining
    scope.captured = True
    return (Function(node, scope.parent if owner and scope.parent else scope, defaults, owner),)


def make_class(m: Machine, node: ast.ClassDef) -> Value:
    made = m.heap.new(Class(node, m.frame.scope.file))
    for base in join(m.evaluate(base) for base in node.bases):
        if isinstance(base, Class):
            line = (base, *base.ancestors)
            made.ancestors = (*(a for a in made.ancestors if a not in line), *line)
            made.library_base = made.library_base or base.library_base
        elif not (name := library_name(base)).startswith(_INERT_BASES) and made.library_base in ("", "str"):
            made.library_base = name or "a library"
    outer = m.frame
    outer.scope.captured = True
    m.frame = Frame(m.heap.new(Scope(outer.scope.file, outer.scope)), m.exit(), defining=made)
    try:
        m.run(node.body)
        made.cells.update(m.frame.scope.cells)
    finally:
        m.frame = outer
    return (made,)


def library_name(atom: Atom) -> str:
    return atom.name if isinstance(atom, LibraryName) else atom.source if isinstance(atom, UnknownValue) else ""


def decorate(m: Machine, value: Value, decorators: list[ast.expr]) -> Value:
    """A library's decorator is taken to leave the function's calls as they are."""
    for node in reversed(decorators):
        decorator = m.evaluate(node)
        if all(isinstance(atom, Function | Bound | Class) for atom in decorator):
            value = m.call(decorator, Arguments((value,)))
        elif kind := _KINDS.get(library_name(decorator[0])):
            value = tuple(replace(atom, kind=kind) if isinstance(atom, Function) else atom for atom in value)
        elif not _is_transparent(node):
            value = tuple(replace(atom, wrapped=True) if isinstance(atom, Function) else atom for atom in value)
    return value


def _is_transparent(node: ast.expr) -> bool:
    """Whether a library's decorator is known to pass on its function's result and errors."""
    named = node.func if isinstance(node, ast.Call) else node
    name = getattr(named, "attr", None) or getattr(named, "id", "")
    return name in _TRANSPARENT_DECORATORS


def attribute(m: Machine, owner: Atom, name: str) -> Value:
    if isinstance(owner, LibraryName):
        if number := CONSTANTS.get(f"{owner.name}.{name}"):
            return const(number)
        return (LibraryName(f"{owner.name}.{name}"),) if owner.name.count(".") < 8 else UNKNOWN
    if isinstance(owner, Scope):
        return present(owner.cells.get(name, ())) or imports.submodule(m, owner, name) or UNKNOWN
    if isinstance(owner, Class):
        return _bind(m, _inherited((owner, *owner.ancestors), name), owner) or UNKNOWN
    if isinstance(owner, Super):
        return m.each(owner.receiver, lambda receiver: _from_super(m, receiver, owner.owner, name))
    if isinstance(owner, Object):
        own = owner.cells.get(name, EMPTY)
        if ABSENT not in own:
            return own
        if name == "__class__" and owner.cls:
            return (owner.cls,)
        shared = _bind(m, _inherited(lineage(owner), name), owner)
        missing = not (shared or present(own) or name in _CONSTRUCTORS)
        if missing and (fallback := _bind(m, _inherited(lineage(owner), "__getattr__"), owner)):
            return m.call(fallback, Arguments((const(name),)))
        is_method = any(isinstance(atom, Bound | Function) for atom in shared)
        set_by_name = () if is_method else present(owner.cells.get(CONTENT, ()))
        return join([present(own), shared, set_by_name]) or (Method(owner, name),)
    if isinstance(owner, Const):
        if isinstance(owner.value, PurePath) and name in ("parent", "parents", "name", "stem"):
            found = getattr(owner.value, name)
            return text.from_plain(m, list(found) if name == "parents" else found)
        if name == "value":  # an enum's member stands for its value
            return (owner,)
    if isinstance(owner, Method) and (owner.name, name) == ("__dict__", "update"):
        return (Bound((LibraryName(SET_ATTRIBUTES),), Arguments(((owner.receiver,),))),)
    return (Method(derived((owner,))[0] if isinstance(owner, Method) else owner, name),)


def lineage(atom: Atom) -> tuple[Class, ...]:
    cls = atom.cls if isinstance(atom, Object) else atom
    return (cls, *cls.ancestors) if isinstance(cls, Class) else ()


def _inherited(classes: tuple[Class, ...], name: str) -> Value:
    return next((value for cls in classes if (value := present(cls.cells.get(name, ())))), ())


def _from_super(m: Machine, receiver: Atom, owner: Class, name: str) -> Value:
    line = lineage(receiver)
    later = line[line.index(owner) + 1 :] if owner in line else owner.ancestors
    return _bind(m, _inherited(later, name), receiver) or (Method(receiver, name),)


def _bind(m: Machine, value: Value, receiver: Atom) -> Value:
    def bind(atom: Atom) -> Value:
        if not isinstance(atom, Function) or atom.kind == "staticmethod":
            return (atom,)
        if atom.kind == "classmethod":
            return (Bound((atom,), Arguments((lineage(receiver)[:1] or UNKNOWN,))),)
        if isinstance(receiver, Class):
            return (atom,)
        given = Arguments(((receiver,),))
        return m.call((atom,), given) if atom.kind == "property" else (Bound((atom,), given),)

    return join(map(bind, value))


def call(m: Machine, target: Atom, arguments: Arguments) -> Value:
    if isinstance(target, Function):
        if isinstance(target.node, ast.AsyncFunctionDef) or m.sources.is_generator(target.node):
            return (m.spawn(lambda: run_function(m, target, arguments)),)
        return run_function(m, target, arguments)
    if isinstance(target, Bound):
        first = target.arguments
        named, rest = {**first.named, **arguments.named}, join([first.rest, arguments.rest])
        return m.call(target.target, Arguments(first.positional + arguments.positional, named, rest))
    if isinstance(target, Class):
        return _construct(m, target, arguments)
    if isinstance(target, LibraryName):
        return library.call_function(m, target.name, arguments)
    if isinstance(target, Method):
        return library.call_method(m, target.receiver, target.name, arguments)
    if isinstance(target, Object):
        name = "forward" if target.library_base.endswith(".Module") else "__call__"
        return m.call(
            m.attribute((target,), "__call__" if _inherited(lineage(target), "__call__") else name), arguments
        )
    return library.call_method(m, target, "__call__", arguments)


def _construct(m: Machine, cls: Class, arguments: Arguments) -> Value:
    if cls.library_base.startswith("enum."):
        return containers.any_item(containers.iterate(m, (cls,)))
    made = m.heap.new(Object(cls, cls.library_base))
    if cls.library_base:
        m.exposed[made] = None
    line = lineage(cls)
    fields = [s.target for c in reversed(line) for s in c.node.body if isinstance(s, ast.AnnAssign)]
    if _inherited(line, "__init__") or not fields:
        m.call(m.attribute((made,), "__init__"), arguments)
        return (made,)
    names = tuple(dict.fromkeys(field.id for field in fields if isinstance(field, ast.Name)))
    if any("NamedTuple" in ast.dump(base) for c in line for base in c.node.bases):
        made.fields = names
    for position, name in enumerate(names):
        if given := arguments.get(position, name):
            made.cells[name] = given
        elif "Settings" in cls.library_base:  # pydantic's, which the environment overrides
            made.cells[name] = (UnknownValue(ENVIRONMENT),)
    m.call(m.attribute((made,), "__post_init__"), Arguments())
    return (made,)


def run_function(m: Machine, function: Function, arguments: Arguments) -> Value:
    node = function.node
    earlier = [shape for running, shape in m.stack if running is node]
    if len(earlier) >= MAX_RECURSION:
        arguments = Arguments(arguments.positional[: function.owner is not None], rest=UNKNOWN)
    shape = [(outline(v), [a for a in v if isinstance(a, Object)]) for v in arguments.values]
    if shape in earlier or len(earlier) > MAX_RECURSION:
        return UNKNOWN
    given = join(arguments.values)
    m.spend(len(given) + len(m.stack) // 8)
    m.stack.append((node, shape))
    try:
        read = partial(read_stretch, m, function.file, node, given, partial(_run_or_recall, m, function, arguments))
        if not function.wrapped:
            return read() or derived(given)
        m.answers.lose_track(given)
        result = m.maybe(lambda: read() or UNKNOWN) if m.rehearsal else read() or derived(given)
        return (
            join([result, UNKNOWN])
            if any(isinstance(atom, Listing) for atom in given) and handles_in(given, depth=1)
            else result
        )
    finally:
        m.stack.pop()


def _run_or_recall(m: Machine, function: Function, arguments: Arguments) -> Value:
    """Most of a model is tensor work that loops reach many times over, and that is not worth following again."""
    objects = [atom for value in arguments.values for atom in value if isinstance(atom, Object)]
    state = frozenset((key, outline(value)) for atom in objects for key, value in atom.cells.items())
    m.spend(sum(len(marks) for _, marks in state) // 2)
    key = (function, tuple(map(outline, arguments.values)), state, m.phase)
    if key in m.quiet_runs:
        m.risky_calls += 1
        return m.quiet_runs[key]
    mark, steps, events = m.heap.mark(), m.steps, m.events
    result = _run_body(m, function, arguments)
    if m.steps - steps > LONG_RUN_STEPS and m.events == events and not m.growth(mark):
        is_plain = not any(isinstance(atom, Mutable) for atom in result)
        if is_plain or not _holds_text(result):
            m.quiet_runs[key] = result if is_plain else UNKNOWN
    return result


def _holds_text(value: Value, depth: int = 2) -> bool:
    return any(
        isinstance(only((atom,)), str)
        or isinstance(atom, Object | BuiltRequest | Function | Bound | PythonTask)
        or (isinstance(atom, Items) and _holds_text(join(atom.values), depth))
        or (isinstance(atom, Mutable) and (not depth or _holds_text(join(atom.cells.values()), depth - 1)))
        for atom in value
    )


def _run_body(m: Machine, function: Function, arguments: Arguments) -> Value:
    node = function.node
    m.followed.add(node)
    outer = m.frame, m.line
    returns = m.exit()
    scope = m.heap.new(Scope(function.scope.file, function.scope))
    scope.cells.update(_parameters(m, function, arguments).items())
    frame = m.frame = Frame(scope, returns, function, arguments.get(0))
    m.follow(returns, lambda: m.evaluate(node.body) if isinstance(node, ast.Lambda) else m.run(node.body))
    m.frame, m.line = outer
    if not scope.captured:
        returns.paths = [{cell: v for cell, v in path.items() if cell[0] is not scope} for path in returns.paths]
    result = m.meet(returns, frame.tested)
    return m.heap.listing(Items(tuple(frame.yields), exact=False)) if frame.yields else result or NONE


def _parameters(m: Machine, function: Function, arguments: Arguments) -> dict[str, Value]:
    listed = function.node.args
    positional = [parameter.arg for parameter in listed.posonlyargs + listed.args]
    places = [*enumerate(positional), *((None, parameter.arg) for parameter in listed.kwonlyargs)]
    bound = {name: arguments.get(place, name, function.defaults.get(name, UNKNOWN)) for place, name in places}
    if listed.kwarg:
        others = {name: value for name, value in arguments.named.items() if name not in bound}
        bound[listed.kwarg.arg] = containers.keywords(m, Arguments((), others, arguments.rest))
    if listed.vararg:
        more = arguments.positional[len(positional) :] + ((arguments.rest,) if arguments.rest else ())
        bound[listed.vararg.arg] = m.heap.listing(Items(more, not arguments.rest))
    return bound
