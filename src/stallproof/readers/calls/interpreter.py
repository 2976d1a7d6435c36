"""Ties the machine to the modules that know the language."""

import ast
from collections.abc import Iterable

from stallproof.readers.calls import expressions, objects, statements
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.values import (
    FIRST_REQUEST,
    NONE,
    SECOND_REQUEST,
    UNKNOWN,
    Arguments,
    Const,
    Value,
    join,
)


class Interpreter(Machine):
    def evaluate(self, node: ast.expr) -> Value:
        value = expressions.evaluate(self, node) or UNKNOWN
        if self.batch_of_two:
            self.answers.second_is_read |= SECOND_REQUEST in value
            if not self.answers.first_read and FIRST_REQUEST in value:
                self.answers.first_read = self.here()
        return value

    def run(self, block: Iterable[ast.stmt]) -> Value:
        for node in block:
            statements.run(self, node)
        return NONE

    def call(self, target: Value, arguments: Arguments) -> Value:
        callable_parts = tuple(atom for atom in target if not isinstance(atom, Const))
        return self.each(callable_parts, lambda atom: objects.call(self, atom, arguments))

    def attribute(self, owner: Value, name: str) -> Value:
        self.spend(len(owner))
        return join(objects.attribute(self, atom, name) for atom in owner if atom != Const(None)) or UNKNOWN
