"""Takes a model through its life as Triton does, on what the source shows and without running it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from stallproof.readers.calls import concurrency, containers, imports, library, objects, text
from stallproof.readers.calls.answers import AnswerLog
from stallproof.readers.calls.budget import ways_to_triton
from stallproof.readers.calls.escaping import call_unseen
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.triton_api import FAILED_RESPONSE
from stallproof.readers.calls.values import (
    ANY_REQUEST,
    EMPTY,
    FIRST_REQUEST,
    NONE,
    SECOND_REQUEST,
    UNKNOWN,
    Arguments,
    Atom,
    Bound,
    Class,
    Const,
    Dictionary,
    Function,
    Items,
    Listing,
    Object,
    Scope,
    UnknownValue,
    Value,
    const,
    join,
    present,
    truth,
)
from stallproof.spec.inputs.calls import Phase, ServerUse, SourceLine


@dataclass
class FollowedBatches:
    """What came of following `execute` on one kind of batch, again and again until nothing new was seen."""

    answers: AnswerLog = field(default_factory=AnswerLog)
    results: list[Value] = field(default_factory=list)  # of each run that can end without raising
    is_async: bool = False


class LoadFails(Exception):
    """In a rehearsal, a step of the load has raised on every path, after the server turned down this use."""

    def __init__(self, step: str, use: ServerUse) -> None:
        self.step = step
        self.use = use


class Lifecycle:
    def __init__(self, m: Machine) -> None:
        self.m = m
        self.auto_config = m.heap.new(Object(library_base=library.AUTO_CONFIG))
        self.auto_complete_ended = False
        self.execute_is_elsewhere = False
        self.never_built = False
        self.has_execute = False
        self.raising_steps: set[str] = set()  # the steps of the load that raise on every path
        self.execute_at = SourceLine(m.sources.shown(m.model.entry), 1)
        self.executions = FollowedBatches()
        self._model: Value = ()
        self._loaded_mark = 0

    def load(self) -> None:
        m = self.m
        module = self._step("import", partial(imports.load_module, m, m.model.entry))
        defined = join(present(atom.cells.get("TritonPythonModel", ())) for atom in module if isinstance(atom, Scope))
        classes = tuple(atom for atom in defined if isinstance(atom, Class))
        if m.model.auto_complete:
            self._step(
                "auto_complete_config", partial(self._call, classes, "auto_complete_config", (self.auto_config,))
            )
            self._settle_decoupled()
        self.auto_complete_ended = True
        self._model = model = self._step("__init__", partial(m.call, classes, Arguments()))
        self._step("initialize", partial(self._call, model, "initialize", self._initialize_argument()))
        from_library = defined != classes or any(cls.library_base for cls in classes)
        execute = self._defined(model, "execute")
        self.execute_is_elsewhere = from_library and not execute
        self.has_execute = bool(execute)
        self.never_built = bool(classes) and model == UNKNOWN
        for function in join(atom.target for atom in execute if isinstance(atom, Bound)):
            if isinstance(function, Function):
                self.execute_at = SourceLine(m.sources.shown(function.file), function.node.lineno)
        self._loaded_mark = m.heap.mark()

    def serve(self, is_enough: Callable[[FollowedBatches], bool]) -> None:
        """Follows executions of a batch of any size, until there is nothing new in them or `is_enough` says so."""
        self._follow_executions(self.executions, Items(((ANY_REQUEST,),), exact=False), is_enough)

    def serve_pairs(self, is_enough: Callable[[FollowedBatches], bool]) -> FollowedBatches:
        """Goes back to the model as it was loaded, and follows executions of just two requests."""
        m, pairs = self.m, FollowedBatches()
        m.heap.undo(self._loaded_mark)
        m.answers, m.batch_of_two = pairs.answers, True
        m.followed.clear()
        self._follow_executions(pairs, Items(((FIRST_REQUEST,), (SECOND_REQUEST,))), is_enough)
        return pairs

    def warm_up(self) -> None:
        m = self.m
        m.phase, m.task = Phase.EXECUTE, m.executing

        def execute() -> Value:
            batch = m.heap.listing(Items(((ANY_REQUEST,),)))
            returned = concurrency.await_result(m, self._call(self._model, "execute", batch))
            if containers.iterate(m, returned) == Items(((FAILED_RESPONSE,),)):
                m.throw()
            return NONE

        self._step("warm-up", execute)

    def _step(self, name: str, step: Callable[[], Value]) -> Value:
        result = self.m.contain(step)
        if result is None:
            self.raising_steps.add(name)
            if self.m.refused:
                raise LoadFails(name, self.m.refused[-1])
        self.m.refused.clear()
        return result or UNKNOWN

    def _settle_decoupled(self) -> None:
        policy = self.auto_config.cells.get("<set_model_transaction_policy>")
        if self.auto_config in self.m.exposed and not self.m.decoupled:
            self.m.decoupled = None
        elif policy and not self.m.decoupled:
            chosen = (
                containers.look_up(each, const("decoupled")) if isinstance(each, Dictionary) else UNKNOWN
                for each in policy
            )
            self.m.decoupled = truth(join(chosen))

    def _follow_executions(
        self, executions: FollowedBatches, batch: Items, is_enough: Callable[[FollowedBatches], bool]
    ) -> None:
        m = self.m
        executions.answers = m.answers
        execute = partial(self._execute, executions, batch)
        m.phase = Phase.EXECUTE
        m.repeat(execute, partial(is_enough, executions))
        if is_enough(executions):
            return
        m.phase = Phase.FINALIZE
        m.contain(partial(self._call, self._model, "finalize"))
        m.phase = Phase.EXECUTE
        followed = len(m.followed)
        self._call_exposed_methods()
        if len(m.followed) > followed:  # they may have set what `execute` branches on
            m.repeat(execute)

    def _call(self, owner: Value, name: str, *given: Value) -> Value:
        return self.m.call(self._defined(owner, name), Arguments(given))

    def _defined(self, owner: Value, name: str) -> Value:
        found = self.m.contain(lambda: self.m.attribute(owner, name)) or ()
        return tuple(atom for atom in found if isinstance(atom, Bound | Function))

    def _execute(self, executions: FollowedBatches, batch: Items) -> Value:
        m = self.m
        m.task, m.past_requests = m.executing, False
        for position in list(m.senders_on_path.cells):
            m.heap.store(m.senders_on_path, position, EMPTY)
        start = m.exit()
        with m.heap.watching() as midway:
            result = m.contain(partial(self._call, self._model, "execute", m.heap.listing(batch)))
        if coroutines := tuple(atom for atom in result or () if isinstance(atom, PythonTask)):
            executions.is_async = True
            awaited = concurrency.wait_for(m, coroutines)
            result = None if all(task.fails for task in coroutines) else awaited
        if result is not None:
            executions.results.append(tuple(map(_as_it_is_now, result)))
        # An execution can fail at any point, and the next one then starts from there.
        start.paths.append(midway)
        m.meet(start)
        m.task = m.loading
        for task, work in m.workers:
            m.work_on(task, work)
        return NONE

    def _call_exposed_methods(self) -> None:
        """A library that has one of the user's objects may call the methods that the source itself never does."""
        m = self.m
        for instance in [each for each in m.exposed if ways_to_triton(m, (each,))]:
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

        written = const if m.model.rendered else text.parameter
        entries = {Const(k): record(string_value=written(v)) for k, v in m.model.parameters.items()}
        parameters = m.heap.dictionary(dict(entries.items()))
        policy = record(decoupled=UNKNOWN if m.decoupled is None else const(m.decoupled))
        name = const(m.model.name)
        config = record(
            (UnknownValue("the config"),), name=name, parameters=parameters, model_transaction_policy=policy
        )
        return record(
            (UnknownValue("the instance's place on the server"),),
            model_config=config,
            model_name=name,
            model_version=const(m.model.entry.parent.name),
            model_repository=const(str(m.model.folder)),
        )


def _as_it_is_now(atom: Atom) -> Atom:
    """A copy of a list, which later writes to the heap leave alone."""
    return Listing(cells=dict(atom.cells)) if isinstance(atom, Listing) else atom
