"""What may happen to a value once it is in the hands of code that is not followed."""

from stallproof.readers.calls import containers
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.values import (
    UNKNOWN,
    Arguments,
    Bound,
    BuiltRequest,
    Class,
    Dictionary,
    Function,
    Listing,
    Method,
    Object,
    Value,
    items_of,
    join,
    only,
)

MAX_DEPTH = 3


def escape(m: Machine, value: Value, depth: int = MAX_DEPTH) -> None:
    """Gives a value to code that is not followed, which may call, send or wait for it at any time."""
    if depth == MAX_DEPTH:
        m.answers.lose_track(value)
    for atom in value:
        m.spend()
        if isinstance(atom, PythonTask):
            m.wait(atom, surely=False)
        elif isinstance(atom, Function | Bound | BuiltRequest) or (isinstance(atom, Method) and "exec" in atom.name):
            target = (Method(atom, "exec"),) if isinstance(atom, BuiltRequest) else (atom,)
            call_unseen(m, target)
            m.lost_request |= isinstance(atom, BuiltRequest)
        elif isinstance(atom, Object):
            m.exposed[atom] = None
        elif isinstance(atom, Class):
            m.exposed[m.heap.new(Object(atom, atom.library_base))] = None
        elif isinstance(atom, Listing) and depth:
            held = join(items_of(atom).values)
            # A library may fill a buffer or set a flag, but it is taken to leave a table of names alone.
            if not any(isinstance(item, Listing | Dictionary) or isinstance(only((item,)), str) for item in held):
                containers.remove(m, atom, UNKNOWN)
            escape(m, held, depth - 1)
        elif isinstance(atom, Dictionary) and depth:
            escape(m, containers.look_up(atom, UNKNOWN), depth - 1)


def call_unseen(m: Machine, target: Value) -> None:
    def work() -> Value:
        result = m.call(target, Arguments(rest=UNKNOWN))
        escape(m, tuple(atom for atom in result if isinstance(atom, PythonTask | BuiltRequest)))
        return result

    task = m.spawn(work)
    task.overlaps = True
    task.waiters[m.executing] = False
