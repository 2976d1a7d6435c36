"""Each way of leaving a request unanswered, and the sound code that looks most like it.

A line that ends in `# here` is the one at which the fault must be shown.
"""

from textwrap import dedent, indent

import pytest

from stallproof.spec.inputs.calls import AnswerSlip, Unjudged

HEADER = """\
import asyncio, contextlib, dataclasses, functools, queue, threading
from concurrent.futures import ThreadPoolExecutor
import engine, numpy as np, torch
import triton_python_backend_utils as pb_utils
FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
def ok(request=None):
    return pb_utils.InferenceResponse(request.inputs() if request else [])
def failed():
    return pb_utils.InferenceResponse(error=pb_utils.TritonError("no"))
"""


@pytest.fixture
def judge(read_files):
    def judge(source, **config):
        """`source` is the body of `execute`, or of the class if it defines that."""
        source = dedent(source).strip("\n")
        if "def execute" not in source:
            source = f"def execute(self, requests):\n{indent(source, '    ')}"
        text = f"{HEADER}class TritonPythonModel:\n{indent(source, '    ')}\n"
        code = read_files({"model.py": text}, **{"has_batcher": True} | config)
        assert not code.problems
        marked = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("# here")]
        if code.answer_fault and marked:
            assert code.answer_fault.place.line == marked[0]
        return code

    return judge


def slip_of(code):
    return code.answer_fault and code.answer_fault.slip


RETURNING = {
    AnswerSlip.LEAVES_LOOP: [
        "out = []\nfor r in requests:\n    out.append(ok(r))\n    return out  # here",
        "for r in requests:\n    return [ok(r)]  # here",
        "out = []\nfor r in requests:\n    out.append(ok(r))\n    break  # here\nreturn out",
        "out = []\nfor i in range(len(requests)):\n    out.append(ok(requests[i]))\n    return out  # here",
        "out = [None] * len(requests)\nfor i, r in enumerate(requests):\n    out[i] = ok(r)\n    return out  # here",
        "n = max(r.flags() for r in requests)\nout = []\nfor r in requests:\n    out += [ok(r)]\n    return out",
        """
        out = []
        for r in requests:
            try:
                out.append(ok(engine.run(r.inputs())))
            except Exception:
                out.append(failed())
            assert len(out) == len(requests)
            return out  # here
        """,
        """
        out = []
        for r, row in zip(requests, engine.run()):
            out.append(ok(r))
            return out  # here
        """,
        """
        @torch.no_grad()
        def execute(self, requests):
            return self.run(requests)
        def run(self, batch):
            with torch.autocast("cuda"):
                for r in batch:
                    return [ok(r)]  # here
        """,
        "async def execute(self, requests):\n    for r in requests:\n        return [ok(r)]  # here",
        "for r in requests:\n    r.get_response_sender().send(ok(r), FINAL)\n    return  # here",
    ],
    AnswerSlip.ANSWERS_ONE: [
        "request = requests[0]  # here\nreturn [ok(request)]",
        "request = requests[0]  # here\nreturn [ok() for row in engine.run(request)]",
        "return [ok(requests[-1])]  # here",
        "first, *_ = requests\nreturn [ok(first)]",
        "return [ok(next(iter(requests)))]",
        "return [ok(r) for r in requests[:1]]",
        "for r in requests:\n    response = ok(r)\nreturn [response]  # here",
        "for r in requests:\n    out = []\n    out.append(ok(r))\nreturn out  # here",
        "if len(requests) != 1:\n    raise ValueError\nreturn [ok(requests[0])]",
        "r = requests[0]\ntry:\n    return [ok(engine.run(r))]\nexcept Exception:\n    return [failed()]",
    ],
    AnswerSlip.MAY_LEAVE_LOOP: [
        "for r in requests:\n    if r.flags():\n        return [failed()]  # here\nreturn [ok(r) for r in requests]",
        """
        out = []
        for r in requests:
            if r.is_cancelled():
                out.append(failed())
                return out  # here
            out.append(ok(r))
        return out
        """,
    ],
    AnswerSlip.RETURNS_NOTHING: ["def execute(self, requests):  # here\n    out = [ok(r) for r in requests]"],
    AnswerSlip.NO_FINAL_FLAG: ["for r in requests:\n    r.get_response_sender().send(ok(r))  # here"],
    None: [
        "return [ok(r) for r in requests]",
        "return list(map(ok, requests))",
        "return [ok(requests[0])] * len(requests)",
        "shared = ok(requests[0])\nreturn [shared for _ in requests]",
        "size = requests[0].flags()\nreturn [ok(r) for r in requests]",
        "if len(requests) == 1:\n    return [ok(requests[0])]\nreturn [ok(r) for r in requests]",
        "return [ok() for row in engine.run(np.stack([r.inputs() for r in requests]))]",
        "return [ok() for row in engine.run(requests[0].inputs(), count=len(requests))]",
        "return engine.answer(requests)",
        "return [ok(requests[0]), *map(ok, requests[1:])]",
        "out = []\nwhile requests:\n    out.append(ok(requests.pop(0)))\nreturn out",
        "out, i = [], 0\nwhile i < len(requests):\n    out.append(ok(requests[i]))\n    i += 1\nreturn out",
        "out = [None] * len(requests)\nfor i in engine.order():\n    out[i] = ok(requests[i])\nreturn out",
        "out = [None] * len(requests)\nengine.fill(out)\nreturn out",
        "out = []\nfor r in requests:\n    out.append(ok(r))\n    if len(out) == len(requests):\n        return out",
        "out = []\nfor r in requests:\n    out.append(ok(r))\n    if r is requests[-1]:\n        return out",
        "for r in requests:\n    if r.flags():\n        return [failed() for _ in requests]\nreturn [ok(), ok()]",
        "for r in requests:\n    size = r.flags()\n    break\nreturn [ok(r) for r in requests]",
        "def each():\n    for r in requests:\n        yield ok(r)\nreturn list(each())",
        "with ThreadPoolExecutor() as pool:\n    return list(pool.map(ok, requests))",
        "by_id = {r.request_id(): ok(r) for r in requests}\nreturn list(by_id.values())",
        "for r in requests:\n    r.get_response_sender().send(ok(r), flags=FINAL)",
        "requests[1].get_response_sender().send(ok(), FINAL)\nreturn [ok(requests[0]), None]",
        "if not requests:\n    return []\nreturn [ok(requests[0])] + self.execute(requests[1:])",
        "out = [ok(requests[0])]\nfor r in requests[1:]:\n    out.insert(0, ok(r))\nreturn out",
        "@engine.one_at_a_time\ndef execute(self, requests):\n    return [ok(requests[0])]",
        "async def execute(self, requests):\n    async def one(r):\n        return ok(r)\n"
        "    return await asyncio.gather(*map(one, requests))",
        """
        def execute(self, requests):
            return [self.first_output(r) for r in requests]
        def first_output(self, r):
            for name in ("A", "B"):
                return ok(r)
        """,
        "pass",
        "return []",
        "raise NotImplementedError",
    ],
}

WORKER = """
def initialize(self, args):
    self.jobs = queue.Queue()
    threading.Thread(target=self.work).start()
def work(self):
    while True:
        sender, response = self.jobs.get()
        sender.send(response{flags})
def execute(self, requests):
    for r in {batch}:
        self.jobs.put((r.get_response_sender(), ok(r)))
"""
THREAD = """
def execute(self, requests):
    for r in requests:
        threading.Thread(target=self.work, args=(r.get_response_sender(),)).start()
    {end}
def work(self, sender):
    sender.send(ok(){flags})
"""
EACH = "for r in requests:\n    s = r.get_response_sender()\n"

DECOUPLED = {
    AnswerSlip.LEAVES_LOOP: [
        EACH + "    s.send(ok(r))\n    s.send(flags=FINAL)\n    return None  # here",
        EACH + "    try:\n        s.send(ok(r))\n    finally:\n        s.send(None, FINAL)\n    return  # here",
        EACH + "    threading.Thread(target=s.send, args=(ok(r), FINAL)).start()\n    break  # here",
        "async def execute(self, requests):\n    for r in requests:\n"
        "        r.get_response_sender().send(ok(r), FINAL)\n        return  # here",
    ],
    AnswerSlip.ANSWERS_ONE: [
        "requests[0].get_response_sender().send(ok(), FINAL)  # here",
        EACH + "    s.send(ok(r))\ns.send(flags=FINAL)  # here",
        "engine.stream(requests[0].get_response_sender())",
        WORKER.format(flags=", FINAL", batch="requests[:1]"),
    ],
    AnswerSlip.MAY_LEAVE_LOOP: [
        EACH + "    if r.flags():\n        s.send(failed(), FINAL)\n        return  # here\n    s.send(ok(r), FINAL)"
    ],
    AnswerSlip.NO_FINAL_FLAG: [
        EACH + "    s.send(ok(r))  # here",
        EACH + "    for token in engine.run(r.inputs()):\n        s.send(ok(token), flags=0)  # here",
        EACH + "    pb_utils.Logger.log_info(str(s))\n    print(r)\n    s.send(response=ok(r))",
        THREAD.format(flags="", end="return None").replace("FINAL", "0"),
        WORKER.format(flags="", batch="requests"),
        "def execute(self, requests):  # here\n    responses = [ok(r) for r in requests]",
    ],
    AnswerSlip.RETURNS_RESPONSES: [
        "return [ok(r) for r in requests]  # here",
        "async def execute(self, requests):\n    return [ok(r) for r in requests]  # here",
        "def execute(self, requests):\n    return self.run(requests)\ndef run(self, batch):\n    return [ok(batch[0])]",
        "if not requests:\n    return None\nreturn [ok(r) for r in requests]  # here",
        "return [ok(engine.run(r)) for r in requests]  # here",
        THREAD.format(flags=", FINAL", end="return []  # here"),
    ],
    AnswerSlip.RETURNS_AFTER_SENDING: [EACH + "    s.send(ok(r), FINAL)\nreturn []  # here"],
    None: [
        EACH + "    s.send(ok(r), FINAL)",
        EACH + "    s.send(ok(r), 1)\nreturn None",
        EACH + "    for i, t in enumerate(engine.run()):\n        s.send(ok(t), FINAL if t.last else 0)",
        EACH + "    finish = functools.partial(s.send, flags=FINAL)\n    finish()",
        EACH + "    getattr(s, 'send')(flags=FINAL)",
        EACH + "    engine.run(on_done=lambda: s.send(flags=FINAL))",
        EACH + "    with contextlib.ExitStack() as stack:\n        stack.callback(s.send, flags=FINAL)",
        EACH + "    engine.loop.call_soon_threadsafe(s.send, ok(r), FINAL)",
        "ss = [r.get_response_sender() for r in requests]\nfor i in engine.order():\n    ss[i].send(flags=FINAL)",
        "ss = {r.request_id(): r.get_response_sender() for r in requests}\nss.pop(engine.next()).send(flags=FINAL)",
        "ss = [r.get_response_sender() for r in requests]\nfor s in ss:\n    if engine.down():\n"
        "        for each in ss:\n            each.send(failed(), FINAL)\n        return\n    s.send(ok(), FINAL)",
        "try:\n    for r in requests:\n        if r.flags():\n            return\nfinally:\n"
        "    for r in requests:\n        r.get_response_sender().send(flags=FINAL)",
        "jobs = []\ndef work():\n    for s in jobs:\n        s.send(flags=FINAL)\n"
        "threading.Timer(1, work).start()\njobs += [r.get_response_sender() for r in requests]",
        "async def execute(self, requests):\n    for r in requests:\n"
        "        r.get_response_sender().send(ok(r), FINAL)\n    return []",
        THREAD.format(flags=", FINAL", end="return None"),
        WORKER.format(flags=", FINAL", batch="requests"),
        """
        def initialize(self, args):
            self.held = []
        def execute(self, requests):
            earlier, self.held = self.held, [r.get_response_sender() for r in requests]
            for sender in earlier:
                sender.send(ok(), FINAL)
        """,
    ],
}


def cases(table):
    return [(slip, source) for slip, sources in table.items() for source in sources]


@pytest.mark.parametrize(("slip", "source"), cases(RETURNING))
def test_a_model_that_returns_its_responses(judge, slip, source):
    assert slip_of(judge(source, decoupled=False)) is slip


@pytest.mark.parametrize(("slip", "source"), cases(DECOUPLED))
def test_a_decoupled_model(judge, slip, source):
    assert slip_of(judge(source, decoupled=True)) is slip


def test_with_no_batcher_one_request_is_all_that_there_is(judge):
    assert slip_of(judge("return [ok(requests[0])]", decoupled=False, has_batcher=False)) is None


@pytest.mark.parametrize(
    "source",
    [
        "engine.submit(requests)",
        EACH + "    engine.submit({'sender': s})",
        "@dataclasses.dataclass\nclass Job:\n    sender: object\n" + EACH + "    engine.submit(Job(s))",
        EACH + "    engine.current = s",
        EACH + "    exec('s.send(flags=1)')",
        "@engine.streaming\ndef execute(self, requests):\n    return [ok(r) for r in requests]",
    ],
)
def test_code_that_cannot_be_followed_is_counted_and_is_no_fault(judge, source):
    code = judge(source, decoupled=True)
    assert (code.answer_fault, code.unjudged) == (None, (Unjudged.ANSWERS,))


@pytest.mark.parametrize(
    ("policy", "decoupled", "slip"),
    [
        ("c.set_model_transaction_policy(dict(decoupled=True))", True, AnswerSlip.RETURNS_RESPONSES),
        ("c.set_model_transaction_policy({'decoupled': False})", False, None),
        ("c.set_model_transaction_policy({'decoupled': engine.streams})", None, None),
        ("engine.complete(c)", None, None),
    ],
)
def test_auto_complete_config_can_make_a_model_decoupled(judge, policy, decoupled, slip):
    source = f"@staticmethod\ndef auto_complete_config(c):\n    {policy}\n"
    code = judge(source + "def execute(self, requests):\n    return [ok(r) for r in requests]", decoupled=False)
    assert (code.decoupled, slip_of(code)) == (decoupled, slip)
