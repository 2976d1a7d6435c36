"""What becomes of the incoming requests: which of them get a final answer, and which pass out of sight.

A request, and the sender that is got from it, is a *handle*. Its *position* is its place in the batch, or None if it
may be any. The log only ever says "may": that on some path, in some thread, a request may have been finished. So a
request that is missing from it is surely never finished. A handle is *lost* once it is given to code that is not
followed, which may then do anything with it.
"""

from dataclasses import dataclass, field

from stallproof.readers.calls.values import (
    Bound,
    Items,
    Method,
    Mutable,
    RequestHandle,
    Value,
    join,
)
from stallproof.spec.inputs.calls import SourceLine

ANY_POSITION = None


@dataclass
class AnswerLog:
    finished: set[int | None] = field(default_factory=set)
    lost: set[int | None] = field(default_factory=set)
    finished_in_background: bool = False
    sends_seen: set[SourceLine] = field(default_factory=set)
    # The last place at which each of these happens:
    response_built: SourceLine | None = None
    response_sent: SourceLine | None = None
    value_returned: SourceLine | None = None
    # These are kept only for a batch of two:
    first_read: SourceLine | None = None
    second_is_read: bool = False
    batch_is_listed: bool = False  # looped over, measured or copied
    loop_left: SourceLine | None = None  # a `return` or `break` that ends a loop over two items in its first turn
    short_return: SourceLine | None = None  # a `return` in a loop, on a path that leaves the second unanswered

    def may_finish(self, position: int | None) -> bool:
        return not {position, ANY_POSITION}.isdisjoint(self.finished | self.lost)

    def lose_track(self, value: Value) -> None:
        self.lost.update(handle.position for handle in handles_in(value))


def handles_in(value: Value, depth: int = 3) -> list[RequestHandle]:
    found = []
    for atom in value:
        if isinstance(atom, RequestHandle):
            found.append(atom)
        elif isinstance(atom, Method) and atom.name in ("send", "get_response_sender"):
            found += handles_in((atom.receiver,), 0)
        elif isinstance(atom, Items):
            found += handles_in(join(atom.values), depth)
        elif isinstance(atom, Bound) and depth:
            found += handles_in(join([atom.target, *atom.arguments.values]), depth - 1)
        elif isinstance(atom, Mutable) and depth:
            found += handles_in(join(atom.cells.values()), depth - 1)
    return found
