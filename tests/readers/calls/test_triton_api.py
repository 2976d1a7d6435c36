"""What a call passes, and whether a model survives what the server refuses while it loads."""

import pytest

from stallproof.spec.inputs.calls import Phase, ServerFunction, Unjudged

LOAD = 'pb_utils.load_model("a")'


def tried(body, handler, then):
    return f"try:\n    {body}\nexcept {handler}:\n    {then}"


@pytest.mark.parametrize(
    "initialize",
    [
        'call("a")',
        'for name in ["a", "b"]:\n    call(name)',
        'if config["name"] == "m":\n    call("a")',
        'if os.getenv("X"):\n    call("a")\nelse:\n    call("b")',
        tried('call("a")', "(KeyError, ValueError)", "pass"),
        tried('np.zeros(1); call("a")', "Exception as error", "raise RuntimeError(error)"),
        tried('call("a")', "pb_utils.TritonModelException", "print('failed'); raise"),
        'try:\n    call("a")\nfinally:\n    print("done")',
        'with threading.Lock():\n    call("a")',
        'async def prime():\n    await build("a").async_exec()\nasyncio.run(prime())',
        'ThreadPoolExecutor().submit(call, "a").result()',
    ],
)
def test_a_call_from_initialize_fails_the_load_at_any_time(read, initialize):
    code = read(initialize=initialize)
    assert (code.fails_at_any_time.function, code.fails_at_any_time.phase) == (ServerFunction.EXEC, Phase.INITIALIZE)


@pytest.mark.parametrize(
    "where", [{"top": 'call("a")'}, {"methods": 'def __init__(self):\n    call("a")'}], ids=["import", "__init__"]
)
def test_so_does_one_that_comes_before_it(read, where):
    assert read(**where).fails_at_any_time.model == "a"


@pytest.mark.parametrize(
    "initialize",
    [
        tried('call("a")', "Exception", "self.primed = False"),
        tried('call("a")', "pb_utils.TritonModelException", "pass"),
        tried('call("a")', "(ValueError, BaseException)", "return"),
        tried(LOAD, "", "pass"),
        'with contextlib.suppress(Exception):\n    call("a")',
        'if os.getenv("PRIME"):\n    call("a")',
        'threading.Thread(target=call, args=("a",)).start()',
        'thread = threading.Thread(target=call, args=("a",))\nthread.start()\nthread.join()',
        'with ThreadPoolExecutor() as pool:\n    pool.submit(call, "a")',
        '@tenacity.retry(retry_error_callback=print)\ndef prime():\n    call("a")\nprime()',
        tried('call("a")', "Exception", "pass") + "\nraise NotImplementedError",
    ],
)
def test_a_load_that_may_survive_is_counted_and_is_no_failure(read, initialize):
    code = read(initialize=initialize, top="import contextlib, tenacity")
    assert (code.fails_at_start_up, code.unjudged[:1]) == (None, (Unjudged.START_UP,))


@pytest.mark.parametrize("initialize", ['self.later = build("a")', 'if config["name"] != "m":\n    call("a")'])
def test_a_call_that_is_not_made_while_loading_is_neither(read, initialize):
    code = read('call("a")', initialize=initialize)
    assert code.fails_at_start_up is None
    assert Unjudged.START_UP not in code.unjudged


@pytest.mark.parametrize("initialize", [LOAD, f'if not pb_utils.is_model_ready("a"):\n    {LOAD}'])
def test_model_control_is_refused_only_while_the_server_starts(read, initialize):
    code = read(initialize=initialize)
    assert (code.fails_at_start_up.model, code.fails_at_any_time) == ("a", None)
    assert [(use.model, use.phase, use.waited_for) for use in code.loads] == [("a", Phase.INITIALIZE, True)]


RESPOND = "return [pb_utils.InferenceResponse({})]"
TENSOR = 'pb_utils.get_output_tensor_by_name(reply, "Y")'
CHECKED = "if reply.has_error():\n    {}\n" + RESPOND.format("reply.output_tensors()")


@pytest.mark.parametrize(
    ("execute", "fails"),
    [
        (CHECKED.format("raise pb_utils.TritonModelException(reply.error().message())"), True),
        (CHECKED.format(RESPOND.format("error=reply.error()")), True),
        (CHECKED.format(RESPOND.format("[], pb_utils.TritonError('no')")), True),
        (CHECKED.format("request.get_response_sender().send(reply, 1)"), True),
        (RESPOND.format(f"[{TENSOR}]"), True),
        (RESPOND.format("reply.output_tensors(), reply.error()"), True),
        (f"y = {TENSOR}.as_numpy()", True),
        ("assert not reply.has_error()", True),
        ("return [reply]", True),
        (tried(f"y = {TENSOR}.as_numpy()", "Exception", RESPOND.format("error=pb_utils.TritonError('no')")), True),
        (CHECKED.format(RESPOND.format("request.inputs()")), False),
        (RESPOND.format("reply.output_tensors()"), False),
        (f"y = {TENSOR}\n" + RESPOND.format("[y] if y is not None else []"), False),
        (tried(f"y = {TENSOR}.as_numpy()", "AttributeError", "y = 0"), False),
        ("if given:\n    assert not reply.has_error()", False),
    ],
)
def test_a_warm_up_fails_if_the_error_of_its_call_is_passed_on(read, execute, fails):
    code = read(f'reply = call("a")\n{execute}', has_warm_up=True)
    assert (bool(code.fails_at_start_up), code.fails_at_any_time) == (fails, None)


def test_a_warm_up_of_a_coroutine_that_streams(read):
    execute = 'for reply in await build("a").async_exec(decoupled=True):\n    assert not reply.has_error()'
    assert read(execute, is_async=True, has_warm_up=True, decoupled=False).fails_at_start_up.phase is Phase.EXECUTE
    assert read(execute, is_async=True, decoupled=False).fails_at_start_up is None


@pytest.mark.parametrize(
    ("execute", "lacks"),
    [
        ('call("a")', True),
        ('build("a").exec(decoupled=False)', True),
        ('build("a").async_exec()', True),
        ('build("a").exec(True)\nbuild("a").exec()', True),
        ('build("a").exec(True)', False),
        ('build("a").exec(decoupled=given)', False),
        ('build("a").exec(**{"decoupled": True})', False),
        ('r = build("a" if given else "b")\nif given:\n    r.exec(True)\nelse:\n    r.exec()', False),
        ('if given:\n    return build("a").exec(True)\nbuild("a").exec()', False),
    ],
)
def test_whether_a_call_surely_asks_for_no_stream(read, execute, lacks):
    assert any(call.sent_without_stream for call in read(execute).calls) is lacks


@pytest.mark.parametrize(
    ("arguments", "then", "lacks_id", "may_start"),
    [
        ("", "", True, False),
        ("correlation_id=0, flags=START", "", True, True),
        ("correlation_id=''", "", True, False),
        ("correlation_id=7", "", False, False),
        ("correlation_id=request.correlation_id(), flags=END", "", False, False),
        ("correlation_id=request.correlation_id(), flags=request.flags()", "", False, True),
        ("correlation_id=7, flags=START | END", "", False, True),
        ("correlation_id=7, flags=START if given else 0", "", False, True),
        ("correlation_id=7", "r.set_flags(START)", False, True),
        ("correlation_id=7", "r.set_flags(END)", False, False),
        ("**json.loads(given)", "", False, True),
    ],
)
def test_what_a_call_says_of_its_sequence(read, arguments, then, lacks_id, may_start):
    top = "START, END = pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START, 2"
    (call,) = read(f'r = pb_utils.InferenceRequest(model_name="a", {arguments})\n{then}\nr.exec()', top=top).calls
    assert (call.lacks_sequence_id, call.may_start_sequence) == (lacks_id, may_start)


@pytest.mark.parametrize(
    ("execute", "left_open"),
    [
        ("send(request.correlation_id(), request.flags())", True),
        ("send(given, 1 if given else 2)", True),
        ("if given:\n    send(given, 1)\nelse:\n    send(given, 2)", True),
        ("send(7, 1)", True),
        ("send(request.correlation_id(), 3)", False),
        ("send(request.correlation_id(), 1)\nsend(request.correlation_id(), 2)", False),
        ("for chunk in given:\n    send(os.getpid(), 2 if chunk.last else 1)", False),
        ("send(0, 0)", False),
    ],
)
def test_whether_an_execution_can_leave_a_sequence_open(read, execute, left_open):
    top = 'def send(i, flags):\n    pb_utils.InferenceRequest(model_name="a", correlation_id=i, flags=flags).exec()'
    assert any(call.leaves_sequence_open for call in read(execute, top=top).calls) is left_open
