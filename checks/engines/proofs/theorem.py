"""Decides a theorem about the code, and checks that it is not true for an empty reason."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import z3

from stallproof.checks.engines.interrupts import interrupts_deferred
from stallproof.checks.engines.proofs.guard import hidden_state
from stallproof.checks.engines.proofs.symbolic import Path, Term, Universe, Unsupported, all_paths
from stallproof.checks.engines.task import OUT_OF_TIME

SOLVER_TIMEOUT_MS = 10_000


@dataclass(frozen=True)
class Theorem:
    about: str
    body: Callable[[Path], None]  # builds a symbolic state, runs the real code on it, and says what must follow
    code: Sequence[Callable[..., object]]  # the real functions that the body runs
    situations: tuple[str, ...]  # each must lie on a path that can happen
    trusted: tuple[str, ...]  # what it takes on trust, beside its hypotheses


class Status(Enum):
    PROVED = auto()
    REFUTED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Proof:
    status: Status
    detail: str
    assumptions: tuple[str, ...] = ()


class _NoAnswer(Exception):
    pass


def prove(theorem: Theorem, deadline: float) -> Proof:
    try:
        with interrupts_deferred():
            return _Prover(theorem, deadline).prove()
    except Unsupported as reason:
        return Proof(Status.UNKNOWN, f"The code cannot be run on symbolic values: {reason}.")
    except _NoAnswer as reason:
        return Proof(Status.UNKNOWN, f"The solver gave no answer, as {reason}.")


class _Prover:
    def __init__(self, theorem: Theorem, deadline: float) -> None:
        self.theorem = theorem
        self.deadline = deadline
        self.finite = Universe(finite=True)

    def prove(self) -> Proof:
        """Small sizes come first: there the solver finds a model at once, if the theorem is false."""
        theorem = self.theorem
        small = list(all_paths(self.finite, theorem.body))
        if refutation := self._refutation(self.finite, small):
            return Proof(Status.REFUTED, refutation)
        if reason := next(filter(None, map(hidden_state, theorem.code)), None):
            return Proof(Status.UNKNOWN, f"The proof does not model {reason}.")
        unbounded = Universe(finite=False)
        paths = list(all_paths(unbounded, theorem.body))
        if refutation := self._refutation(unbounded, paths):
            return Proof(Status.REFUTED, refutation)
        for situation in theorem.situations:
            if all(self._model(self.finite, path.met[situation]) is None for path in small if situation in path.met):
                return Proof(Status.UNKNOWN, f"The proof is vacuous: no path reaches {situation}.")
        hypotheses = list(dict.fromkeys(name for path in paths for name in path.hypotheses))
        for hypothesis in hypotheses:
            if not self._refutation(self.finite, all_paths(self.finite, theorem.body, dropped=hypothesis)):
                return Proof(Status.UNKNOWN, f"The proof is suspect: it holds without its hypothesis: {hypothesis}")
        detail = f"{len(paths)} paths through the code, and it fails without any one hypothesis"
        return Proof(Status.PROVED, detail, (*hypotheses, *theorem.trusted))

    def _refutation(self, universe: Universe, paths: Iterable[Path]) -> str | None:
        checked = set()
        for path in paths:
            for each in path.obligations:
                formula = z3.And(*each.facts, z3.Not(each.goal))
                if formula not in checked and (model := self._model(universe, [formula])) is not None:
                    state = path.describe(model) if universe is self.finite else "at a larger size"
                    return f"It is false that {each.name}: {state}."
                checked.add(formula)
        return None

    def _model(self, universe: Universe, facts: Iterable[Term]) -> Term | None:
        left_ms = (self.deadline - time.time()) * 1_000
        if left_ms <= 0:
            raise _NoAnswer(OUT_OF_TIME)
        solver = z3.SimpleSolver(ctx=universe.context)
        solver.set(timeout=max(1, int(min(left_ms, SOLVER_TIMEOUT_MS))), ctrl_c=False)
        solver.add(*facts)
        answer = solver.check()
        if answer == z3.unknown:
            raise _NoAnswer(OUT_OF_TIME if time.time() >= self.deadline else f"it gave up ({solver.reason_unknown()})")
        return solver.model() if answer == z3.sat else None
