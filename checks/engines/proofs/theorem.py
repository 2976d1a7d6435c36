"""Decides a theorem about the code, and checks that it is not true for an empty reason.

A theorem is an invariant and some *steps*, functions of `impl/`. It is proved if each step, run from any state that
meets the invariant, restores it, and if nothing else in `impl/` can touch the state.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import Any

import z3

from stallproof.checks.engines.interrupts import interrupts_deferred
from stallproof.checks.engines.proofs.symbolic.execution import Obligation, SymbolicRun
from stallproof.checks.engines.proofs.symbolic.footprint import Footprint
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported
from stallproof.checks.engines.proofs.symbolic.source import Definition, ImplSource
from stallproof.checks.engines.proofs.symbolic.statements import FunctionRunner, UnsupportedAt
from stallproof.checks.engines.proofs.symbolic.values import Value
from stallproof.checks.engines.proofs.symbolic.world import World
from stallproof.checks.engines.task import OUT_OF_TIME
from stallproof.spec.results.verdicts import SavedObligation

SOLVER_EFFORT = 20_000_000  # in z3's own count of work, so that a verdict does not depend on the machine's load
TESTS_SHOWN = 2
ITS_END = "its end"


@dataclass(frozen=True)
class TheoremStep:
    owner: type
    method: str
    # Given the world: makes the step's arguments, and does the proof's own bookkeeping for it.
    arguments: Callable[[Any], Sequence[Value]]

    def __str__(self) -> str:
        return f"{self.owner.__name__}.{self.method}"


@dataclass(frozen=True)
class Theorem:
    about: str
    world: Callable[[], World]
    steps: Sequence[TheoremStep]
    situations: tuple[str, ...]  # each must lie on a path that can happen
    hypotheses: tuple[str, ...] = ()  # about the code that calls the steps


class ProofStatus(Enum):
    PROVED = auto()
    REFUTED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Proof:
    status: ProofStatus
    detail: str
    hypotheses: tuple[str, ...] = ()
    obligations: tuple[SavedObligation, ...] = ()


class _NoAnswer(Exception):
    pass


def prove(theorem: Theorem, deadline: float) -> Proof:
    try:
        with interrupts_deferred():
            return _Prover(theorem, deadline, ImplSource()).prove()
    except (UnsupportedAt, Unsupported) as reason:
        return Proof(ProofStatus.UNKNOWN, f"The proof does not model {reason}.")
    except _NoAnswer as reason:
        return Proof(ProofStatus.UNKNOWN, f"The solver gave no answer, as {reason}.")


class _Prover:
    def __init__(self, theorem: Theorem, deadline: float, source: ImplSource) -> None:
        self.theorem = theorem
        self.deadline = deadline
        self.source = source
        self.footprint = Footprint(source, theorem.world())
        self.ran: set[Definition] = set()
        self.saved: list[SavedObligation] = []

    def prove(self) -> Proof:
        executions = {}
        for step in self.theorem.steps:
            executions[step] = execution = self._run(step)
            for obligation in execution.obligations:
                if refutation := self._refutation(step, execution, obligation):
                    return Proof(ProofStatus.REFUTED, refutation, obligations=tuple(self.saved))
        if gap := next(self.footprint.gaps(self.ran, set(map(self._definition, self.theorem.steps))), None):
            raise UnsupportedAt(gap)
        if unreached := next(self._unreached(executions), None):
            return Proof(ProofStatus.UNKNOWN, f"The proof is vacuous: no path reaches {unreached}.")
        hypotheses = [*(each for run in executions.values() for each in run.hypotheses), *self.theorem.hypotheses]
        detail = f"{len(self.saved)} obligations from {len(self.ran)} functions"
        return Proof(ProofStatus.PROVED, detail, tuple(dict.fromkeys(hypotheses)), tuple(self.saved))

    def _definition(self, step: TheoremStep) -> Definition:
        if not (definition := self.source.definitions.get(vars(step.owner).get(step.method))):  # type: ignore[arg-type]
            raise UnsupportedAt(f"{step}, which is no longer a plain method")
        return definition

    def _run(self, step: TheoremStep) -> SymbolicRun:
        world = self.theorem.world()
        world.execution.know(world.invariant())
        FunctionRunner(world, self.footprint, self._definition(step), self.ran).run(step.arguments(world), {})
        world.execution.require(f"at its end {world.claim}", world.invariant())
        world.execution.reach(ITS_END)
        return world.execution

    def _refutation(self, step: TheoremStep, execution: SymbolicRun, obligation: Obligation) -> str | None:
        formulas = [*obligation.premises, z3.Not(obligation.goal)]
        solver = self._solver(execution, formulas)
        text = solver.sexpr()
        model = self._model(solver)
        title = f"{step}: {obligation.claim}"
        header = f"; Theorem: {self.theorem.about}\n; {title}\n; It holds if this is unsatisfiable.\n"
        status = f"(set-logic UFLIA)\n(set-info :status {'unsat' if model is None else 'sat'})\n"
        self.saved.append(SavedObligation(str(step), f"{header}{status}{text}(check-sat)\n"))
        if model is None:
            return None
        with suppress(_NoAnswer):
            small = self._model(self._solver(execution, [*formulas, execution.as_term(obligation.explanation.small())]))
            model = model if small is None else small
        state = obligation.explanation.words(partial(_value_in, model, execution))
        return " ".join(
            (
                f"In {step}, it is false that {obligation.claim}{f': {state}' if state else ''}.",
                *self._causes(execution, formulas, model),
            )
        )

    def _causes(self, execution: SymbolicRun, formulas: list[Term], model: Term) -> Iterator[str]:
        """The arbitrary values on the failing path, and the last tests that could not have gone the other way."""
        on_path = [each for each in execution.guesses if _value_in(model, execution, execution.as_term(each.guard))]
        if values := dict.fromkeys(each.source for each in on_path if not z3.is_bool(each.term)):
            yield f"The proof takes {' and '.join(values)} to be anything."
        outcomes = ((each, model.eval(each.term, True)) for each in reversed(on_path) if z3.is_bool(each.term))
        needed = (
            f"{guess.source} is {str(outcome).lower()}"
            for guess, outcome in outcomes
            if self._model(self._solver(execution, [*formulas, guess.term != outcome])) is None
        )
        if tests := list(islice(needed, TESTS_SHOWN)):
            yield f"It happens where {', and '.join(reversed(tests))}."

    def _unreached(self, executions: dict[TheoremStep, SymbolicRun]) -> Iterator[str]:
        def reaches(execution: SymbolicRun, situation: str) -> bool:
            ways = (facts for name, facts in execution.reached if name == situation)
            return any(self._model(self._solver(execution, facts)) is not None for facts in ways)

        yield from (f"the end of {step}" for step, run in executions.items() if not reaches(run, ITS_END))
        yield from (each for each in self.theorem.situations if not any(reaches(r, each) for r in executions.values()))

    def _solver(self, execution: SymbolicRun, formulas: Sequence[Term]) -> Term:
        solver = z3.SimpleSolver(ctx=execution.context)
        solver.add(*formulas)
        return solver

    def _model(self, solver: Term) -> Term | None:
        left_ms = (self.deadline - time.time()) * 1_000
        if left_ms <= 0:
            raise _NoAnswer(OUT_OF_TIME)
        solver.set(rlimit=SOLVER_EFFORT, timeout=int(min(left_ms + 1, 2**31)), ctrl_c=False)
        answer = solver.check()
        if answer == z3.unknown:
            raise _NoAnswer(OUT_OF_TIME if time.time() >= self.deadline else f"it gave up ({solver.reason_unknown()})")
        return solver.model() if answer == z3.sat else None


def _value_in(model: Term, execution: SymbolicRun, term: Term) -> Any:
    if isinstance(term, str):
        return list(model.get_universe(execution.sort(term)) or ())
    value = model.eval(term, True)
    return z3.is_true(value) if z3.is_bool(value) else value.as_long()
