"""Threads, pools and asyncio: where work is started, and where it is waited for."""

from collections.abc import Callable
from functools import partial

from stallproof.readers.calls.containers import any_item, iterate, pair
from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.values import (
    NONE,
    UNKNOWN,
    Arguments,
    Atom,
    Bound,
    Const,
    Dictionary,
    Items,
    LibraryName,
    Object,
    UnknownValue,
    Value,
    derived,
    entries_of,
    join,
    present,
    truth,
)

THREADS = ("threading.Thread", "threading.Timer")
POOLS = ("ThreadPoolExecutor", "ThreadPool", "dummy.Pool", "asyncio.TaskGroup")
_TARGET, _STARTED = "<target>", "<started>"


def await_result(m: Machine, value: Value) -> Value:
    """Unlike a mere wait, it raises what the task raised."""
    return m.result_of(value[0]) if len(value) == 1 and isinstance(value[0], PythonTask) else wait_for(m, value)


def wait_for(m: Machine, value: Value, surely: bool = True) -> Value:
    results = []
    for atom in value:
        if isinstance(atom, PythonTask):
            results.append(m.wait(atom, surely))
        else:
            m.task.waits_blindly |= isinstance(atom, UnknownValue)
            results.append((atom,))
    return join(results) or UNKNOWN


def _is_unlimited(timeout: Value) -> bool:
    return timeout in ((), NONE)


def _in_thread(m: Machine, target: Value, arguments: Arguments) -> Value:
    return (m.spawn(lambda: m.call(target, arguments), own_thread=True),)


def _bound(m: Machine, target: Value, positional: Value, named: Value) -> Value:
    """A thread's target with its `args` and `kwargs`."""
    items = iterate(m, positional) if positional not in ((), NONE) else Items(())
    keywords = {
        str(key.value): value for d in named if isinstance(d, Dictionary) for key, value in entries_of(d)[0].items()
    }
    unread = derived(named) if any(not isinstance(atom, Dictionary | Const) for atom in named) else ()
    if items.exact:
        return (Bound(target, Arguments(items.values, keywords, unread)),)
    return (Bound(target, Arguments((), keywords, any_item(items))),)


def _gather(m: Machine, arguments: Arguments) -> Value:
    def wait_for_all() -> Value:
        waited = (*arguments.positional, *([arguments.rest] if arguments.rest else []))
        wait = wait_for if "return_exceptions" in arguments.named else await_result
        return m.heap.listing(Items(tuple(wait(m, value) for value in waited), not arguments.rest))

    return (m.spawn(wait_for_all),)


def _is_all_completed(atom: Atom) -> bool:
    return atom == Const("ALL_COMPLETED") or (isinstance(atom, LibraryName) and atom.name.endswith(".ALL_COMPLETED"))


def _wait(m: Machine, arguments: Arguments) -> Value:
    tasks = any_item(iterate(m, arguments.get(0, "fs")))
    condition = arguments.get(2, "return_when")
    to_the_end = all(_is_all_completed(atom) for atom in condition if not isinstance(atom, Object))
    wait_for(m, tasks, to_the_end and _is_unlimited(arguments.get(1, "timeout")))
    some = m.heap.listing(Items((tasks,), exact=False))
    return pair(m, some, some)


def _as_completed(m: Machine, arguments: Arguments) -> Value:
    tasks = any_item(iterate(m, arguments.get(0, "fs")))
    wait_for(m, tasks, _is_unlimited(arguments.get(1, "timeout")))
    return m.heap.listing(Items((tasks,), exact=False))


def _wait_with_timeout(m: Machine, arguments: Arguments) -> Value:
    return (m.spawn(lambda: wait_for(m, arguments.get(0, "fut"), _is_unlimited(arguments.get(1, "timeout")))),)


def _sleep(m: Machine, _: Arguments) -> Value:
    m.task.waits_blindly |= m.polling
    return NONE


def _schedule(m: Machine, arguments: Arguments) -> Value:
    return arguments.get(0, "coro", UNKNOWN)


def _run(m: Machine, arguments: Arguments) -> Value:
    return await_result(m, arguments.get(0, "main"))


FUNCTIONS: dict[str, Callable[[Machine, Arguments], Value]] = {
    "asyncio.gather": _gather,
    "asyncio.wait": lambda m, a: (m.spawn(partial(_wait, m, a)),),
    "asyncio.wait_for": _wait_with_timeout,
    "asyncio.as_completed": _as_completed,
    "asyncio.run": _run,
    "asyncio.sleep": _sleep,
    "asyncio.to_thread": lambda m, a: _in_thread(m, a.get(0), a.after(1)),
    "asyncio.create_task": _schedule,
    "asyncio.ensure_future": _schedule,
    "asyncio.shield": _schedule,
    "asyncio.wrap_future": _schedule,
    "asyncio.run_coroutine_threadsafe": _schedule,
    "concurrent.futures.wait": _wait,
    "concurrent.futures.as_completed": _as_completed,
    "_thread.start_new_thread": lambda m, a: _in_thread(m, _bound(m, a.get(0), a.get(1), a.get(2)), Arguments()),
    "time.sleep": _sleep,
}

# An event loop comes from a library, so its methods are known by their names alone.
LOOP_METHODS: dict[str, Callable[[Machine, Arguments], Value]] = {
    "run_until_complete": _run,
    "create_task": _schedule,
    "run_in_executor": lambda m, a: _in_thread(m, a.get(1), a.after(2)),
}


def task_method(m: Machine, task: PythonTask, name: str, arguments: Arguments) -> Value:
    if name in ("result", "exception", "get", "wait"):
        wait = m.result_of if name in ("result", "get") else m.wait
        return wait(task, _is_unlimited(arguments.get(0, "timeout")))
    if name in ("__next__", "__anext__", "send", "__enter__", "__aenter__"):
        return any_item(iterate(m, (task,)))
    if name == "add_done_callback":
        _in_thread(m, arguments.get(0, "fn"), Arguments(((task,),)))
    elif name in ("done", "ready"):
        m.wait(task, surely=False)
    return UNKNOWN


def thread_method(m: Machine, thread: Object, name: str, arguments: Arguments) -> Value:
    if name == "__init__":
        target = arguments.get(1, "target") or arguments.get(None, "function")
        skipped = thread.library_base == "threading.Thread"  # its `name` comes before `args`
        work = _bound(m, target, arguments.get(2 + skipped, "args"), arguments.get(3 + skipped, "kwargs"))
        m.heap.store(thread, _TARGET, work)
    elif name == "run":
        m.call(present(thread.cells.get(_TARGET, ())), Arguments())
    elif name == "start":
        m.heap.store(thread, _STARTED, _in_thread(m, m.attribute((thread,), "run"), Arguments()))
    elif name in ("join", "is_alive"):
        surely = name == "join" and _is_unlimited(arguments.get(0, "timeout"))
        wait_for(m, present(thread.cells.get(_STARTED, ())), surely)
    return UNKNOWN


def pool_method(m: Machine, pool: Object, name: str, arguments: Arguments) -> Value:
    def started(task: Value) -> Value:
        m.heap.store(pool, _STARTED, join([pool.cells.get(_STARTED, ()), task]))
        return task

    if name in ("__enter__", "__aenter__"):
        return (pool,)
    if name == "submit":
        return started(_in_thread(m, arguments.get(0), arguments.after(1)))
    if name == "create_task":
        return started(_schedule(m, arguments))
    if name in ("apply", "apply_async"):
        work = _bound(m, arguments.get(0, "func"), arguments.get(1, "args"), arguments.get(2, "kwds"))
        task = started(_in_thread(m, work, Arguments()))
        return wait_for(m, task) if name == "apply" else task
    if "map" in name:
        mapping = m.spawn(lambda: map_over(m, arguments, spread="starmap" in name), own_thread=True)
        mapping.overlaps = True
        blocks = name in ("map", "starmap") and not pool.library_base.endswith("Executor")
        return m.wait(mapping) if blocks else started((mapping,))
    if name in ("__exit__", "__aexit__", "join") or (
        name == "shutdown" and truth(arguments.get(0, "wait")) is not False
    ):
        wait_for(m, present(pool.cells.get(_STARTED, ())))
    return UNKNOWN


def zipped(m: Machine, iterables: tuple[Value, ...]) -> tuple[list[tuple[Value, ...]], bool]:
    """The rows of `zip`, and whether they are exactly these."""
    columns = [iterate(m, value) for value in iterables]
    lengths = [len(column.values) for column in columns if column.exact]
    if not lengths:
        return [tuple(map(any_item, columns))], False
    rows = [tuple(c.values[i] if c.exact else any_item(c) for c in columns) for i in range(min(lengths))]
    # Were the other columns shorter than a batch of two, still fewer of its requests would be answered.
    return rows, len(lengths) == len(columns) or m.batch_of_two


def map_over(m: Machine, arguments: Arguments, spread: bool = False) -> Value:
    target = arguments.get(0)
    rows, exact = zipped(m, arguments.positional[1:])
    results = []
    for row in rows:
        results.append(
            m.call(_bound(m, target, row[0], ()), Arguments()) if spread and row else m.call(target, Arguments(row))
        )
        m.clock += 1
    return m.heap.listing(Items(tuple(results), exact))


def is_blind_wait(receiver: Atom, name: str, arguments: Arguments) -> bool:
    """Whether a library's method of this name is likely to block until another thread acts."""
    bare = not arguments.positional and not isinstance(receiver, Const)
    return name in ("wait", "wait_for", "result", "acquire") or (bare and name in ("join", "get", "recv"))
