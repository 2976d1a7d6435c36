"""Whether a call holds its instance, and whether several can be in flight."""

import pytest

THREAD = 'thread = threading.Thread(target=call, args=("a",))\nthread.start()\n'
WORKER = """
    def work(self):
        while self.running:
            name, done = self.jobs.get()
            call(name)
            done.set()
"""
START_WORKER = "self.running, self.jobs = True, queue.Queue()\nthreading.Thread(target=self.work).start()"


def only_call(code):
    (call,) = code.calls
    assert call.callee == "a"
    return call


@pytest.mark.parametrize(
    ("source", "holds", "concurrent"),
    [
        ('for r in requests:\n    call("a")', True, False),
        ('for reply in build("a").exec(decoupled=True):\n    pass', True, False),
        ('batch = np.concatenate(given)\nbuild("a", [pb_utils.Tensor("IN", batch.astype(float))]).exec()', True, True),
        ('np.concatenate([call("a") for r in requests])', True, False),
        ('rows = [r.inputs() for r in requests]\ncall("a")', True, True),
        ('rows = [r.inputs() for r in requests]\nfor r, row in zip(requests, rows):\n    call("a")', True, False),
        (THREAD, False, True),
        (THREAD + "thread.join()", True, False),
        (THREAD + "thread.join(timeout=1)", None, False),
        (THREAD + "threading.Event().wait()", None, True),
        (THREAD + "while not given:\n    time.sleep(0.1)", None, True),
        (THREAD + 'time.sleep(1)\n", ".join(given)\nos.path.join(given, given)', False, True),
        (THREAD + "try:\n    return given\nfinally:\n    thread.join()", True, False),
        ('threading.Timer(1, call, ["a"]).start()', False, True),
        ('ts = [threading.Thread(target=lambda: call("a")) for r in requests]\n'
         "for t in ts:\n    t.start()\nfor t in ts:\n    t.join()", True, True),
        ('with ThreadPoolExecutor() as pool:\n    for r in requests:\n        pool.submit(call, "a")', True, True),
        ('with ThreadPoolExecutor() as pool:\n    return pool.map(lambda r: call("a"), requests)', True, True),
        ('self.pool.submit(call, "a")', False, True),
        ('self.pool.submit(call, "a").result()', True, False),
        ('self.pool.submit(call, "a").add_done_callback(lambda f: f.result())', False, True),
        ('self.pool.submit(call, "a")\nself.pool.shutdown(wait=False)', False, True),
        ('list(self.pool.map(call, ["a"]))', True, True),
        ('fs = {self.pool.submit(call, "a"): r for r in requests}\n'
         "for f in concurrent.futures.as_completed(fs):\n    f.result()", True, True),
        ('concurrent.futures.wait([self.pool.submit(call, "a") for r in requests])', True, True),
        ('import lib\nlib.later(lambda: call("a"))', None, True),
        ('import lib\nlib.send(build("a"))', None, True),
        ('async def go():\n    await build("a").async_exec()\nasyncio.run(go())', True, False),
        ('async def go():\n    call("a")\nasyncio.run_coroutine_threadsafe(go(), self.loop)', False, True),
        ('async def go():\n    call("a")\nasyncio.run_coroutine_threadsafe(go(), self.loop).result()', True, False),
        ('def stream():\n    yield call("a")\nfor reply in stream():\n    pass', True, False),
        ('def stream():\n    yield call("a")\nthreading.Thread(target=list, args=(stream(),)).start()', False, True),
        ('class W(threading.Thread):\n    def run(self):\n        call("a")\nW().start()', False, True),
        ('class W(threading.Thread):\n    def run(self):\n        call("a")\nw = W()\nw.start()\nw.join()',
         True, False),
    ],
)  # fmt: skip
def test_plain_execute(read, source, holds, concurrent):
    call = only_call(read(source, "self.pool, self.loop = ThreadPoolExecutor(), asyncio.new_event_loop()"))
    assert (call.holds, call.concurrent) == (holds, concurrent)
    assert bool(call.why_unknown) == (holds is None)


@pytest.mark.parametrize(
    ("source", "holds", "concurrent"),
    [
        ('for r in requests:\n    await build("a").async_exec()', True, False),
        ('await asyncio.gather(*[build("a").async_exec() for r in requests])', True, True),
        ('await asyncio.gather(build("a").async_exec(), build("a").async_exec())', True, True),
        ('await asyncio.create_task(build("a").async_exec())', True, False),
        ('asyncio.create_task(build("a").async_exec())', False, True),
        ('await asyncio.wait_for(build("a").async_exec(), timeout=1)', None, False),
        ('await asyncio.to_thread(call, "a")', True, False),
        ('await asyncio.get_running_loop().run_in_executor(None, call, "a")', True, False),
        ('async with asyncio.TaskGroup() as group:\n    for r in requests:\n'
         '        group.create_task(build("a").async_exec())', True, True),
    ],
)  # fmt: skip
def test_async_execute(read, source, holds, concurrent):
    call = only_call(read(source + "\nreturn []", is_async=True))
    assert (call.holds, call.concurrent) == (holds, concurrent)


@pytest.mark.parametrize("decoupled", [True, None])
def test_triton_does_not_wait_for_a_decoupled_coroutine(read, decoupled):
    assert only_call(read('await build("a").async_exec()', is_async=True, decoupled=decoupled)).holds is False


def test_a_blocking_call_on_a_decoupled_models_event_loop_is_unclear(read):
    assert only_call(read('call("a")', is_async=True, decoupled=True)).holds is None


@pytest.mark.parametrize("decoupled", [True, False])
def test_the_transaction_policy_picks_the_branch(read, decoupled):
    initialize = "self.decoupled = pb_utils.using_decoupled_model_transaction_policy(config)"
    code = read(THREAD + "if not self.decoupled:\n    thread.join()", initialize, decoupled=decoupled)
    assert only_call(code).holds is not decoupled


def test_calls_while_loading_and_unloading_do_not_hold(read):
    code = read('call("both")', 'call("first")\ncall("both")', methods='def finalize(self):\n    call("last")')
    assert {call.callee: call.holds for call in code.calls} == {"first": False, "both": True, "last": False}


def test_a_thread_joined_only_in_finalize_does_not_hold(read):
    methods = "def finalize(self):\n    for thread in self.threads:\n        thread.join()"
    assert only_call(read(THREAD + "self.threads.append(thread)", "self.threads = []", methods=methods)).holds is False


@pytest.mark.parametrize(("wait", "holds"), [("", False), ("done.wait()", None)])
def test_a_worker_started_in_initialize(read, wait, holds):
    code = read(f'done = threading.Event()\nself.jobs.put(("a", done))\n{wait}', START_WORKER, methods=WORKER)
    assert only_call(code).holds is holds


def test_a_flag_set_by_a_thread_rules_out_no_branch(read):
    execute = """
        state = {"done": False}
        threading.Thread(target=lambda: state.update(done=True)).start()
        if not state["done"]:
            call("a")
    """
    assert only_call(read(execute)).holds is True
