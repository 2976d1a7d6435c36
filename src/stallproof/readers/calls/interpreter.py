"""Follows a model through its life as Triton drives it, on what the source shows and without running it."""

import ast
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain

from stallproof.readers.calls import concurrency, containers, expressions, imports, library, objects, statements, text
from stallproof.readers.calls.escaping import call_unseen
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.sources import SENDING_WORDS, mentions, python_files, request_lines
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.values import (
    AN_INCOMING_REQUEST,
    NONE,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Const,
    Function,
    Items,
    Object,
    Scope,
    UnknownValue,
    Value,
    const,
    join,
    present,
)


class Interpreter(Machine):
    def evaluate(self, node: ast.expr) -> Value:
        return expressions.evaluate(self, node) or UNKNOWN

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


class Lifecycle:
    def __init__(self, m: Interpreter, model_name: str, parameters: Mapping[str, str]) -> None:
        self.m = m
        self.model_name = model_name
        self.parameters = parameters
        self.auto_config = m.heap.new(Object(library_base=library.AUTO_CONFIG))
        self.auto_complete_ended = False
        self.execute_is_elsewhere = False
        self.never_built = False
        self.async_results: list[Value] = []  # what `execute` returns, if it is a coroutine

    def follow(self) -> None:
        m = self.m
        module = imports.load_module(m, m.entry)
        defined = join(present(atom.cells.get("TritonPythonModel", ())) for atom in module if isinstance(atom, Scope))
        classes = tuple(atom for atom in defined if isinstance(atom, Class))
        self._call(classes, "auto_complete_config", (self.auto_config,))
        self.auto_complete_ended = True
        model = m.contain(lambda: m.call(classes, Arguments()))
        self._call(model, "initialize", self._initialize_argument())
        from_library = defined != classes or any(cls.library_base for cls in classes)
        self.execute_is_elsewhere = from_library and not self._defined(model, "execute")
        if not self._may_call():
            return

        self.never_built = bool(classes) and model == UNKNOWN
        m.serving = True
        m.repeat(partial(self._serve, model))
        self._call(model, "finalize")
        followed = len(m.followed)
        self._call_exposed_methods()
        if len(m.followed) > followed:  # they may have set what `execute` branches on
            m.repeat(partial(self._serve, model))

    def _may_call(self) -> bool:
        m = self.m
        files = chain(m.parsed, python_files(m.model_dir, m.entry.parent))
        return any(mentions(file, *SENDING_WORDS) or request_lines(m.sources, file) for file in files)

    def _call(self, owner: Value, name: str, *given: Value) -> Value:
        m = self.m
        return m.contain(lambda: m.call(self._defined(owner, name), Arguments(given)))

    def _defined(self, owner: Value, name: str) -> Value:
        found = self.m.contain(lambda: self.m.attribute(owner, name))
        return tuple(atom for atom in found if isinstance(atom, Bound | Function))

    def _serve(self, model: Value) -> Value:
        m = self.m
        m.task, m.past_requests = m.executing, False
        start = m.exit()
        with m.heap.watching() as midway:
            result = self._call(model, "execute", m.heap.listing(Items(((AN_INCOMING_REQUEST,),), exact=False)))
        # An execution can fail at any point, and the next one then starts from there.
        start.paths.append(midway)
        m.meet(start)
        if coroutines := tuple(atom for atom in result if isinstance(atom, PythonTask)):
            self.async_results.append(concurrency.wait_for(m, coroutines))
        m.task = m.loading
        for task, work in m.workers:
            m.work_on(task, work)
        return NONE

    def _call_exposed_methods(self) -> None:
        """A library that has one of the user's objects may call the methods that the source itself never does."""
        m = self.m
        for instance in list(m.exposed):
            for name, value in [cell for cls in objects.lineage(instance) for cell in cls.cells.items()]:
                is_idle = any(isinstance(atom, Function) and atom.node not in m.followed for atom in value)
                if is_idle and isinstance(name, str) and name != "auto_complete_config":
                    m.contain(partial(self._call_exposed, instance, name))

    def _call_exposed(self, instance: Object, name: str) -> Value:
        call_unseen(self.m, self.m.attribute((instance,), name))
        return NONE

    def _initialize_argument(self) -> Value:
        m = self.m

        def record(others: Value = (), **known: Value) -> Value:
            return containers.keywords(m, Arguments((), known, others))

        entries = {Const(k): record(string_value=text.parameter(v)) for k, v in self.parameters.items()}
        parameters = m.heap.dictionary(dict(entries.items()))
        policy = record(decoupled=UNKNOWN if m.decoupled is None else const(m.decoupled))
        name = const(self.model_name)
        config = record(
            (UnknownValue("the config"),), name=name, parameters=parameters, model_transaction_policy=policy
        )
        return record(
            (UnknownValue("the instance's place on the server"),),
            model_config=config,
            model_name=name,
            model_version=const(m.entry.parent.name),
            model_repository=const(str(m.model_dir)),
        )
