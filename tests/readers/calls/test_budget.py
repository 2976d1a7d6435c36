"""Large code beside a model: it must cost little, and hide no call in silence."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from stallproof.readers.calls import budget, machine
from stallproof.spec.inputs.calls import Unjudged

# It doubles its work 40 times, and what it changes keeps a run from being remembered.
ENDLESS = "seen = []\ndef f0(x): seen.append(x)\n" + "".join(
    f"def f{n + 1}(x): f{n}([x]); f{n}(x); seen.append({n})\n" for n in range(40)
)
SEND = 'import triton_python_backend_utils as pb\ndef send():\n    pb.InferenceRequest(model_name="a").exec()\n'


def callees(code):
    return [call.callee for call in code.calls]


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(machine, "MAX_STEPS", 30_000)
    monkeypatch.setattr(budget, "TRUSTED_HELPER_STEPS", 5_000)
    monkeypatch.setattr(budget, "HELPER_STEPS", 2_000)


@pytest.mark.parametrize(
    ("package", "use"),
    [
        ("jinja2", "jinja2.Environment().from_string(given).render(request=request)"),
        ("click", "click.command()(print).main([given])"),
    ],
)
def test_a_copy_of_a_library_is_not_followed_to_its_end(read, tmp_path, package, use):
    shutil.copytree(Path(importlib.util.find_spec(package).origin).parent, tmp_path / "m" / "1" / package)
    code = read(f'{use}\ncall("a")', top=f"import {package}")
    assert (callees(code), code.problems) == (["a"], ())


def test_a_helper_that_is_too_long_still_gives_its_names(read, small_budget):
    helper = ENDLESS + 'def name():\n    return "a"\n'
    code = read("helper.f40(1)\ncall(helper.name())", top="import helper", files={"helper.py": helper})
    assert (callees(code), code.problems) == (["a"], ())


def test_a_name_from_too_deep_in_a_helper_is_unresolved(read, small_budget):
    helper = ENDLESS + 'def name():\n    f40(1)\n    return "a"\n'
    assert callees(read("call(helper.name())", top="import helper", files={"helper.py": helper})) == [None]


@pytest.mark.parametrize(
    ("execute", "helper"),
    [
        ('helper.run(lambda: call("a"))', "def run(then):\n    f40(1)\n    then()"),
        ('helper.run([build("a")])', "def run(calls):\n    f40(1)\n    getattr(calls[0], 'exec')()"),
        ('helper.keep(lambda: call("a"))\nhelper.run()', "keep = seen.append\ndef run():\n    f40(1)\n    seen[0]()"),
        ('helper.keep(lambda: call("a"))\nhelper.run()', "def keep(f): seen.append(f)\ndef run(): f40(1); seen[0]()"),
    ],
)
def test_what_a_helper_is_handed_is_not_lost_with_it(read, small_budget, execute, helper):
    code = read(execute, top="import helper", files={"helper.py": ENDLESS + helper})
    assert [(call.callee, call.holds) for call in code.calls] == [("a", None)]


def test_a_helpers_decorator_does_not_put_the_model_on_its_allowance(read, small_budget):
    timed = "def timed(f):\n    def run():\n        return f()\n    return run"
    top = "import helper\n@helper.timed\ndef work():\n" + "    np.zeros(1)\n" * 600 + '    call("a")'
    code = read("work()", top=top, files={"helper.py": timed})
    assert [(call.callee, call.holds) for call in code.calls] == [("a", True)]


@pytest.mark.parametrize("imports", ["import remote", "from lib import (\n    other,\n    remote,\n)"])
def test_a_file_that_leads_to_a_call_is_no_helper(read, small_budget, imports):
    files = {"between.py": f"{imports}\n{ENDLESS}def run():\n    f40(1)\n    remote.send()"}
    code = read("between.run()", top="import between", files=files | {"remote.py": SEND, "lib/remote.py": SEND})
    assert set(callees(code)) == {"a", None}


@pytest.mark.parametrize("where", [{"execute": 'call("a")\nf40(1)\ncall("b")'}, {"initialize": "f40(1)"}])
def test_the_calls_around_code_that_spends_the_budget_are_kept(read, small_budget, where):
    code = read(**{"execute": 'call("a")\ncall("b")'} | where, top=ENDLESS)
    assert (callees(code), len(code.problems)) == (["a", "b", None], 1)


@pytest.mark.parametrize(
    "adds",
    [
        "sys.path.extend([COMMON])",
        "sys.path += [COMMON]",
        "sys.path = [COMMON] + sys.path",
        "sys.path = sys.path + [COMMON]",
        "sys.path = [*sys.path, COMMON]",
        "sys.path[:0] = [COMMON]",
        "sys.path[0] = COMMON",
        "setattr(sys, 'path', [COMMON, *sys.path])",
        "import site; site.addsitedir(COMMON)",
        "from sys import path; path.append(COMMON)",
        "from sys import path as folders; folders += (COMMON,)",
        "if COMMON not in sys.path: sys.path.insert(1, COMMON)",
        "import paths",
    ],
)
def test_every_way_of_adding_to_the_search_path(read, adds):
    common = "import os, sys\nCOMMON = os.path.join(os.path.dirname(__file__), '..', '..', 'common')\n"
    files = {"../../common/remote.py": SEND, "paths.py": common + "sys.path.extend([COMMON])"}
    code = read("remote.send()", top=f"{common}{adds}\nimport remote", files=files)
    assert callees(code) == ["a"]
    assert Unjudged.SEARCH_PATH not in code.unjudged


@pytest.mark.parametrize("folder", ["os.environ['LIB']", "'../common'", "'/no/such/folder'"])
def test_a_folder_that_cannot_be_looked_into_is_counted(read, folder):
    assert Unjudged.SEARCH_PATH in read(top=f"sys.path.append({folder})").unjudged


def test_a_call_behind_any_number_of_folders_is_found(read_files):
    files = {f"a{n}/x.py": "" for n in range(600)} | {"zz/remote.py": SEND}
    model = "from zz import remote\nclass TritonPythonModel:\n    def execute(self, requests):\n        remote.send()"
    assert callees(read_files(files | {"model.py": model})) == ["a"]


def test_a_computed_import_among_too_many_folders_is_unresolved(read_files, monkeypatch):
    monkeypatch.setattr("stallproof.readers.calls.sources.MAX_FOLDERS", 3)
    model = (
        "import importlib\nclass TritonPythonModel:\n    def execute(self, r):\n        importlib.import_module(r[0])"
    )
    (call,) = read_files({f"a{n}/x.py": "" for n in range(5)} | {"zz/remote.py": SEND, "model.py": model}).calls
    assert "folders were searched" in call.why_unknown


@pytest.mark.parametrize(
    ("source", "first"),
    [
        ("type Batch = list[int]", (3, 12)),
        ("def first[T](items: list[T]): pass", (3, 12)),
        ("class Box[T]: pass", (3, 12)),
        ('x = f"{names["a"]}"', (3, 12)),
        ("x = f\"{'\\n'.join(names)}\"", (3, 12)),
        ('x = f"{\n    1}"', (3, 12)),
        ("class Box[T = int]: pass", (3, 13)),
        ("x = t'{name}'", (3, 14)),
        ("try: pass\nexcept KeyError, ValueError: pass", (3, 14)),
    ],
)
def test_newer_syntax_is_named_at_its_line(read_files, source, first):
    problems = read_files({"model.py": f"\n\n{source}\n"}).problems
    line = 3 + source.startswith("try")
    expected = [True] if sys.version_info < first else []
    assert [f"model.py:{line}: " in each and f"needs Python 3.{first[1]}" in each for each in problems] == expected


@pytest.mark.parametrize(
    "source", ["print 'old'", "x = f'{a}' +", "def f(:", "try: pass\nexcept KeyError, error: pass"]
)
def test_a_plain_mistake_is_not_taken_for_newer_syntax(read_files, source):
    assert not any("needs Python" in problem for problem in read_files({"model.py": source}).problems)
