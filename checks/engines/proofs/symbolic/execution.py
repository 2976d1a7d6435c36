"""One pass over a step's code that follows all its paths at once.

The state is a set of *tables*, each a function from objects to numbers, truths or other objects. The *guard* is the
condition under which control is at the present statement. A write takes effect only under the guard, so both sides of
a branch can run one after the other. A *fact* is known on the paths that have come here. An *obligation* says that a
goal follows from the facts so far, on those paths.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import z3

from stallproof.checks.engines.proofs.symbolic.logic import Term, all_of, choose, implies
from stallproof.checks.harness.solver import new_solver_context

Lookup = Callable[..., Term]  # a table as it was at some moment


@dataclass(frozen=True)
class Explanation:
    """How to tell a person of a state in which an obligation fails."""

    # Given a function from a term to its value there, and from a sort's name to its members.
    words: Callable[[Lookup], str] = lambda _: ""
    small: Callable[[], Term] = lambda: True  # a state that meets this is easier to read, so it is tried first


@dataclass(frozen=True)
class Obligation:
    claim: str
    premises: tuple[Term, ...]
    goal: Term
    explanation: Explanation


@dataclass(frozen=True)
class Guess:
    """A value that the code used, and of which the proof knows nothing. It ranges over all values."""

    source: str
    guard: Term
    term: Term


class StateTable:
    def __init__(self, execution: "SymbolicRun", name: str, *sorts: str) -> None:
        """The last sort is that of its values. It starts out arbitrary."""
        self.execution = execution
        self.name = name
        self.sorts = sorts
        self.keys = [z3.Const(f"key{index}", execution.sort(sort)) for index, sort in enumerate(sorts[:-1])]
        self.body: Term = execution.function(name, *sorts)(*self.keys)
        execution.tables.append(self)

    def __call__(self, *keys: Term) -> Term:
        return self.now()(*keys)

    def now(self) -> Lookup:
        body = self.body
        return lambda *keys: z3.substitute(body, *zip(self.keys, keys, strict=True))

    def define(self, value_at: Lookup) -> None:
        self.body = self.execution.as_term(choose(self.execution.guard, value_at(*self.keys), self.body))

    def put(self, key: Term, value: Term) -> None:
        self.define(lambda each: choose(each == key, value, self.body))

    def forget(self) -> None:
        self.define(self.execution.function(self.name, *self.sorts))


@dataclass
class TrialWrites:
    """What a piece of code would do: the tables that it writes, as they end up."""

    written: dict[StateTable, Lookup] = field(default_factory=dict)
    exact: bool = True  # it met no arbitrary value


class SymbolicRun:
    def __init__(self) -> None:
        self.context = new_solver_context()
        self.guard: Term = True
        self.tables: list[StateTable] = []
        self.facts: list[Term] = []
        self.obligations: list[Obligation] = []
        self.guesses: list[Guess] = []
        self.hypotheses: dict[str, None] = {}
        self.reached: list[tuple[str, tuple[Term, ...]]] = []  # each situation, with the facts that lead to it
        self.explain: Callable[[], Explanation] = Explanation  # for an obligation made at this moment
        self._sorts = {"int": z3.IntSort(self.context), "bool": z3.BoolSort(self.context)}
        self._symbols = 0

    def sort(self, name: str) -> Term:
        if name not in self._sorts:
            self._sorts[name] = z3.DeclareSort(name.capitalize(), self.context)
        return self._sorts[name]

    def none(self, sort: str) -> Term:
        """Python's None, where an object of this sort could be."""
        return z3.Const(f"no_{sort}", self.sort(sort))

    def function(self, name: str, *sorts: str) -> Lookup:
        self._symbols += 1
        declared: Lookup = z3.Function(f"{name}_{self._symbols}", *map(self.sort, sorts))
        return declared

    def arbitrary(self, sort: str) -> Term:
        return self.function(sort, sort)()

    def guess(self, sort: str, source: str) -> Term:
        self.guesses.append(Guess(source, self.guard, self.arbitrary(sort)))
        return self.guesses[-1].term

    def named(self, formula: Term) -> Term:
        """A symbol that stands for a quantified formula, so that a counterexample has a plain value for it."""
        symbol = self.arbitrary("bool")
        self.know(symbol == formula)
        return symbol

    def as_term(self, value: Term) -> Term:
        if isinstance(value, bool):
            return z3.BoolVal(value, self.context)
        return z3.IntVal(value, self.context) if isinstance(value, int) else value

    def every(self, sort: str, holds: Callable[[Term], Term]) -> Term:
        member = z3.FreshConst(self.sort(sort), sort)
        body = holds(member)
        return body if isinstance(body, bool) else z3.ForAll([member], body)

    def know(self, *facts: Term) -> None:
        if (fact := implies(self.guard, all_of(*facts))) is not True:
            self.facts.append(self.as_term(fact))

    def suppose(self, hypothesis: str, *facts: Term) -> None:
        """Facts that the proof does not establish. The verdict lists them."""
        self.hypotheses[hypothesis] = None
        self.know(*facts)

    def require(self, claim: str, goal: Term) -> None:
        if self.guard is not False and goal is not True:
            self.obligations.append(Obligation(claim, self._premises(), self.as_term(goal), self.explain()))

    def reach(self, situation: str, condition: Term = True) -> None:
        self.reached.append((situation, (*self._premises(), self.as_term(condition))))

    @contextmanager
    def rehearsal(self) -> Iterator[TrialWrites]:
        """Runs a block to see what it does, and then undoes it."""
        guard, self.guard = self.guard, True
        bodies, symbols = [table.body for table in self.tables], self._symbols
        records: tuple[list[Any], ...] = (self.facts, self.obligations, self.guesses, self.reached)
        lengths = [len(record) for record in records]
        yield (rehearsal := TrialWrites())
        rehearsal.exact = self._symbols == symbols
        for table, body in zip(self.tables, bodies, strict=True):
            if table.body is not body:
                rehearsal.written[table], table.body = table.now(), body
        for record, length in zip(records, lengths, strict=True):
            del record[length:]
        self.guard = guard

    def _premises(self) -> tuple[Term, ...]:
        return (*self.facts, self.as_term(self.guard))
