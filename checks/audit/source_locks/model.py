"""What is known of a C++ program's classes, functions, types and values."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tree_sitter import Node

RECURSIVE_MUTEXES = {"recursive_mutex", "recursive_timed_mutex"}
MUTEXES = {"mutex", "timed_mutex", "shared_mutex", "shared_timed_mutex", "pthread_mutex_t", *RECURSIVE_MUTEXES}
GUARDS = {"lock_guard", "unique_lock", "scoped_lock", "shared_lock"}
POINTERS = {"*", "unique_ptr", "shared_ptr", "weak_ptr", "optional", "atomic", "reference_wrapper"}
MAPS = {"map", "unordered_map", "multimap", "unordered_multimap"}
SEQUENCES = {"vector", "deque", "list", "array", "queue", "stack", "priority_queue", "set", "unordered_set", "multiset"}

# Two values of one identity are surely one object. Parameters and locals have identities too.
THIS = "this"
STATIC = "static"


@dataclass(frozen=True)
class Type:
    name: str
    arguments: tuple[Type, ...] = ()
    record: CppClass | None = None  # set for a class that the checkout defines

    def argument(self, index: int) -> Type:
        return self.arguments[index] if index < len(self.arguments) else UNKNOWN

    @property
    def pointee(self) -> Type:
        return self.argument(0) if self.name in POINTERS else UNKNOWN

    @property
    def element(self) -> Type:
        return Type("pair", self.arguments[:2]) if self.name in MAPS else self.argument(0)

    @property
    def core(self) -> Type:
        """What is left inside every pointer and container."""
        if self.name in MAPS:
            return self.argument(1).core
        return self.argument(0).core if self.name in POINTERS or self.name in SEQUENCES else self

    def pointer(self) -> Type:
        return Type("*", (self,))


UNKNOWN = Type("?")
FUNCTION = Type("function")


class WrittenType(NamedTuple):
    """A type as written. It is resolved late, when every file has been read."""

    type: Node | None
    declarator: Node | None
    scope: CppClass
    is_static: bool = False


@dataclass(eq=False)
class CppClass:
    """A class. The one with no parent stands for all namespaces."""

    name: str
    parent: CppClass | None = None
    is_outside_scheduler: bool = False
    base_names: list[Node] = field(default_factory=list)
    bases: list[CppClass] = field(default_factory=list)
    derived: list[CppClass] = field(default_factory=list)
    nested: dict[str, CppClass] = field(default_factory=dict)
    aliases: dict[str, WrittenType] = field(default_factory=dict)
    fields: dict[str, WrittenType] = field(default_factory=dict)
    initialisers: dict[str, tuple[str, Node]] = field(default_factory=dict)  # of fields: the file and the expression
    methods: dict[str, list[CppFunction]] = field(default_factory=dict)
    virtual: set[str] = field(default_factory=set)

    @property
    def type(self) -> Type:
        return Type(self.name, record=self)


@dataclass(eq=False)
class CppFunction:
    """A function, a method or a lambda, declared or defined."""

    name: str
    file: str
    node: Node
    scope: CppClass
    parameters: list[Node]
    returns: WrittenType
    body: Node | None
    captured: dict[str, Value] = field(default_factory=dict)

    @property
    def position(self) -> tuple[str, int]:
        return self.file, self.node.start_byte


class Mutex(NamedTuple):
    name: str
    is_recursive: bool
    owner: str  # the identity of the object that it belongs to, or "" if that is unknown


class Guard(NamedTuple):
    """A guard variable or temporary. It lets go when the block at `depth` ends."""

    depth: int
    position: int


NO_GUARD = Guard(0, 0)


@dataclass(frozen=True)
class Value:
    """An expression. A pointer, container or guard carries the locks and callbacks of what it holds."""

    type: Type = UNKNOWN
    locks: frozenset[Mutex] = frozenset()
    callbacks: frozenset[CppFunction] = frozenset()
    identity: str = ""
    place: str = ""  # the member or variable that a store through this value changes
    guard: Guard = NO_GUARD

    def __or__(self, other: Value) -> Value:
        return Value(
            other.type if self.type == UNKNOWN else self.type,
            self.locks | other.locks,
            self.callbacks | other.callbacks,
            self.identity if self.identity == other.identity else "",
            self.place or other.place,
            max(self.guard, other.guard),
        )

    def typed(self, new_type: Type) -> Value:
        return Value(new_type, self.locks, self.callbacks, self.identity, self.place, self.guard)

    def renamed(self, identities: dict[str, str]) -> Value:
        """This value as another function sees it."""
        locks = frozenset(renamed(lock, identities) for lock in self.locks)
        return replace(self, locks=locks, identity=identities.get(self.identity, ""), guard=NO_GUARD)


NOTHING = Value()


def renamed(lock: Mutex, identities: dict[str, str]) -> Mutex:
    return lock if lock.owner == STATIC else lock._replace(owner=identities.get(lock.owner, ""))
