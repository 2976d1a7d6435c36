"""The classes and functions of a checkout, and the look-up of names among them."""

from collections import Counter
from collections.abc import Iterator

from tree_sitter import Node

from stallproof.checks.audit.source_locks.model import FUNCTION, UNKNOWN, CppClass, CppFunction, Type, WrittenType
from stallproof.checks.audit.source_locks.scope import is_scheduler_file
from stallproof.checks.audit.source_locks.syntax import declarator_of, items, part, path_of, template_arguments, text

CLASSES = ("class_specifier", "struct_specifier", "union_specifier")
ALIASES = ("alias_declaration", "type_definition")
_GROUPS = ("namespace_definition", "declaration_list", "linkage_specification", "template_declaration", "ERROR")


class NameIndex:
    def __init__(self, trees: dict[str, Node]) -> None:
        self.top = CppClass("")
        self.functions: list[CppFunction] = []  # those with a body
        self.functions_named: dict[str, list[CppFunction]] = {}
        self.records: list[CppClass] = []
        self.method_names: set[str] = set()
        self._namespaces = {"triton", "core"}
        self._types: dict[WrittenType, Type] = {}
        for file, root in trees.items():
            self._add_all(root, self.top, file)
        for record in self.records:
            for name in record.base_names:
                base = self.resolve(name, record.parent or self.top).record
                if base and record not in ancestry(base):
                    record.bases.append(base)
                    base.derived.append(record)
        self._uses_of_name = Counter(record.name for record in self.records)

    def _add_all(self, group: Node | None, scope: CppClass, file: str) -> None:
        for node in items(group):
            if node.type in _GROUPS:
                if node.type == "namespace_definition" and (name := part(node, "name")):
                    self._namespaces.update(text(name).split("::"))
                self._add_all(node, scope, file)
            elif node.type == "namespace_alias_definition":
                self._namespaces.update(path_of(part(node, "name")))
            elif node.type in CLASSES:
                self._add_class(node, scope, file)
            elif node.type in ALIASES:
                self._add_alias(node, scope)
            elif node.type in ("function_definition", "declaration", "field_declaration"):
                self._add_declaration(node, scope, file)

    def _add_alias(self, node: Node, scope: CppClass) -> None:
        declarator = part(node, "declarator")
        if name := part(node, "name") or declarator_of(declarator).name:
            scope.aliases[text(name)] = WrittenType(part(node, "type"), declarator, scope)

    def _add_class(self, node: Node, scope: CppClass, file: str) -> None:
        if part(node, "body") is None:
            return
        record = self._record(path_of(part(node, "name")), scope)
        record.is_outside_scheduler = not is_scheduler_file(file)
        for child in items(node):
            if child.type == "base_class_clause":
                record.base_names += [base for base in items(child) if base.type != "access_specifier"]
        self._add_all(part(node, "body"), record, file)

    def _record(self, path: tuple[str, ...], scope: CppClass) -> CppClass:
        for name in path:
            if name in self._namespaces:
                continue
            if name not in scope.nested:
                scope.nested[name] = CppClass(name, scope)
                self.records.append(scope.nested[name])
            scope = scope.nested[name]
        return scope

    def _add_declaration(self, node: Node, scope: CppClass, file: str) -> None:
        written = part(node, "type")
        if written and written.type in CLASSES:
            self._add_class(written, scope, file)
        words = {text(child) for child in node.children if child.type in ("storage_class_specifier", "virtual")}
        for child in node.children_by_field_name("declarator"):
            declarator = declarator_of(child)
            if not (path := path_of(declarator.name)):
                continue
            owner, name = self._record(path[:-1], scope), path[-1]
            if declarator.parameters is None or declarator.is_function_pointer:
                is_static = "static" in words or scope is self.top
                owner.fields.setdefault(name, WrittenType(written, child, owner, is_static))
                if value := declarator.value or part(node, "default_value"):
                    owner.initialisers[name] = (file, value)
                continue
            trailing = [items(each)[0] for each in items(child) if each.type == "trailing_return_type"]
            returns = WrittenType(trailing[0], None, owner) if trailing else WrittenType(written, child, owner)
            tried = next((each for each in items(node) if each.type == "try_statement"), None)
            parameters = [each for each in items(declarator.parameters) if text(each) != "void"]
            label = f"{owner.name}::{name}" if owner.name else name
            function = CppFunction(label, file, node, owner, parameters, returns, part(node, "body") or tried)
            owner.methods.setdefault(name, []).append(function)
            if owner is not self.top:
                self.method_names.add(name)
            if "virtual" in words:
                owner.virtual.add(name)
            if function.body:
                self.functions.append(function)
                self.functions_named.setdefault(name, []).append(function)
                self._add_local_types(function.body, owner, file)

    def _add_local_types(self, block: Node, scope: CppClass, file: str) -> None:
        """They count as types of the function's class."""
        for node in items(block):
            if node.type in ALIASES:
                self._add_alias(node, scope)
            elif (defined := part(node, "type") or node).type in CLASSES:
                self._add_class(defined, scope, file)
            elif node.type.endswith(("_statement", "_clause", "_loop")) and node.type != "expression_statement":
                self._add_local_types(node, scope, file)

    def member_name(self, record: CppClass, member: str) -> str:
        """`InnermostClass::member`, with an outer class only where two classes share a name."""
        name = f"{record.name}::{member}" if record.name else member
        if self._uses_of_name[record.name] > 1 and record.parent:
            return self.member_name(record.parent, name)
        return name

    def type_of(self, declared: WrittenType) -> Type:
        """The type of a variable, or what a function returns."""
        if declared not in self._types:
            self._types[declared] = UNKNOWN  # ends an alias that names itself
            declarator = declarator_of(declared.declarator)
            found = self.resolve(declared.type, declared.scope)
            if found != UNKNOWN:
                for _ in range(declarator.indirections):
                    found = found.pointer()
            self._types[declared] = FUNCTION if declarator.is_function_pointer else found
        return self._types[declared]

    def resolve(self, node: Node | None, scope: CppClass) -> Type:
        if node is None or node.type in ("placeholder_type_specifier", "decltype"):
            return UNKNOWN
        if node.type == "type_descriptor":
            return self.type_of(WrittenType(part(node, "type"), part(node, "declarator"), scope))
        if node.type in CLASSES:
            return self.resolve(part(node, "name"), scope)
        path = path_of(node)
        if not path:
            return UNKNOWN
        if path[-1].endswith("iterator"):
            container = self._container_of(node, scope)
            return UNKNOWN if container == UNKNOWN else container.element.pointer()
        if known := self.named_type(path, scope):
            return known
        if node.type == "type_identifier" and path[0].isalnum() and path[0][0].isupper():
            return UNKNOWN  # a template's parameter, or a class whose definition was not read
        return Type(path[-1], tuple(self.resolve(each, scope) for each in template_arguments(node)))

    def _container_of(self, iterator: Node, scope: CppClass) -> Type:
        while (inner := part(iterator, "name")) and inner.type == "qualified_identifier":
            iterator = inner
        return self.resolve(part(iterator, "scope"), scope)

    def named_type(self, path: tuple[str, ...], scope: CppClass) -> Type | None:
        for record in self.scopes_for(path, scope):
            if path[-1] in record.nested:
                return record.nested[path[-1]].type
            if path[-1] in record.aliases:
                return self.type_of(record.aliases[path[-1]])
        return None

    def scopes_for(self, path: tuple[str, ...], scope: CppClass) -> Iterator[CppClass]:
        """Where the last name of `path` may be declared, nearest first."""
        if len(path) == 1:
            enclosing: CppClass | None = scope
            while enclosing:
                yield from ancestry(enclosing)
                enclosing = enclosing.parent
        elif path[-2] in self._namespaces:
            yield self.top
        elif (qualifier := self.named_type(path[:-1], scope)) and qualifier.record:
            yield from ancestry(qualifier.record)


def ancestry(record: CppClass) -> Iterator[CppClass]:
    yield record
    for base in record.bases:
        yield from ancestry(base)


def descendants(record: CppClass) -> Iterator[CppClass]:
    for derived in record.derived:
        yield derived
        yield from descendants(derived)
