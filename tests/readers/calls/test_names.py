"""Which model a call names. `None` stands for a call that cannot be resolved."""

import pytest


def callees(code):
    assert not code.problems
    return {call.callee for call in code.calls}


IN_EXECUTE = [
    ('call("a" + "_v" + str(2))', {"a_v2"}),
    ('call("%s_%d" % ("a", 2)); call("{}_{n:02}".format("b", n=3))', {"a_2", "b_03"}),
    ('call("_".join(["a", "B".lower()]))', {"a_b"}),
    ('call("a" if given else "b")', {"a", "b"}),
    ('name = "a"\nname = "b"\ncall(name)', {"b"}),
    ('name = "a"\ncall(name)\nname = "b"', {"a"}),
    ('name = "a"\nif given:\n    name = "b"\n    return\ncall(name)', {"a"}),
    ('if given:\n    name = "a"\nelif given > 1:\n    name = "b"\nelse:\n    raise ValueError\ncall(name)', {"a", "b"}),
    ('for i in range(2):\n    call(f"stage{i + 1}")', {"stage1", "stage2"}),
    ('for i in range(given):\n    call(f"stage{i}")', {None}),
    ('i = 0\nwhile given:\n    i += 1\n    call(f"stage{i}")', {"stage1", None}),
    ('for name, output in [("a", "X"), ("b", "Y")]:\n    call(name)', {"a", "b"}),
    ('for name, output in {"a": "X", "b": "Y"}.items():\n    call(name)', {"a", "b"}),
    ('for name in {"X": "a", "Y": "b"}.values():\n    call(name)', {"a", "b"}),
    ('for i, (name, _) in enumerate(zip(["a", "b"], given)):\n    call(name)', {"a", "b"}),
    ('for name in ["a", "b", "c"]:\n    if name == "b":\n        continue\n    call(name)', {"a", "c"}),
    ('for name in sorted({"a", "b"}):\n    call(name)', {"a", "b"}),
    ('[call(name) for name in ["a", "b", "c"][1:] if name != "c"]', {"b"}),
    ('list(map(call, ["a", "b"]))', {"a", "b"}),
    ('call({"x": "a", "y": "b"}["y"])', {"b"}),
    ('call({"x": "a", "y": "b"}.get(given, "c"))', {"a", "b", "c"}),
    ('call({"x": {"model": "a", "out": "X"}, "y": {"model": "b", "out": "Y"}}[given]["model"])', {"a", "b"}),
    ('call({"x": "a"}.get(given, given))', {"a", None}),
    ('name, table = "a", {"a": "b", "b": "c", "c": None}\nwhile name:\n    call(name)\n    name = table[name]',
     {*"abc"}),
    ('names = ["a"]\nif given:\n    names.append("b")\nfor name in names:\n    call(name)', {"a", "b"}),
    ('names = ["a"]\nnames += ["b"]\nnames.remove("a")\nfor name in names:\n    call(name)', {"b"}),
    ('groups = {}\nfor r in requests:\n    groups.setdefault("a" if r.flags() else "b", []).append(r)\n'
     "for name, group in groups.items():\n    call(name)", {"a", "b"}),
    ('pb_utils.InferenceRequest(**{"model_name": "a", "inputs": []}).exec()', {"a"}),
    ('options = dict(inputs=[])\noptions["model_name"] = "a"\npb_utils.InferenceRequest(**options).exec()', {"a"}),
    ("pb_utils.InferenceRequest(**json.loads(given)).exec()", {None}),
    ('functools.partial(pb_utils.InferenceRequest, model_name="a")(inputs=[]).exec()', {"a"}),
    ('getattr(pb_utils, "InferenceRequest")(model_name="a").exec()', {"a"}),
    ('send = lambda name="a": call(name)\nsend()', {"a"}),
    ('match given:\n    case 1:\n        name = "a"\n    case _:\n        name = "b"\ncall(name)', {"a", "b"}),
    ('try:\n    call("a")\nexcept Exception:\n    call("b")\nfinally:\n    call("c")', {*"abc"}),
    ('try:\n    return call("a")\nfinally:\n    call("b")', {"a", "b"}),
    ('with open("f") as file:\n    call(file.read())', {None}),
    ("call(given.decode())", {None}),
    ('call(f"a_{given}")', {None}),
    ('call(os.environ.get("NAME", "a"))', {None}),
    ('call(os.getenv("NAME") or "a")', {None}),
    ('name = os.getenv("NAME")\nif not name:\n    name = "a"\ncall(name)', {None}),
    ('call(os.environ["NAME"] if "NAME" in os.environ else "a")', {None}),
    ('try:\n    name = os.environ["NAME"]\nexcept KeyError:\n    name = "a"\ncall(name)', {None}),
    ('call(json.loads(request.parameters()).get("model", "a"))', {None}),
    ('t = pb_utils.get_input_tensor_by_name(request, "T")\ncall("a" if t is None else t.as_numpy()[0])', {None}),
    ('options = {"model": "a"}\noptions.update(json.loads(given))\ncall(options["model"])', {None}),
    ('call("a" if os.getenv("FAST") else "b")', {"a", "b"}),
    ("import lib\ncall(lib.NAME)", {None}),
    ("import lib\nlib.make_request().exec()", {None}),
    ('first, *rest, last = ["y", "a", "b", "z"]\nfor name in rest:\n    call(name)', {"a", "b"}),
    ('call(["z", "a"].pop()); call(next((n for n in ["y", "b", "z"] if n == "b"), "z"))', {"a", "b"}),
    ('load = dict.fromkeys(["a", "b"], 0)\ncall(min(load, key=load.get))', {"a", "b"}),
    ('import itertools\nfor name in itertools.chain(["a"], ("b",)):\n    call(name)', {"a", "b"}),
    ('import lib\nnames = ["a", "z"]\nlib.check(names)\ncall(names[0])', {"a"}),
    ('import random\nnames = ["a", "b"]\nrandom.shuffle(names)\ncall(names[0])', {"a", "b"}),
    ('names = "a"\nfor name in [names] if isinstance(names, str) else names:\n    call(name)', {"a"}),
    ('self.name = "z"\nself.__dict__.update(name="a")\ncall(self.name)', {"a"}),
    ('build("a")', set()),
    ('if False:\n    call("a")', set()),
    ('return\ncall("a")', set()),
    ('def never():\n    call("a")', set()),
    ("isinstance(request, pb_utils.InferenceRequest)", set()),
    ('import lib\nlib.InferenceRequest(model_name="a")', set()),
]  # fmt: skip


@pytest.mark.parametrize(("source", "expected"), IN_EXECUTE)
def test_names_in_execute(read, source, expected):
    assert callees(read(source)) == expected


PARAMETERS = {"llm": "big", "heads": "a, b", "routes": '{"x": "a", "y": "b"}', "on": "false", "n": "2", "blank": ""}
FROM_CONFIG = [
    ('self.names = [config["parameters"]["llm"]["string_value"]]', {"big"}),
    ('self.names = [config["parameters"].get("gone", {"string_value": "small"})["string_value"]]', {"small"}),
    ('self.names = [config["parameters"]["blank"]["string_value"] or "small"]', {"small"}),
    ('p = {k: v["string_value"] for k, v in config["parameters"].items()}\nself.names = [p.get("llm", "x")]', {"big"}),
    ('p = config["parameters"]\nfor k, v in p.items():\n    p[k] = v["string_value"]\nself.names = [p["llm"]]',
     {"big"}),
    ('p = {"llm": "x"}\nfor k in config["parameters"]:\n    p[k] = config["parameters"][k]["string_value"]\n'
     'self.names = [p["llm"]]', {"big"}),
    ('for k, v in config["parameters"].items():\n    setattr(self, k, v["string_value"])\nself.names = [self.llm]',
     {"big"}),
    ('for item in config["parameters"].items():\n    k, v = item\n    if k == "llm":\n'
     '        self.names = [v["string_value"]]', {"big"}),
    ('self.names = ["x"]\nif "llm" in config["parameters"]:\n    self.names = ["y"]', {"y"}),
    ('self.names = [n.strip() for n in config["parameters"]["heads"]["string_value"].split(",")]', {"a", "b"}),
    ('self.names = json.loads(config["parameters"]["routes"]["string_value"]).values()', {"a", "b"}),
    ('self.names = [f"s{i}" for i in range(int(config["parameters"]["n"]["string_value"]))]', {"s0", "s1"}),
    ('on = config["parameters"]["on"]["string_value"].lower() in ("true", "1")\nself.names = ["a"] if on else []',
     set()),
    ('try:\n    self.names = [config["parameters"]["llm"]["string_value"]]\nexcept KeyError:\n    self.names = ["x"]',
     {"big"}),
    ('try:\n    self.names = [config["parameters"]["gone"]["string_value"]]\nexcept Exception:\n    self.names = ["x"]',
     {"x"}),
    ('self.names = [config["parameters"]["gone"]["string_value"]]', {None}),
    ('self.names = [args["model_name"] + "_core", config["name"].replace("m", "n")]', {"m_core", "n"}),
    ('p = config["parameters"].get("llm")\nself.names = [p["string_value"] if isinstance(p, dict) else "x"]', {"big"}),
    ('self.names = [args["model_instance_name"]]', {None}),
    ('self.names = [os.getenv("LLM", config["parameters"]["llm"]["string_value"])]', {None}),
    ('import ujson\nself.names = [ujson.loads(args["model_config"])["parameters"]["llm"]["string_value"]]', {"big"}),
]  # fmt: skip


@pytest.mark.parametrize(("source", "expected"), FROM_CONFIG)
def test_names_from_the_config(read, source, expected):
    assert callees(read("for name in self.names:\n    call(name)", source, parameters=PARAMETERS)) == expected


@pytest.mark.parametrize(("value", "expected"), [("${LLM}", "${LLM}_v2"), ("big", "big_v2"), ("", "small_v2")])
def test_a_placeholder_stays_in_the_name_and_hides_the_default(read, value, expected):
    top = """
        def parameter(config, name, default):
            value = config["parameters"].get(name, {}).get("string_value", "")
            if value.startswith("${") or value == "":
                return default
            return value
    """
    code = read(
        'call(f"{self.llm}_v2")', 'self.llm = parameter(config, "llm", "small")', top, parameters={"llm": value}
    )
    assert callees(code) == {expected}


OBJECTS = {
    "class constant": ('class Names:\n    A = "a"\n    B = A + "b"', "call(Names.B)", {"ab"}),
    "enum": ('import enum\nclass M(str, enum.Enum):\n    A = "a"\n    B = "b"', "call(M.B.value)", {"b"}),
    "whole enum": ('import enum\nclass M(enum.Enum):\n    A = "a"\n    B = "b"', "call(M(given).value)", {"a", "b"}),
    "dataclass": (
        'from dataclasses import dataclass\n@dataclass\nclass S:\n    out: str\n    model: str = "a"',
        'for stage in [S("X"), S("Y", model="b")]:\n    call(stage.model)',
        {"a", "b"},
    ),
    "named tuple": (
        'from typing import NamedTuple\nclass S(NamedTuple):\n    model: str\n    out: str',
        'name, out = S("a", "X")\ncall(name)\ncall(S("b", "Y").model)',
        {"a", "b"},
    ),
    "namedtuple": (
        'from collections import namedtuple\nS = namedtuple("S", "model out")',
        'call(S("a", "X").model)',
        {"a"},
    ),
    "two objects of one class": (
        "class R:\n    def __init__(self, name):\n        self.name = name\n"
        "    def __call__(self):\n        call(self.name)",
        'used, unused = R("a"), R("b")\nused()',
        {"a"},
    ),
    "inheritance": (
        "class Base:\n    def __init__(self, name):\n        self._name = name\n"
        "    def send(self):\n        call(self.name)\n"
        "class Child(Base):\n    def __init__(self, **kwargs):\n        super().__init__(**kwargs)\n"
        '    @property\n    def name(self):\n        return self._name + "_x"',
        'Child(name="a").send()',
        {"a_x"},
    ),
    "class and static methods": (
        'class R:\n    NAME = "a"\n    @classmethod\n    def make(cls):\n        return cls()\n'
        "    @staticmethod\n    def send(name):\n        call(name)",
        "r = R.make()\nr.send(r.NAME)",
        {"a"},
    ),
    "decorator": (
        "def retry(f):\n    @functools.wraps(f)\n    def wrapper(*args, **kwargs):\n"
        "        for _ in range(3):\n            return f(*args, **kwargs)\n    return wrapper\n"
        "@retry\n@functools.lru_cache(maxsize=1)\ndef send(name):\n    call(name)",
        'send("a")',
        {"a"},
    ),
    "registry": (
        "STEPS = {}\ndef step(f):\n    STEPS[f.__name__] = f\n    return f\n"
        '@step\ndef one():\n    call("a")\n@step\ndef two():\n    call("b")',
        "STEPS[given]()",
        {"a", "b"},
    ),
    "global": ('NAME = "a"\ndef choose():\n    global NAME\n    NAME = "b"', "choose()\ncall(NAME)", {"b"}),
    "recursion": (
        "def chain(names):\n    if names:\n        call(names[0])\n        chain(names[1:])",
        'chain(["a", "b", "c"])',
        {"a", "b", "c"},
    ),
    "torch module": (
        'import torch\nclass Net(torch.nn.Module):\n    def forward(self, x):\n        call("a")',
        "Net().to(given).eval()(given)",
        {"a"},
    ),
    "script part": ('if __name__ == "__main__":\n    call("a")', "pass", set()),
    "by name": ('def step_a():\n    pb_utils.InferenceRequest(model_name="a").exec()', "globals()[given]()", {None}),
}  # fmt: skip


@pytest.mark.parametrize(("top", "source", "expected"), OBJECTS.values(), ids=OBJECTS)
def test_names_through_functions_and_classes(read, top, source, expected):
    assert callees(read(source, top=top)) == expected


def test_state_is_carried_from_one_execution_to_the_next(read):
    execute = """
        call(self.replicas[self.turn % 2])
        self.turn += 1
        if self.warm:
            call("c")
        self.warm = True
    """
    assert callees(read(execute, 'self.replicas, self.turn, self.warm = ["a", "b"], 0, False')) == {*"abc"}


def test_a_method_that_nothing_calls_makes_no_call(read):
    assert callees(read('call("a")', methods='def old(self):\n    call("b")')) == {"a"}


def test_a_method_chosen_at_run_time_is_not_missed(read):
    code = read('getattr(self, f"run_{given}")()', methods='def run_a(self):\n    call("a")')
    assert [(call.callee, call.holds) for call in code.calls] == [("a", None)]


def test_a_long_helper_is_followed_again_when_its_object_has_changed(read):
    methods = "def step(self):\n" + "    np.abs(1 + 2)\n" * 200 + "    if self.name:\n        call(self.name)"
    assert callees(read('self.step()\nself.name = "a"\nself.step()', "self.name = None", methods=methods)) == {"a"}


def test_calls_keep_their_order_place_and_version(read):
    code = read('pb_utils.InferenceRequest(model_name="z", model_version=2).exec()\ncall("a")\ncall("a")')
    assert [(call.callee, call.version) for call in code.calls] == [("z", 2), ("a", None)]
    assert code.calls[1].file.endswith("m/1/model.py")
    assert code.calls[1].line == 8


def test_an_unresolved_call_says_where_its_name_comes_from(read):
    (call,) = read('call(pb_utils.get_input_tensor_by_name(request, "TARGET").as_numpy()[0].decode())').calls
    assert call.why_unknown == "its name comes from the request's input TARGET"


REFUSES = "def __getattr__(self, name):\n    raise AttributeError(name)"


@pytest.mark.parametrize("fields", ["", "size: int = 1\n"])
def test_construction_does_not_go_through_getattr(read, fields):
    assert [each.callee for each in read('call("a")', methods=fields + REFUSES).calls] == ["a"]


def test_a_getattr_that_refuses_leaves_a_library_execute_unresolved(read_files):
    source = (
        "from library import Base\nclass TritonPythonModel(Base):\n"
        "    def __init__(self): self.size = 1\n    def __getattr__(self, name): raise AttributeError(name)"
    )
    assert [each.callee for each in read_files({"model.py": source}).calls] == [None]


def test_a_model_that_is_never_built_does_not_pass_in_silence(read):
    (unseen,) = read('call("a")', methods="def __init__(self):\n    raise ValueError").calls
    assert (unseen.callee, "__init__" in unseen.why_unknown) == (None, True)
