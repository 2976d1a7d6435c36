"""Remembers what the scheduler's code did, so that it runs only on values that it has not met.

A *question* is a piece of code: a thread's step, or a property's condition. Its answer depends only on the fields that
it read. So each question has a tree whose branches ask for one field's number after another, in the order in which
the code read them, and whose leaves are answers. Most states of a search differ from earlier ones only in fields that
a given question never reads, and cost it a walk down its tree.
"""

from collections.abc import Callable
from struct import Struct
from typing import Any, Generic, TypeVar

from stallproof.checks.engines.explorer.state.store import BITS, State, Store

Answer = TypeVar("Answer")


class _Branch(dict[int, Any]):
    __slots__ = ("position",)
    position: int


class Question(Generic[Answer]):
    __slots__ = ("code", "tree")

    def __init__(self, code: Callable[[], Answer]) -> None:
        self.code = code
        self.tree: dict[int, Any] = {}  # its root, once it has one, is under 0


class Memory:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.state: State = 0
        self.numbers: tuple[int, ...] = ()
        self.runs = 0  # of the scheduler's own code
        self._questions: list[Question[Any]] = []
        self._layout = Struct("")
        self._start_afresh()

    def question(self, code: Callable[[], Answer]) -> Question[Answer]:
        self._questions.append(question := Question(code))
        return question

    def go_to(self, state: State) -> None:
        self.state = state
        self.numbers = self._layout.unpack(state.to_bytes(self._layout.size, "little"))

    def ask(self, question: Question[Answer]) -> Answer:
        numbers = self.numbers
        try:
            node = question.tree[0]
            while type(node) is _Branch:
                node = node[numbers[node.position]]
        except KeyError:
            pass
        else:
            return node  # type: ignore[no-any-return]
        return self._learn(question)

    def work_out(self, question: Question[Answer]) -> Answer:
        """Runs the code, whatever is remembered."""
        self.runs += 1
        self.store.enter(self.state)
        try:
            return question.code()
        finally:
            self.store.leave()

    def _learn(self, question: Question[Answer]) -> Answer:
        answer = self.work_out(question)
        if len(self.store.varying) != len(self.numbers):
            self._start_afresh()
            return self._learn(question)
        parent, key, asked = question.tree, 0, set()
        while key in parent:
            parent = branch = parent[key]
            asked.add(branch.position)
            key = self.numbers[branch.position]
        for position in self.store.reads:
            if position not in asked:
                branch = _Branch()
                branch.position = position
                parent[key] = branch
                parent, key = branch, self.numbers[position]
        parent[key] = answer
        return answer

    def _start_afresh(self) -> None:
        """Another field has begun to vary. No tree asks for it, so all that they hold may depend on it."""
        assert BITS == 16
        self._layout = Struct(f"<{len(self.store.varying)}H")
        for question in self._questions:
            question.tree.clear()
        self.go_to(self.state)
