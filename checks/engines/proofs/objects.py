"""Fields that several theorems model alike."""

import z3

from stallproof.checks.engines.proofs.symbolic.execution import StateTable, SymbolicRun
from stallproof.checks.engines.proofs.symbolic.logic import Term
from stallproof.checks.engines.proofs.symbolic.values import Value, forgotten, is_constant, is_number
from stallproof.checks.engines.proofs.symbolic.world import ModelledField
from stallproof.impl.context import Context
from stallproof.spec.triton.behaviour import Behaviour


def fixed(value: Value) -> ModelledField:
    return ModelledField(lambda _: value)


def context_fields(behaviour: Behaviour) -> dict[str, ModelledField]:
    """The patches and the release are the only values that a proof holds fixed."""
    fields = vars(Context(behaviour, None))
    return {name: fixed(fields[name]) for name in ("patches", "release") if is_constant(fields.get(name, []))}


def number_field(table: StateTable) -> ModelledField:
    return ModelledField(table, lambda owner, value: table.put(owner, as_number(table.execution, value)))


def as_number(execution: SymbolicRun, value: Value) -> Term:
    if z3.is_bool(value):
        return z3.If(value, 1, 0)
    return value if is_number(value) else execution.guess("int", forgotten(value).source())
