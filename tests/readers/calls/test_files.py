"""Imports, `auto_complete_config`, and sources that cannot be read."""

import json
import os

import pytest

from stallproof.readers.calls.model import read_model_code
from stallproof.readers.calls.sources import SourceFiles
from stallproof.readers.calls.subject import PythonModel
from tests.support import DATA, cli_json

SEND = 'import triton_python_backend_utils as pb\ndef send():\n    pb.InferenceRequest(model_name="{}").exec()\n'
MODEL = "class TritonPythonModel:\n    def execute(self, requests):\n        {}\n"


def callees(code):
    return [call.callee for call in code.calls]


@pytest.mark.parametrize("folder", sorted((DATA / "calls").iterdir()), ids=lambda folder: folder.name)
def test_sample_repositories(folder):
    expected = json.loads((folder / "expected.json").read_text())
    models = cli_json("check", folder / "models")[1]["models"]
    assert {name: sorted(model["calls"]) for name, model in models.items()} == expected["calls"]
    assert sorted(name for name, model in models.items() if model["unresolved_calls"]) == expected["unresolved"]


@pytest.mark.parametrize(
    ("imports", "call", "helpers"),
    [
        ("import helper as h", "h.send()", {"helper.py": SEND}),
        ("from helper import *", "send()", {"helper.py": SEND}),
        ("from .helper import send", "send()", {"helper.py": SEND}),
        ("from . import helper", "helper.send()", {"helper.py": SEND}),
        ("from helper import send", "send()", {"../helper.py": SEND}),
        ("import lib.deep.helper", "lib.deep.helper.send()", {"lib/deep/helper.py": SEND}),
        ("from lib import send", "send()", {"lib/__init__.py": "from .helper import send", "lib/helper.py": SEND}),
        ("from lib.one import two", "two.send()", {"lib/one.py": "from . import one, two", "lib/two.py": SEND}),
        ("", "from helper import send; send()", {"helper.py": SEND}),
        ("import importlib", "importlib.import_module('helper').send()", {"helper.py": SEND}),
        ("try:\n    from helper import send\nexcept ImportError:\n    send = None", "send()", {"helper.py": SEND}),
        (
            "import os, sys\nsys.path.append(os.path.join(os.path.dirname(__file__), '..', '..', 'common'))\n"
            "from helper import send",
            "send()",
            {"../../common/helper.py": SEND},
        ),
        (
            "import sys, pathlib\nsys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / 'common'))\n"
            "from helper import send",
            "send()",
            {"../../common/helper.py": SEND},
        ),
    ],
)
def test_imported_files_are_followed_and_stray_ones_are_not(read_files, imports, call, helpers):
    files = {name: source.format("a") for name, source in helpers.items()}
    code = read_files({"model.py": f"{imports}\n{MODEL.format(call)}", "stray.py": SEND.format("b"), **files})
    assert (callees(code), code.problems) == (["a"], ())


@pytest.mark.parametrize(
    "model", ["from base import Base as TritonPythonModel", "from base import *\nclass TritonPythonModel(Base): pass"]
)
def test_the_class_may_come_from_a_helper(read_files, model):
    base = SEND.format("a") + MODEL.format("send()").replace("TritonPythonModel", "Base")
    assert callees(read_files({"model.py": model, "base.py": base})) == ["a"]


def test_an_execute_from_a_library_is_unresolved(read_files):
    assert callees(read_files({"model.py": "import lib\nclass TritonPythonModel(lib.Base): pass"})) == [None]


def test_a_star_import_of_the_utilities(read_files):
    source = "from triton_python_backend_utils import *\n" + MODEL.format('InferenceRequest(model_name="a").exec()')
    assert callees(read_files({"model.py": source})) == ["a"]


def test_the_source_is_never_run(read, tmp_path):
    witness = tmp_path / "ran"
    assert callees(read('call("a")', top=f"open({str(witness)!r}, 'w').close()\nos.mkdir({str(witness)!r})")) == ["a"]
    assert not witness.exists()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("pass", (None, False, False)),
        ("c.set_max_batch_size(SIZE * 2); c.set_dynamic_batching()", (8, True, False)),
        ("c.set_max_batch_size(0); c.add_input({})", (0, False, False)),
        ("c.set_max_batch_size(int(os.environ['N']))", (None, False, True)),
        ("if c.as_dict()['input']: c.set_dynamic_batching()", (None, False, True)),
        ("import lib; lib.complete(c)", (None, False, True)),
    ],
)
def test_auto_complete_config(read, body, expected):
    code = read(top="SIZE = 4", methods=f"@staticmethod\ndef auto_complete_config(c):\n    {body}\n    return c")
    assert (code.auto_max_batch_size, code.auto_dynamic_batching, code.auto_unknown) == expected


GOOD = SEND.format("a") + MODEL.format("send()")


@pytest.mark.parametrize(
    "source",
    [GOOD.encode("utf-8-sig"), GOOD.replace("\n", "\r\n").encode(), b"# coding: latin-1\n# \xe9\n" + GOOD.encode()],
)
def test_encodings_that_python_reads(read_files, source):
    assert callees(read_files({"model.py": source})) == ["a"]


UNREADABLE = {
    "syntax": GOOD + "def broken(:\n",
    "utf-16": GOOD.encode("utf-16"),
    "latin-1": GOOD.encode() + b"x = '\xe9'\n",
    "unknown coding": "# coding: nonsense\n" + GOOD,
    "brackets": GOOD + "x = " + "(" * 5000 + ")" * 5000,
    "long sum": GOOD + "x = 1" + " + 1" * 100_000,
    "sum too deep to follow": "x = 1" + " + 1" * 900 + "\n" + GOOD,
    "huge": GOOD + "#" * 3_000_000,
    "endless work": "def f0(): pass\n" + "".join(f"def f{i + 1}(): f{i}(); f{i}(); send()\n" for i in range(40))
    + GOOD.replace("        send()", "        f40()"),
}  # fmt: skip


@pytest.mark.parametrize("source", UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_source_is_a_problem_and_an_unresolved_call(read_files, source, monkeypatch):
    monkeypatch.setattr("stallproof.readers.calls.machine.MAX_STEPS", 20_000)
    code = read_files({"model.py": source})
    (problem,) = code.problems
    assert "model.py:" in problem
    assert None in callees(code)


def test_a_syntax_error_that_can_hide_no_call_is_only_a_problem(read_files):
    code = read_files({"model.py": MODEL.format("return (")})
    assert code.calls == ()
    assert "model.py:3: " in code.problems[0]


def test_a_broken_helper_leaves_the_other_calls(read):
    code = read('call("a")\nimport helper\nhelper.send()', files={"helper.py": SEND + "(", "stray.py": "("})
    assert callees(code) == ["a", None]
    assert len(code.problems) == 1


@pytest.mark.parametrize(
    "source",
    [
        'x = "ab"\n' + "x = x + x\n" * 60,
        "x = 9 ** 9 ** 9 ** 9; y = 'a' * 10 ** 12; z = [0] * 10 ** 12; w = list(range(10 ** 12))",
        "x = '%999999999999d' % 1; y = f'{1:999999999999}'; z = '{:{}}'.format(1, 999999999999)",
        "x = []\nx.append(x)\nprint(x, str(x), json.dumps(x))\nnp.array(x)",
        "x = [1]\n" + "x = x + x\n" * 60,
        "def f(n):\n    return f(n + 1) + f(n + 2)\nf(0)",
        "class A:\n    @property\n    def x(self):\n        return self.x\nA().x",
        "while True:\n    pass",
    ],
)
def test_what_would_never_end_if_it_ran(read, source):
    code = read(source + '\ncall("a")')
    assert (callees(code), code.problems) == (["a"], ())


def test_links_in_a_ring_and_a_pipe(read_files, tmp_path):
    version = tmp_path / "m" / "1"
    version.mkdir(parents=True)
    (version / "again").symlink_to(version)
    (version / "ring.py").symlink_to("ring.py")
    os.mkfifo(version / "pipe.py")
    code = read_files({"model.py": "import ring, pipe\n" + GOOD})
    assert "a" in callees(code)
    assert len(code.problems) == 2


def test_a_missing_file_is_a_problem(tmp_path):
    code = read_model_code(PythonModel("m", tmp_path, tmp_path / "1" / "model.py"), SourceFiles())
    assert "no such file" in code.problems[0]
