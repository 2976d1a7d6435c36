"""Runs ordinary Python on symbolic values. Each branch on one forks the run, and every path is followed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import z3

MOST_BRANCHES = 200
FINITE_SIZE = 3

Term = Any  # z3 has no type annotations


class Unsupported(Exception):
    """The code does something that symbolic values cannot follow."""


class _PathEnds(BaseException):
    pass


@dataclass(frozen=True)
class Obligation:
    name: str
    facts: tuple[Term, ...]
    goal: Term


class Universe:
    """The instances and the resources. For a proof there are any number of each; to find a model, a few."""

    def __init__(self, finite: bool) -> None:
        self.context = z3.Context()  # its own, so that no earlier work changes what the solver finds
        self.members: dict[str, list[Term]] = {}
        self.sorts = {}
        for name in ("instance", "resource"):
            if finite:
                labels = [f"{name} {index + 1}" for index in range(FINITE_SIZE)]
                self.sorts[name], self.members[name] = z3.EnumSort(name, labels, self.context)
            else:
                self.sorts[name] = z3.DeclareSort(name, self.context)
        self.sorts |= {"int": z3.IntSort(self.context), "bool": z3.BoolSort(self.context)}

    def every(self, sort: str, holds: Callable[[Term], Term]) -> Term:
        if sort in self.members:
            return z3.And([holds(member) for member in self.members[sort]])
        member = z3.FreshConst(self.sorts[sort])
        return z3.ForAll([member], holds(member))


class Path:
    """One way through the code, with what is known on it and what must follow from that."""

    def __init__(self, universe: Universe, decisions: list[bool], dropped: str | None) -> None:
        self.universe = universe
        self.every = universe.every
        self.decisions = decisions
        self.depth = 0
        self.dropped = dropped
        self.names = count()
        self.facts: list[Term] = []
        self.obligations: list[Obligation] = []
        self.hypotheses: list[str] = []
        self.met: dict[str, tuple[Term, ...]] = {}  # each situation, with the facts that lead to it
        self.describe: Callable[[Term], str] = lambda model: ""

    def constant(self, sort: str) -> Term:
        return z3.Const(f"v{next(self.names)}", self.universe.sorts[sort])

    def function(self, *sorts: str) -> Term:
        return z3.Function(f"f{next(self.names)}", *(self.universe.sorts[sort] for sort in sorts))

    def number(self) -> Any:
        return Symbol(self, self.constant("int"))

    def truth(self) -> Any:
        return Symbol(self, self.constant("bool"))

    def choose(self) -> bool:
        if self.depth == len(self.decisions):
            if self.depth == MOST_BRANCHES:
                raise Unsupported("a loop has no invariant")
            self.decisions.append(False)
        self.depth += 1
        return self.decisions[self.depth - 1]

    def branch(self, condition: Term) -> bool:
        taken = self.choose()
        self.facts.append(condition if taken else z3.Not(condition))
        return taken

    def know(self, *facts: Term) -> None:
        self.facts += map(term, facts)

    def suppose(self, hypothesis: str, *facts: Term) -> None:
        """A hypothesis of the theorem. The vacuity check drops each in turn."""
        self.hypotheses.append(hypothesis)
        if hypothesis != self.dropped:
            self.know(*facts)

    def require(self, name: str, goal: Term) -> None:
        self.obligations.append(Obligation(name, tuple(self.facts), term(goal)))

    def meet(self, situation: str) -> None:
        self.met[situation] = tuple(self.facts)

    def end(self) -> None:
        raise _PathEnds

    def loop(
        self,
        sort: str,
        member: Callable[[Term], Term],
        invariant: Callable[[Callable[[Term], Term]], Term],
        forget: Callable[[], None],
        next_in_order: Callable[[Term, Callable[[Term], Term]], None] = lambda item, visited: None,
    ) -> Iterator[Term]:
        """Stands for a collection of any size, by induction: the loop's body runs once, on any member, from any state
        that meets the invariant. `invariant` is given a test for the members visited so far.
        """
        self.require(
            "a loop's invariant holds at its start", invariant(lambda _: z3.BoolVal(False, self.universe.context))
        )
        forget()
        visited = self.function(sort, "bool")
        self.know(invariant(visited), self.every(sort, lambda each: z3.Implies(visited(each), member(each))))
        if self.choose():
            item = self.constant(sort)
            self.know(member(item), z3.Not(visited(item)))
            next_in_order(item, visited)
            yield item
            self.require("a loop keeps its invariant", invariant(lambda each: z3.Or(visited(each), each == item)))
            self.end()
        self.know(self.every(sort, lambda each: visited(each) == member(each)))


def all_paths(universe: Universe, body: Callable[[Path], None], dropped: str | None = None) -> Iterator[Path]:
    decisions: list[bool] = []
    while True:
        path = Path(universe, decisions, dropped)
        try:
            body(path)
        except _PathEnds:
            pass
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(f"{type(error).__name__}: {error}") from error
        yield path
        while decisions and decisions[-1]:
            decisions.pop()
        if not decisions:
            return
        decisions[-1] = True


def term(value: object) -> Term:
    return value.term if isinstance(value, Symbol) else value


def _lifted(name: str) -> Callable[["Symbol", object], Any]:
    def operate(self: "Symbol", other: object) -> "Symbol":
        return Symbol(self.path, getattr(self.term, name)(term(other)))

    return operate


class Symbol:
    """An integer or a truth value that the code can compute with. Testing it forks the path."""

    def __init__(self, path: Path, value: Term) -> None:
        self.path = path
        self.term = value

    def __bool__(self) -> bool:
        return self.path.branch(self.term if z3.is_bool(self.term) else self.term != 0)

    __add__, __radd__, __sub__, __rsub__ = map(_lifted, ("__add__", "__radd__", "__sub__", "__rsub__"))
    __lt__, __le__, __gt__, __ge__ = map(_lifted, ("__lt__", "__le__", "__gt__", "__ge__"))
    __mul__, __rmul__, __eq__, __ne__ = map(_lifted, ("__mul__", "__rmul__", "__eq__", "__ne__"))
