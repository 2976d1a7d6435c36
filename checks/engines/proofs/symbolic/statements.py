"""Runs a function's statements. One of a kind that is not listed here makes the proof fail, and is named."""

import ast
import inspect
from collections.abc import Sequence
from typing import NamedTuple

from stallproof.checks.engines.proofs.symbolic.expressions import ExpressionEvaluator, member_of_class
from stallproof.checks.engines.proofs.symbolic.logic import Term, Unsupported, all_of, any_of, negated
from stallproof.checks.engines.proofs.symbolic.loops import run_loop
from stallproof.checks.engines.proofs.symbolic.source import Definition
from stallproof.checks.engines.proofs.symbolic.values import (
    ANYTHING,
    Ref,
    SymbolicCollection,
    Value,
    forgotten,
    is_constant,
    merged,
)

RESULT = "the result"  # held among the variables, under a name that none can have
MOST_DEPTH = 20


class UnsupportedAt(Exception):
    """`Unsupported`, with the place in the code."""


class _Arrival(NamedTuple):
    """Some of the paths that reach one point in the code."""

    guard: Term
    variables: dict[str, Value]


class FunctionRunner(ExpressionEvaluator):
    depth = 0

    def run(self, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        signature = inspect.signature(self.definition.function, follow_wrapped=False)
        if self.depth > MOST_DEPTH or inspect.isgeneratorfunction(self.definition.function):
            raise Unsupported(f"{self.definition}, which is recursive or a generator")
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise Unsupported(f"a call of {self.definition} that fails ({error})") from None
        for name, parameter in signature.parameters.items():
            self.variables[name] = given.get(name, parameter.default if is_constant(parameter.default) else ANYTHING)
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise Unsupported(f"`*{name}` of {self.definition}")
        self.ran.add(self.definition)
        self.leaving: dict[type, list[_Arrival]] = {ast.Return: []}
        entry = self.execution.guard
        self.all_arrive = True  # no path has ended since the function was entered
        self._block(self.definition.tree.body)
        self._leave(ast.Return, {RESULT: None})
        self._join(self.leaving[ast.Return])
        if self.all_arrive:
            self.execution.guard = entry
        return self.variables.get(RESULT, ANYTHING)

    def enter(self, definition: Definition, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        callee = FunctionRunner(self.world, self.footprint, definition, self.ran)
        callee.depth = self.depth + 1
        result = callee.run(arguments, keywords)
        self.all_arrive &= callee.all_arrive
        return result

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id=name):
                self.variables[name] = value
            case ast.Tuple(elts=parts):
                unpacked = type(value) is tuple and len(value) == len(parts)
                for index, part in enumerate(parts):
                    self.assign(part, value[index] if unpacked else forgotten(value))
            case ast.Attribute():
                self._store_field(self.value(target.value), target, value)
            case ast.Subscript():
                self._change_item("setitem", self.value(target.value), self.value(target.slice), value)
            case _:
                raise Unsupported("this kind of assignment")

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self.execution.guard is False:
                return
            try:
                self._statement(statement)
            except Unsupported as reason:
                raise UnsupportedAt(f"{reason}, at {self.definition.quote(statement)}") from None

    def _statement(self, node: ast.stmt) -> None:
        execution = self.execution
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr():
                self.value(node.value)
            case ast.Assign():
                value = self.value(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AnnAssign(value=ast.expr() as value):
                self.assign(node.target, self.value(value))
            case ast.AugAssign():
                self._augmented(node)
            case ast.Delete(targets=[ast.Subscript() as target]):
                self._change_item("delitem", self.value(target.value), self.value(target.slice))
            case ast.With() if all(
                isinstance(e.context_expr, ast.Attribute) and not e.optional_vars for e in node.items
            ):
                forgotten(*(self.value(each.context_expr) for each in node.items))
                self._block(node.body)
            case ast.If():
                self._branch(node)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Return():
                self._leave(ast.Return, {RESULT: self.value(node.value) if node.value else None})
            case ast.Break() | ast.Continue():
                self._leave(type(node), self.variables)
            # A step that raises is a counterexample to `no-crash`. A theorem speaks of the steps that return.
            case ast.Raise():
                execution.guard, self.all_arrive = False, False
            case ast.Assert():
                earlier_guesses, holds = len(execution.guesses), self.test(node.test)
                del execution.guesses[earlier_guesses:]  # they explain no failure
                if isinstance(node.msg, ast.Constant):
                    execution.hypotheses[f"{node.msg.value!s}.".capitalize()] = None
                execution.guard, self.all_arrive = all_of(execution.guard, holds), False
            case _:
                raise Unsupported("this kind of statement")

    def _augmented(self, node: ast.AugAssign) -> None:
        if any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.target)):
            raise Unsupported("a call in the target of an augmented assignment")
        self.assign(node.target, self.arithmetic(node.op, self.value(node.target), self.value(node.value)))

    def _store_field(self, owner: Value, target: ast.Attribute, value: Value) -> None:
        field = self.world.fields.get(owner.kind, {}).get(target.attr) if isinstance(owner, Ref) else None
        if field and field.write:
            field.write(owner.identity, value)
            return
        forgotten(value)
        modelled = field if isinstance(owner, Ref) else self.footprint.is_modelled(target, self.definition)
        if modelled and not (self.definition.name == "__init__" and ast.unparse(target.value) == "self"):
            raise Unsupported(f"a change to `{target.attr}`")
        if isinstance(owner, Ref) and isinstance(member_of_class(owner.kind, target.attr), property):
            raise Unsupported("a property that is set")

    def _change_item(self, change: str, container: Value, *arguments: Value) -> None:
        if isinstance(container, SymbolicCollection):
            container.call(change, *arguments)
        else:
            forgotten(*arguments)

    def _branch(self, node: ast.If) -> None:
        condition = self.test(node.test)
        before, arrivals, none_left = _Arrival(self.execution.guard, self.variables), [], True
        for holds, block in ((condition, node.body), (negated(condition), node.orelse)):
            self.execution.guard = entry = all_of(before.guard, holds)
            self.variables = dict(before.variables)
            self._block(block)
            arrivals.append(_Arrival(self.execution.guard, self.variables))
            none_left &= self.execution.guard is entry
        self._join(arrivals)
        if none_left:
            self.execution.guard = before.guard

    def _loop(self, node: ast.For | ast.While) -> None:
        members = None
        if isinstance(node, ast.For):
            members = self.members_of(self.value(node.iter))
        assigned = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}
        forgotten(*(self.variables.get(name) for name in assigned))
        at_head = self.variables | dict.fromkeys(assigned, ANYTHING)
        outer = self.leaving
        breaks: list[_Arrival] = []
        run_out: list[_Arrival] = []

        def one_pass(item: Term, rehearsing: bool) -> None:
            returns, ends = ([], []) if rehearsing else (outer[ast.Return], run_out)
            self.leaving = {ast.Return: returns, ast.Break: [] if rehearsing else breaks, ast.Continue: []}
            self.variables = dict(at_head)
            if isinstance(node, ast.For):
                self.assign(node.target, members.value_of(item) if members else ANYTHING)
            else:
                holds = self.test(node.test)
                ends.append(_Arrival(all_of(self.execution.guard, negated(holds)), dict(self.variables)))
                self.execution.guard = all_of(self.execution.guard, holds)
            self._block(node.body)
            self._leave(ast.Continue, self.variables)
            self._join(self.leaving[ast.Continue])
            forgotten(*(self.variables.get(name) for name in assigned))

        no_more = run_loop(self.world, f"the loop {self.definition.quote(node)}", members, one_pass)
        self.leaving, self.all_arrive = outer, False
        self._join([_Arrival(no_more, dict(at_head))] if isinstance(node, ast.For) else run_out)
        self._block(node.orelse)
        self._join([*breaks, _Arrival(self.execution.guard, self.variables)])

    def _leave(self, way: type, variables: dict[str, Value]) -> None:
        self.leaving[way].append(_Arrival(self.execution.guard, dict(variables)))
        self.execution.guard = False

    def _join(self, arrivals: Sequence[_Arrival]) -> None:
        live = [each for each in arrivals if each.guard is not False]
        self.execution.guard = any_of(*(each.guard for each in live))
        self.variables = {}
        for guard, variables in live:
            for name, value in variables.items():
                earlier = self.variables.get(name, value)
                self.variables[name] = merged(self.execution, guard, value, earlier)
