"""Remembers what the scheduler's code did, so that it runs only on values that it has not met.

A *question* is a piece of code: a thread's step, or a property's condition. Its answer depends only on the fields that
it read. So each question has a tree whose branches ask for one field's number after another, in the order in which
the code read them, and whose leaves are answers. Most states of a search differ from earlier ones only in fields that
a given question never reads, and cost it a walk down its tree.
"""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from stallproof.checks.engines.explorer.state.store import State, Store

Answer = TypeVar("Answer")


_UNKNOWN = object()


class _Branch(dict[int, Any]):
    __slots__ = ("position",)
    position: int


class Question(Generic[Answer]):
    __slots__ = ("code", "only_looks", "tree")

    def __init__(self, code: Callable[[], Answer], only_looks: bool) -> None:
        self.code = code
        self.only_looks = only_looks
        self.tree: dict[int, Any] = {}  # its root, once it has one, is under 0


class Memory:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.state: State = 0
        self.numbers: tuple[int, ...] = ()
        self._questions: list[Question[Any]] = []
        self._start_afresh()

    def question(self, code: Callable[[], Answer], only_looks: bool = True) -> Question[Answer]:
        self._questions.append(question := Question(code, only_looks))
        return question

    def go_to(self, state: State) -> None:
        self.state = state
        self.numbers = self.store.numbers_in(state)

    def ask(self, question: Question[Answer]) -> Answer:
        return self.ask_all((question,))[0]

    def ask_all(self, questions: Iterable[Question[Answer]]) -> list[Answer]:
        """This loop is where a long search spends its time."""
        answers = []
        numbers = self.numbers
        for question in questions:
            node = question.tree.get(0, _UNKNOWN)
            while type(node) is _Branch:
                node = node.get(numbers[node.position], _UNKNOWN)
            if node is _UNKNOWN:
                node = self._learn(question)
                numbers = self.numbers
            answers.append(node)
        return answers

    def _work_out(self, question: Question[Answer]) -> Answer:
        """Runs the code, whatever is remembered."""
        self.store.enter(self.state, self.numbers)
        try:
            return question.code()
        finally:
            self.store.leave(question.only_looks)

    def _learn(self, question: Question[Answer]) -> Answer:
        answer = self._work_out(question)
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
        for question in self._questions:
            question.tree.clear()
        self.go_to(self.state)
