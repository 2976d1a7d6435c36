"""Makes sure that nothing but a theorem's steps can change the state that it speaks of.

An invariant that every step keeps holds for ever only if no other code touches its fields. So all of `impl/` is read. A
function is a *writer* if it sets a modelled field, or does more with a modelled container than look at it. It *may
change* the state if it is a writer or names one that may. A function that the proof did not run must not be a writer,
and may name a changing function that the proof did run only if that is a whole step.
"""

import ast
from collections.abc import Collection, Iterator

from stallproof.checks.engines.proofs.symbolic.source import Definition, ImplSource, related
from stallproof.checks.engines.proofs.symbolic.world import World

# None of these changes an argument, or keeps a way to change it.
LOOKING_FUNCTIONS = frozenset(
    {"all", "any", "bool", "isinstance", "len", "max", "min", "next", "sum"}
    | {"chain", "dict", "enumerate", "frozenset", "islice", "iter", "list", "reversed", "set", "sorted", "tuple", "zip"}
)
CHOOSING_FUNCTIONS = frozenset({"max", "min", "next"})  # given several arguments, they may return one
LOOKING_METHODS = frozenset({"copy", "count", "get", "index", "items", "keys", "values"})
REFLECTION = frozenset({"__dict__", "__setattr__", "delattr", "eval", "exec", "getattr", "globals", "setattr", "vars"})
SPECIAL_METHODS = ("__bool__", "__eq__", "__getattr__", "__getattribute__", "__len__", "__setattr__")
EMPTY = frozenset({"0", "None", "()", "[]", "{}", "deque()"})


class Footprint:
    def __init__(self, source: ImplSource, world: World) -> None:
        self.source = source
        self.world = world
        self.owners: dict[str, set[type]] = {}
        for kind, fields in world.fields.items():
            for name in fields:
                self.owners.setdefault(name, set()).add(kind)
        definitions = source.definitions.values()
        self.writes = {each: node for each in definitions for node in each.nodes if self._is_write(node, each)}
        self.named = {each: list(self._named_in(each)) for each in definitions}
        self.unseen_calls: list[tuple[str, list[Definition]]] = []  # made by the steps, and not entered
        self.changing = self._with_callers(
            {*self.writes, *filter(self._calls_indirectly, definitions)}, set(definitions)
        )

    def is_modelled(self, node: ast.Attribute, within: Definition) -> bool:
        """Whether the attribute can be a field that the theorem models."""
        if not (owners := self.owners.get(node.attr)):
            return False
        types = self.source.types_of(node.value, within)
        return types is None or any(related(owner, types) for owner in owners)

    def may_change(self, node: ast.AST, within: Definition) -> bool:
        """Whether a name or an attribute can stand for a function that may change the state."""
        return any(each in self.changing for each in self.source.meanings(node, within))

    def gaps(self, ran: Collection[Definition], steps: Collection[Definition]) -> Iterator[str]:
        """Whatever could change the state behind the proof's back."""
        for kind in self.source.classes.values():
            if kind in self.world.fields:
                yield from (f"{kind.__name__}.{name}" for name in SPECIAL_METHODS if name in vars(kind))
            elif issubclass(kind, tuple(self.world.fields)):
                yield f"the subclass {kind.__name__}"
        unused = self._unused(ran)
        inside = set(ran) - set(steps)
        inner = self._with_callers(inside & self.writes.keys(), inside)  # each changes the state, and is part of a step
        yield from (
            f"{call}, whose object it cannot identify" for call, meanings in self.unseen_calls if inner & {*meanings}
        )
        for definition in self.source.definitions.values():
            if definition.name.startswith("__") and definition.name != "__init__" and definition in self.changing:
                yield f"{definition}, which Python calls unasked"
            if definition in ran or definition in unused:
                continue
            if node := self.writes.get(definition):
                yield f"{definition.quote(definition.parents.get(node, node))}, which is not one of its steps"
            for node, meaning in self.named[definition]:
                if meaning in inner:
                    yield f"{definition.quote(node)}, which is not one of its steps"

    def _unused(self, ran: Collection[Definition]) -> set[Definition]:
        """The functions that another configuration would pick, such as the other allocators, and their helpers."""
        unused = {each for each in self.named if each.owner is None and each not in ran}
        while used := unused & {to for each in self.named.keys() - unused for _, to in self.named[each]}:
            unused -= used
        return unused

    def _named_in(self, definition: Definition) -> Iterator[tuple[ast.AST, Definition]]:
        """A function that is only picked, to be stored in a configured field, runs where that field is called."""
        picks = str(definition) in self.world.configurers
        for node in definition.nodes:
            for meaning in self.source.meanings(node, definition):
                if not picks or meaning.owner or getattr(definition.parents[node], "func", None) is node:
                    yield node, meaning

    def _calls_indirectly(self, definition: Definition) -> bool:
        return any(
            isinstance(node, ast.Call) and self.source.is_indirect(node, definition) for node in definition.nodes
        )

    def _with_callers(self, found: set[Definition], among: set[Definition]) -> set[Definition]:
        while more := {each for each in among - found if any(to in found for _, to in self.named[each])}:
            found |= more
        return found

    def _is_write(self, node: ast.AST, within: Definition) -> bool:
        if getattr(node, "id", None) in REFLECTION or getattr(node, "attr", None) in REFLECTION:
            match within.parents[node]:
                case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=name), *_]):
                    return name in self.owners or bool(self.source.named.get(str(name)))
            return True
        if isinstance(node, ast.Attribute) and node.attr == "__init__":
            return ast.unparse(node.value) != "super()"
        if not isinstance(node, ast.Attribute) or not self.is_modelled(node, within):
            return False
        if isinstance(node.ctx, ast.Load):
            if node.attr in self.world.configured and getattr(within.parents[node], "func", None) is node:
                return True
            return node.attr in self.world.containers and not self._only_looked_at(node, node.attr, within)
        if within.name == "__init__" and ast.unparse(node.value) == "self":
            first_value = getattr(within.parents[node], "value", node)
            return node.attr in self.world.state and ast.unparse(first_value) not in EMPTY
        return not (node.attr in self.world.configured and str(within) in self.world.configurers)

    def _only_looked_at(self, node: ast.AST, field: str, within: Definition) -> bool:
        match parent := within.parents[node]:
            case ast.Compare() | ast.UnaryOp() | ast.If() | ast.While() | ast.Assert() | ast.Starred():
                return True
            case ast.For() | ast.comprehension() | ast.Subscript(ctx=ast.Load()):
                return True
            case ast.IfExp() | ast.BoolOp():
                return getattr(parent, "test", None) is node or self._only_looked_at(parent, field, within)
            case ast.Call(func=ast.Name(id=name)):
                return name in LOOKING_FUNCTIONS and (name not in CHOOSING_FUNCTIONS or parent.args == [node])
            case ast.Attribute(attr=name):
                return name in LOOKING_METHODS or name in self.world.state[field]
        return False
