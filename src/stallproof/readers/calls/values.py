"""What an expression can stand for. A value is the tuple of all its possibilities."""

import ast
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

MAX_POSSIBILITIES = 256
MAX_TEXT = 4096


class Atom:
    """One possibility."""


Value = tuple[Atom, ...]


@dataclass(frozen=True)
class Const(Atom):
    value: object


@dataclass(frozen=True)
class UnknownValue(Atom):
    source: str = ""  # where it comes from, in the user's terms
    text: str | None = None  # set for a string that is known but for its `${NAME}` placeholders
    stacked: bool = False  # made by joining tensors, so as a batch it may be of any size


@dataclass(frozen=True)
class RequestHandle(UnknownValue):
    """Something through which an incoming request can be answered."""

    position: int | None = None  # the request's place in the batch; None if it may be any


class IncomingRequest(RequestHandle):
    """One of the requests that `execute` is given."""


class ResponseSender(RequestHandle):
    """What `get_response_sender` gives."""


@dataclass(frozen=True)
class LibraryName(Atom):
    """Something from a library, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Items(Atom):
    """What a list holds. Unless `exact`, any of them may be there, in any order and number."""

    values: tuple[Value, ...]
    exact: bool = True


@dataclass(frozen=True)
class Arguments:
    positional: tuple[Value, ...] = ()
    named: Mapping[str, Value] = field(default_factory=dict)
    rest: Value = ()  # what a `*` or `**` that could not be spread may add

    def get(self, position: int | None, name: str = "", default: Value = ()) -> Value:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.named.get(name) or self.rest or default

    def after(self, count: int) -> "Arguments":
        return Arguments(self.positional[count:], self.named, self.rest)

    @property
    def values(self) -> tuple[Value, ...]:
        return (*self.positional, *self.named.values(), self.rest)


@dataclass(eq=False)
class Mutable(Atom):
    """Anything that can change. Its cells are written through the heap."""

    cells: dict[Hashable, Value] = field(default_factory=dict, kw_only=True, repr=False)


@dataclass(eq=False)
class Scope(Mutable):
    """The names of a function's run or, with no parent, of a module."""

    file: Path
    parent: "Scope | None" = None
    owners: dict[str, "Scope"] = field(default_factory=dict)  # names declared `global` or `nonlocal`
    captured: bool = False  # a closure may read it after its function has returned


@dataclass(eq=False)
class Listing(Mutable):
    """A list, tuple, set or queue."""

    is_queue: bool = False


@dataclass(eq=False)
class Dictionary(Mutable):
    """Its cells are keyed by `Const`; `CONTENT` holds what lies under keys that are not known."""


@dataclass(eq=False)
class Class(Mutable):
    node: ast.ClassDef
    file: Path
    ancestors: tuple["Class", ...] = ()
    library_base: str = ""


@dataclass(eq=False)
class Object(Mutable):
    cls: Class | None = None
    library_base: str = ""
    fields: tuple[str, ...] = ()  # those of a named tuple


@dataclass(frozen=True, eq=False)
class Function(Atom):
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: Mapping[str, Value]
    owner: Class | None = None
    kind: str = ""  # "staticmethod", "classmethod" or "property"
    wrapped: bool = False  # by a library's decorator, which may change its result or catch its errors

    @property
    def file(self) -> Path:
        return self.scope.file


@dataclass(frozen=True, eq=False)
class Bound(Atom):
    """A method with its `self`, or a `functools.partial`."""

    target: Value
    arguments: Arguments


@dataclass(frozen=True)
class Method(Atom):
    """A method that the user's source does not define."""

    receiver: Atom
    name: str


@dataclass(frozen=True)
class Super(Atom):
    receiver: Value
    owner: Class


@dataclass(frozen=True)
class BuiltRequest(Atom):
    """A `pb_utils.InferenceRequest` that has been built. It is a call only once it is sent."""

    callee: Value
    version: Value
    file: Path
    line: int
    stacked: bool = False
    has_id: bool = True  # it may have a correlation id
    id_is_clients: bool = False  # that id comes from the incoming request
    flags: frozenset[int] | None = None  # all that its flags may be; None if they are not known


CONTENT = "<content>"
ENVIRONMENT = "the environment"
ABSENT = Atom()  # among a cell's possibilities: it may not be set
UNKNOWN: Value = (UnknownValue(),)
ANY_REQUEST = IncomingRequest("the request")
FIRST_REQUEST, SECOND_REQUEST = (IncomingRequest("the request", position=position) for position in (0, 1))
NONE: Value = (Const(None),)
EMPTY: Value = (ABSENT,)


def const(value: object) -> Value:
    too_long = isinstance(value, str | bytes) and len(value) > MAX_TEXT
    too_large = isinstance(value, int) and value.bit_length() > 64
    return UNKNOWN if too_long or too_large else (Const(value),)


def join(values: Iterable[Value]) -> Value:
    parts = [value for value in values if value]
    if len(parts) == 1 or (len(parts) == 2 and parts[0] is parts[1]):
        return parts[0]
    atoms = tuple(dict.fromkeys(chain.from_iterable(parts)))
    return atoms if len(atoms) <= MAX_POSSIBILITIES else (*atoms[: MAX_POSSIBILITIES - 1], *UNKNOWN)


def present(value: Value) -> Value:
    if len(value) == 1 and value[0] is not ABSENT:
        return value
    return tuple(atom for atom in value if atom is not ABSENT)


def only(value: Value) -> object:
    """The one constant that a value can be, or else `ABSENT`."""
    return value[0].value if len(value) == 1 and isinstance(value[0], Const) else ABSENT


def source_of(atom: Atom) -> str:
    if isinstance(atom, LibraryName):
        return ENVIRONMENT if atom.name.startswith(("os.environ", "os.getenv")) else atom.name
    if isinstance(atom, Method):
        return source_of(atom.receiver)
    return atom.source if isinstance(atom, UnknownValue) else ""


def derived(*values: Value) -> Value:
    """An unknown that is computed from these, and so comes from where they do."""
    atoms = [atom.receiver if isinstance(atom, Method) else atom for value in values for atom in value]
    source = next(filter(None, map(source_of, atoms)), "")
    return (UnknownValue(source, stacked=any(isinstance(atom, UnknownValue) and atom.stacked for atom in atoms)),)


def without_defaults(value: Value, test: Value) -> Value:
    """Drops the names that only stand in when the unknown under test is not set: to report them is to guess."""
    tested = {source_of(atom) for atom in test} - {""}
    if not any(isinstance(atom, UnknownValue) and atom.source in tested for atom in value):
        return value
    return tuple(atom for atom in value if not (isinstance(atom, Const) and isinstance(atom.value, str)))


def items_of(listing: Listing) -> Items:
    contents = [atom for atom in listing.cells.get(CONTENT, ()) if isinstance(atom, Items)]
    if len(contents) == 1:
        return contents[0]
    if contents and all(each.exact and len(each.values) == len(contents[0].values) for each in contents):
        return Items(tuple(map(join, zip(*(each.values for each in contents), strict=True))))
    return Items(tuple(dict.fromkeys(value for content in contents for value in content.values)), exact=False)


def lengths_of(atom: Atom) -> set[int] | None:
    """The lengths that a list may have. None if they are not known, or it is no list."""
    contents = (
        [each for each in atom.cells.get(CONTENT, ()) if isinstance(each, Items)] if isinstance(atom, Listing) else []
    )
    return {len(each.values) for each in contents} if contents and all(each.exact for each in contents) else None


def entries_of(dictionary: Dictionary) -> tuple[dict[Const, Value], bool]:
    """The entries under known keys, and whether the dictionary holds just those."""
    entries = {key: value for key, value in dictionary.cells.items() if isinstance(key, Const) and value != EMPTY}
    exact = not present(dictionary.cells.get(CONTENT, ())) and all(ABSENT not in value for value in entries.values())
    return {key: present(value) for key, value in entries.items()}, exact


def truth(value: Value) -> bool | None:
    answers = {_truth(atom) for atom in value}
    return answers.pop() if len(answers) == 1 else None


def _truth(atom: Atom) -> bool | None:
    if isinstance(atom, Const):
        return bool(atom.value)
    if isinstance(atom, Listing):
        items = items_of(atom)
        return bool(items.values) if items.exact else None
    if isinstance(atom, Dictionary):
        entries, exact = entries_of(atom)
        return bool(entries) if exact else None
    return True if isinstance(atom, Function | Bound | Class | BuiltRequest | RequestHandle) else None


def outline(value: Value, depth: int = 2) -> frozenset[object]:
    """A value without the identity of its objects, to tell whether another turn of a loop can show anything new."""
    marks: set[object] = set()
    for atom in value:
        if isinstance(atom, Items):
            marks.update(outline(join(atom.values), depth))
        elif isinstance(atom, Listing | Dictionary):
            inner = outline(join(atom.cells.values()), depth - 1) if depth else ()
            marks.update([Mutable, *((Mutable, mark) for mark in inner)])
        elif isinstance(atom, Object):
            marks.add(atom.cls and atom.cls.node)
        elif isinstance(atom, Function | Class):
            marks.add(atom.node)
        elif isinstance(atom, Bound):
            marks.add(outline(atom.target, depth))
        elif isinstance(atom, RequestHandle):
            marks.add(atom)
        elif isinstance(atom, UnknownValue):
            marks.add(atom.text or UnknownValue)
        else:
            marks.add(atom if isinstance(atom, Const | LibraryName | BuiltRequest) else type(atom))
    return frozenset(marks)
