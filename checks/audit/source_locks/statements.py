"""Follows every path through a function's body, to sum up its locking."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from tree_sitter import Node

from stallproof.checks.audit.source_locks import calls, library
from stallproof.checks.audit.source_locks.expressions import evaluate, evaluate_all
from stallproof.checks.audit.source_locks.frame import FunctionReading, joined, parameter_identity
from stallproof.checks.audit.source_locks.holding import UNREACHABLE, HeldLocks
from stallproof.checks.audit.source_locks.index import ALIASES, CLASSES
from stallproof.checks.audit.source_locks.model import GUARDS, NO_GUARD, NOTHING, THIS, UNKNOWN, Value, WrittenType
from stallproof.checks.audit.source_locks.program import LockSummary, parse_errors
from stallproof.checks.audit.source_locks.syntax import declarator_of, items, part, path_of, text
from stallproof.checks.audit.source_locks.variables import bind, declare

_LOOPS = ("while_statement", "do_statement", "for_statement", "for_range_loop")


@dataclass
class _Jumps:
    """What is held at the `break`s and `continue`s of one loop or switch."""

    is_loop: bool
    broken: HeldLocks = UNREACHABLE
    continued: HeldLocks = UNREACHABLE


class BodyWalk:
    def __init__(self, frame: FunctionReading) -> None:
        self._frame = frame
        self._jumps: list[_Jumps] = []
        self._returned = UNREACHABLE
        self._gone_to = UNREACHABLE
        self._results: list[Value] = []
        self._moved_in: set[str] = set()

    def summary(self) -> LockSummary:
        frame, function = self._frame, self._frame.function
        frame.summary.gaps += parse_errors(function.file, function.node)
        self._bind_parameters()
        for child in items(function.node):
            if child.type == "field_initializer_list":
                self._initialise_members(child)
        self._block([function.body])
        leaving = (frame.holding | self._returned).outside(0)
        frame.summary.keeps = frozenset(hold.lock for hold in leaving.surely)
        frame.summary.releases = leaving.released | (
            self._moved_in - {lock.name for lock in joined(self._results).locks}
        )
        result = joined(self._results).renamed({name: name for name in self._outer_identities()})
        is_deduced = frame.index.type_of(function.returns) == UNKNOWN
        if result.locks or result.callbacks or result.type.core.name == "function" or is_deduced:
            frame.summary.result = result
        return frame.summary

    def _outer_identities(self) -> list[str]:
        return [THIS, *map(parameter_identity, range(len(self._frame.function.parameters)))]

    def _bind_parameters(self) -> None:
        frame = self._frame
        arguments = dict(frame.context.arguments)
        for position, parameter in enumerate(frame.function.parameters):
            declarator = part(parameter, "declarator")
            declared = frame.index.type_of(WrittenType(part(parameter, "type"), declarator, frame.scope))
            value = arguments.get(position, NOTHING)
            if name := declarator_of(declarator).name:
                bind(frame, name, value if declared == UNKNOWN else value.typed(declared), parameter_identity(position))
                if declared.name in GUARDS and not declarator_of(declarator).is_reference:
                    # A guard that is moved in lets go when this function ends.
                    self._moved_in |= {lock.name for lock in value.locks}

    def _initialise_members(self, initialisers: Node) -> None:
        frame = self._frame
        for initialiser in items(initialisers):
            name, arguments = items(initialiser)[0], evaluate_all(frame, items(initialiser)[-1])
            if text(name) in frame.scope.fields:
                member = frame.member(frame.scope, text(name), THIS)
                made = calls.construct(frame, initialiser, member.type, arguments)
                frame.program.store(member.place, made)
                frame.holding = frame.holding.handed_over(frame.holding.guarded_by(made.guard), NO_GUARD)
            elif base := frame.index.named_type(path_of(name), frame.scope):
                calls.construct(frame, initialiser, base, arguments)

    def _block(self, statements: Iterable[Node | None]) -> None:
        self._open()
        for statement in statements:
            self._statement(statement)
        self._close()

    def _open(self) -> None:
        self._frame.depth += 1
        self._frame.variables = self._frame.variables.new_child()

    def _close(self) -> None:
        frame = self._frame
        while frame.objects and frame.objects[-1].depth == frame.depth:
            _, node, value = frame.objects.pop()
            calls.destroy(frame, node, value)
        frame.depth -= 1
        frame.variables = frame.variables.parents
        frame.holding = frame.holding.outside(frame.depth)

    def _statement(self, node: Node | None) -> None:
        if node is None:
            return
        frame = self._frame
        match node.type:
            case "compound_statement":
                self._block(items(node))
            case "declaration":
                declare(frame, node)
            case "if_statement" | "switch_statement" | "try_statement":
                self._open()
                {"if_statement": self._if, "switch_statement": self._switch, "try_statement": self._try}[node.type](
                    node
                )
                self._close()
            case kind if kind in _LOOPS:
                self._open()
                self._loop(node)
                self._close()
            case "return_statement" | "throw_statement" | "break_statement" | "continue_statement" | "goto_statement":
                self._leave(node)
            case "labeled_statement":
                frame.holding |= self._gone_to.outside(frame.depth)
                self._statement(items(node)[-1])
            case "init_statement" | "else_clause" | "attributed_statement" | "ERROR":
                for child in items(node):
                    self._statement(child)
            case kind if kind in ALIASES or kind in CLASSES:
                pass  # the index has them
            case "function_definition":  # `MACRO(x) { ... }`
                self._statement(part(node, "body"))
            case _:
                evaluate(frame, node)
        frame.holding = frame.holding.outside(frame.depth)

    def _leave(self, node: Node) -> None:
        frame = self._frame
        value = joined(evaluate_all(frame, node))
        if node.type == "return_statement":
            self._results.append(value)
            if value.type.name in GUARDS:
                frame.holding = frame.holding.handed_over(frame.holding.guarded_by(value.guard), NO_GUARD)
            for _, declaration, local in reversed(frame.objects):
                calls.destroy(frame, declaration, local)
            self._returned |= frame.holding.outside(0)
        elif node.type == "goto_statement":
            self._gone_to |= frame.holding
        elif node.type == "break_statement" and self._jumps:
            self._jumps[-1].broken |= frame.holding
        elif node.type == "continue_statement" and (loops := [each for each in self._jumps if each.is_loop]):
            loops[-1].continued |= frame.holding
        frame.holding = UNREACHABLE

    def _condition(self, node: Node | None) -> HeldLocks:
        """Leaves the frame as it is when the condition is true, and returns what is held when it is false."""
        frame = self._frame
        if node is None or node.type == "true" or text(node) == "1":
            return UNREACHABLE
        if node.type in ("condition_clause", "parenthesized_expression"):
            self._statement(part(node, "initializer"))
            return self._condition(part(node, "value") or next(iter(items(node)), None))
        if node.type == "unary_expression" and node.children[0].type == "!":
            if_false = self._condition(part(node, "argument"))
            if_true, frame.holding = frame.holding, if_false
            return if_true
        if node.type == "binary_expression" and node.children[1].type == "&&":
            return self._condition(part(node, "left")) | self._condition(part(node, "right"))
        if node.type == "declaration":
            declare(frame, node)
            return frame.holding
        value = evaluate(frame, node)
        if node.type == "false" or text(node) == "0":
            if_false, frame.holding = frame.holding, UNREACHABLE
            return if_false
        if value.type == library.OWNS_LOCK or value.type.name in GUARDS:
            return frame.holding.without(h for h in frame.holding.guarded_by(value.guard) if h.lock in value.locks)
        return frame.holding

    def _if(self, node: Node) -> None:
        frame = self._frame
        if_false = self._condition(part(node, "condition"))
        self._block([part(node, "consequence")])
        after, frame.holding = frame.holding, if_false
        self._block([part(node, "alternative")])
        frame.holding |= after

    def _loop(self, node: Node) -> None:
        frame = self._frame
        self._statement(part(node, "initializer"))
        if node.type == "for_range_loop":
            walked = evaluate(frame, part(node, "right"))
            declare(frame, node, replace(walked, type=walked.type.element, identity=""))
        jumps = _Jumps(is_loop=True)
        self._jumps.append(jumps)
        while True:
            entering = frame.holding
            if node.type == "for_range_loop":
                jumps.broken |= entering
            elif node.type != "do_statement":
                jumps.broken |= self._condition(part(node, "condition"))
            self._block([part(node, "body")])
            frame.holding |= jumps.continued.outside(frame.depth)
            evaluate(frame, part(node, "update"))
            if node.type == "do_statement":
                jumps.broken |= self._condition(part(node, "condition"))
            frame.holding = entering | frame.holding.outside(frame.depth)
            if frame.holding == entering:
                break
        frame.holding = self._jumps.pop().broken

    def _switch(self, node: Node) -> None:
        frame = self._frame
        evaluate(frame, part(node, "condition"))
        entering = frame.holding
        self._jumps.append(_Jumps(is_loop=False))
        cases = items(part(node, "body"))
        has_default = any(case.type == "case_statement" and part(case, "value") is None for case in cases)
        frame.holding = UNREACHABLE
        for case in cases:
            frame.holding |= entering
            for statement in items(case) if case.type == "case_statement" else [case]:
                self._statement(statement)
        frame.holding |= self._jumps.pop().broken | (UNREACHABLE if has_default else entering)

    def _try(self, node: Node) -> None:
        frame = self._frame
        entering = frame.holding
        self._statement(part(node, "body"))
        for handler in items(node):
            if handler.type == "catch_clause":
                after, frame.holding = frame.holding, entering
                self._statement(part(handler, "body"))
                frame.holding |= after
