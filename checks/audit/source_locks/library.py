"""What the C++ standard library does with locks, callbacks and the objects in its containers."""

from collections.abc import Sequence
from dataclasses import replace

from tree_sitter import Node

from stallproof.checks.audit.source_locks.frame import FunctionReading, excerpt, joined
from stallproof.checks.audit.source_locks.model import (
    FUNCTION,
    GUARDS,
    MAPS,
    MUTEXES,
    NO_GUARD,
    NOTHING,
    POINTERS,
    SEQUENCES,
    Type,
    Value,
)

OWNS_LOCK = Type("owns_lock")  # a bool that is true only while its value's locks are held
THREADS = {"thread", "jthread", "async"}
TAGS = {"defer_lock", "adopt_lock", "try_to_lock"}
_TRANSPARENT = {"move", "forward", "ref", "cref", "as_const", "next", "prev", "exchange", "mem_fn"}
_STORES = ("push", "emplace", "try_emplace", "insert", "assign", "reset", "store", "swap")
_ITERATORS = {"begin", "end", "rbegin", "rend", "cbegin", "cend", "find", "lower_bound", "upper_bound", "erase", "data"}
_COMPARING = ("push", "pop", "emplace", "insert", "find", "erase", "count")


def make_guard(frame: FunctionReading, node: Node, guard_type: Type, arguments: Sequence[Value]) -> Value:
    if arguments and arguments[0].type.name in GUARDS:
        return arguments[0]  # moved from another
    tags = {argument.type.name for argument in arguments} & TAGS
    mutexes = [argument for argument in arguments if argument.type.name not in TAGS]
    timed = guard_type.name != "scoped_lock" and len(mutexes) > 1
    guard = frame.temporary_guard(node)
    mutexes = [replace(mutex, guard=guard) for mutex in (mutexes[:1] if timed else mutexes)]
    locks = joined(mutexes).locks
    if "adopt_lock" in tags:
        adopted = [hold for hold in frame.holding.guarded_by(NO_GUARD) if hold.lock in locks]
        frame.holding = frame.holding.handed_over(adopted, guard)
    if "defer_lock" not in tags and not ("adopt_lock" in tags and adopted):
        frame.acquire(node, mutexes, blocks=not (tags or timed))
    return Value(guard_type, locks, guard=guard)


def call_function(frame: FunctionReading, node: Node, name: str, arguments: Sequence[Value]) -> Value:
    """A function of `std`."""
    first = arguments[0] if arguments else NOTHING
    if name in _TRANSPARENT:
        return first
    if name in ("lock", "try_lock"):
        frame.acquire(node, arguments, blocks=name == "lock")
    elif name in THREADS:
        frame.summary.threads += sorted(joined(arguments).callbacks, key=lambda function: function.position)
    elif name == "bind":
        return Value(FUNCTION, callbacks=first.callbacks)
    elif name in ("make_pair", "make_tuple"):
        return joined(arguments).typed(Type("pair", tuple(argument.type for argument in arguments)))
    elif name == "swap":
        for argument in arguments:
            frame.program.store(argument.place, joined(arguments))
    elif name == "invoke":
        return frame.call(node, first.callbacks, first.identity, arguments[1:])
    else:  # an algorithm: it runs what it is given, on the elements of a range
        element = first.typed(first.type.pointee)
        for argument in arguments:
            if argument.type.name == "function":
                frame.call(node, argument.callbacks, argument.identity, [element])
        return first if name.startswith(("find", "min", "max")) else NOTHING
    return NOTHING


def call_method(
    frame: FunctionReading, node: Node, receiver: Value, name: str, arguments: Sequence[Value]
) -> Value | None:
    """A method of a class that the checkout does not define. None if nothing is known of it."""
    kind = receiver.type.name
    if kind in MUTEXES or kind in GUARDS:
        return _locking(frame, node, receiver, name)
    if name in ("wait", "wait_for", "wait_until") and arguments and arguments[0].type.name in GUARDS | MUTEXES:
        # Waking takes the lock again, after every other lock that the thread holds.
        frame.release(arguments[0])
        frame.acquire(node, arguments[:1])
        for predicate in arguments[1:]:
            frame.call(node, predicate.callbacks, predicate.identity, ())
        return NOTHING
    if kind not in POINTERS and kind not in MAPS and kind not in SEQUENCES and kind != "function":
        return None
    if name.startswith(_STORES):
        if receiver.type.core.name in GUARDS:
            frame.gap(node, f"`{excerpt(node)}` keeps a guard in a container or pointer", hides_a_lock=True)
        frame.program.store(receiver.place, joined(arguments))
        if name == "swap":
            frame.program.store(joined(arguments).place, receiver)
    if kind in POINTERS:
        if name in ("get", "release", "lock") and kind != "reference_wrapper":
            return receiver.typed(receiver.type.pointee.pointer())
        return receiver.typed(receiver.type.pointee) if name in ("get", "value", "load") else NOTHING
    if name.startswith(_COMPARING):
        for comparator in receiver.type.arguments[2 if kind in MAPS else 1 :]:
            operators = comparator.record.methods.get("operator()", []) if comparator.record else []
            frame.call(node, [each for each in operators if each.body], "", ())
    return _part_of_container(receiver, name)


def element_at(container: Value) -> Value:
    inner = container.type.argument(1 if container.type.name in MAPS else 0)
    return replace(container, type=inner, identity="")


def half_of(pair: Value, name: str) -> Value:
    return replace(pair, type=pair.type.argument(0 if name == "first" else 1), identity="")


def _part_of_container(container: Value, method: str) -> Value:
    iterator = container.type.element.pointer()
    if method in ("front", "back", "top", "at", "emplace_back"):
        return element_at(container)
    if method in _ITERATORS:
        return replace(container, type=iterator, identity="")
    if method.startswith(("emplace", "try_emplace", "insert")):
        return replace(container, type=Type("pair", (iterator,)), identity="")
    return NOTHING


def _locking(frame: FunctionReading, node: Node, mutex: Value, method: str) -> Value:
    if method in ("lock", "lock_shared"):
        frame.acquire(node, [mutex])
    elif method in ("unlock", "unlock_shared"):
        frame.release(mutex)
    elif method.startswith("try_lock"):
        frame.acquire(node, [mutex], blocks=False)
        return mutex.typed(OWNS_LOCK)
    elif method == "owns_lock":
        return mutex.typed(OWNS_LOCK)
    elif method in ("mutex", "release"):
        if method == "release":
            frame.holding = frame.holding.handed_over(frame.holding.guarded_by(mutex.guard), NO_GUARD)
        return Value(Type("mutex").pointer(), mutex.locks)
    elif method == "swap":
        frame.gap(node, f"`{excerpt(node)}` swaps two guards", hides_a_lock=True)
    return NOTHING
