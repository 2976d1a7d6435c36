"""Random models are both read and really run. No call that a run makes may be missed."""

import random
import sys
from contextlib import suppress
from textwrap import indent
from types import SimpleNamespace

TEMPLATE = """\
import triton_python_backend_utils as pb_utils
import outside

def call(name):
    pb_utils.InferenceRequest(model_name=name).exec()

class TritonPythonModel:
    def initialize(self, args):
        self.name, self.flag, self.names, self.table, self.count = "n0", False, ["n1"], {{"k": "n2"}}, 0

    def helper(self, x):
        y = "n3"
{}
        return y

    def execute(self, requests):
        x, y = "n4", "n5"
{}
"""


def program(rng):
    def name():
        literal = f'"m{rng.randrange(100)}"'
        held = ["x", "y", "self.name", "self.names[-1]", 'self.table.get("j", y)', 'self.table["k"]']
        return rng.choice([literal, literal, *held, f"({literal}, y)[self.count % 2]"])

    def test():
        return rng.choice(
            ["outside.coin()", "outside.coin()", "self.flag", "not self.flag", "x == y", "self.count > 1"]
        )

    def block(depth, in_loop, in_helper):
        return indent("\n".join(statement(depth, in_loop, in_helper) for _ in range(rng.randint(1, 4))), "    ")

    def statement(depth, in_loop, in_helper):
        def inner(loop=in_loop):
            return block(depth - 1, loop, in_helper)

        if depth and rng.random() < 0.4:
            return rng.choice(
                [
                    lambda: f"if {test()}:\n{inner()}\nelse:\n{inner()}",
                    lambda: f"while outside.coin():\n{inner(True)}",
                    lambda: f"for x in {rng.choice(['self.names[:3]', f'[{name()}, {name()}]'])}:\n{inner(True)}",
                    lambda: f"try:\n{inner()}\nexcept ValueError:\n{inner()}",
                    lambda: f"try:\n{inner()}\nfinally:\n{inner()}",
                ]
            )()
        leave = rng.choice(["return y", "raise ValueError", *["break", "continue"] * in_loop])
        target = rng.choice(["x", "y", "self.name", 'self.table["j"]', 'self.table["k"]'])
        return rng.choice(
            [
                *[f"{target} = {name()}", f"call({name()})"] * 3,
                *[f"self.names.append({name()})", "self.flag = not self.flag", "self.count += 1", "outside.risk()"],
                f"if {test()}: {leave}",
                "pass" if in_helper else f"y = self.helper({name()})",
            ]
        )

    return TEMPLATE.format(*(indent(block(2, False, in_helper), "    ") for in_helper in (True, False)))


def really_called(source, rng, monkeypatch):
    called = set()

    def risk():
        if rng.random() < 0.3:
            raise ValueError

    def request(model_name):
        return SimpleNamespace(exec=lambda: called.add(model_name))

    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", SimpleNamespace(InferenceRequest=request))
    monkeypatch.setitem(sys.modules, "outside", SimpleNamespace(coin=lambda: rng.random() < 0.5, risk=risk))
    names = {}
    exec(source, names)
    for _ in range(30):
        model = names["TritonPythonModel"]()
        model.initialize({})
        for _ in range(4):
            with suppress(ValueError):
                model.execute([])
    return called


def test_no_call_is_missed(read_files, monkeypatch):
    resolved = 0
    for seed in range(150):
        rng = random.Random(seed)
        source = program(rng)
        found = {call.callee for call in read_files({"model.py": source}).calls}
        if None not in found:
            resolved += 1
            assert really_called(source, rng, monkeypatch) <= found, source
    assert resolved >= 145
