import datetime
import re
from pathlib import Path

import pytest

from stallproof.readers.settings.file import load_settings
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import DeclaredCalls, Settings
from stallproof.spec.results.findings import Level
from tests.support import ROOT

EVERYTHING = """\
format_version = 1
server_args = [
    "--rate-limit=execution_count",  # a comment with ] in it
    "--model-repository=/my models",
]
gpus = 0
triton-version = 24.10
rendered = true
patches = ["credit-merges"]
fail_on = "warning"
baseline = "ci/baseline.json"
format = "sarif"
output = "out.sarif"
save = "saved"
jobs = 2

[set]
size = 8
streaming = true
"ranker:size" = "4"
llm.rate = 0.50

[models."llava-1.5"]
calls = ["a"]
denies = ["b"]
holds = false

[[suppress]]
id = "call-cycle"
reason = '''
[[suppress]]
'''

[[suppress]]
id = "lost-wakeup"
reason = "Cores are pinned."
model = "ranker"
expires = 2027-03-31
"""


def load(project, text, name="stallproof.toml"):
    (project / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(None, [project])


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_every_setting(project, encoding, end):
    settings = load(project, EVERYTHING.replace("\n", end).encode(encoding))
    assert settings == Settings(
        file="stallproof.toml",
        server_args="--rate-limit=execution_count '--model-repository=/my models'",
        gpus=0,
        triton_version="24.10",
        values={"size": "8", "streaming": "true", "ranker:size": "4", "llm:rate": "0.50"},
        rendered=True,
        patches=("credit-merges",),
        fail_on=Level.WARNING,
        baseline=str(project / "ci" / "baseline.json"),
        calls=(DeclaredCalls("llava-1.5", ("a",), ("b",), False, line=23),),
        suppressions=settings.suppressions,
        report_format="sarif",
        output=str(project / "out.sarif"),
        save=str(project / "saved"),
        jobs=2,
    )
    assert [(s.id, s.model, s.expires, s.line) for s in settings.suppressions] == [
        ("call-cycle", None, None, 28),
        ("lost-wakeup", "ranker", datetime.date(2027, 3, 31), 34),
    ]


@pytest.mark.parametrize("page", ["reference/settings.md", "reference/calls.md", "guide/ci.md"])
def test_the_manuals_examples_load(project, page):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert load(project, example) != Settings(file="stallproof.toml")


SUPPRESS = '[[suppress]]\nid = "a"\nreason = "b"\n'


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\ngpu = 1", 2, "did you mean 'gpus'"),
        ('gpus = "1"', 1, "without quotes"),
        ("gpus = true", 1, "whole number"),
        ("gpus = -1", 1, "from 0"),
        ("gpus = 1\ngpus = 2", 2, "only once"),
        ('fail_on = "warn"', 1, "did you mean 'warning'"),
        ('fail_on = "note"\nfail-on = "error"', 2, "keep one"),
        ("fail_on = error", 1, "in quotes"),
        ("fail_on = \u201cerror\u201d", 1, "curly quotes"),
        ('triton_version = "latest"', 1, "24.10"),
        ('patches = ["greedy"]', 1, "unknown patch"),
        ('exclude = "old"', 1, "a list"),
        ('\n\nserver_args = "--rate-limit-resource=R1"', 3, "--rate-limit-resource"),
        ("format_version = 2\nnew_key = 1", 1, "upgrade"),
        ('output = "../elsewhere"', 1, "pass --output"),
        ('scheduler = "anywhere"', 1, "pass --scheduler"),
        ("[set]\nsize = 1\ngpus = 2", 3, "move it above"),
        ('[set]\n"${size}" = 1', 2, "write NAME"),
        ("[set]\nsize = [1]", 2, "size must be text"),
        ('[models.a]\ncall = ["b"]', 2, "did you mean 'calls'"),
        ('[models.a]\ncalls = ["b"]\ndenies = ["b"]', 3, "both"),
        ("[models.llava-1.5]\ncalls = []", 1, "needs quotes"),
        ('[suppress]\nid = "a"', 1, "[[suppress]]"),
        (SUPPRESS + '[[suppress]]\nid = "a"', 4, "needs a reason"),
        (SUPPRESS + '[[suppress]]\nid = "a"\nreason = " "', 6, "blank"),
        (SUPPRESS + 'expires = "03/04/2027"', 4, "year-month-day"),
        (SUPPRESS + "expires = 2027-03-04T10:00:00", 4, "year-month-day"),
        (SUPPRESS + "fail_on = 'note'", 4, "move it above"),
        ("gpus = 1\n[tool.stallproof]\nrendered = true", 2, "drop that prefix"),
        (b"gpus = 1\n# caf\xe9", 2, "UTF-8"),
        ("exclude = " + "[" * 5000, None, "nested too deeply"),
        ("gpus = " + "9" * 5000, 1, "not valid TOML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_name_the_line_and_the_cause(project, text, line, cause):
    with pytest.raises(InputError) as raised:
        load(project, text)
    assert (raised.value.file, raised.value.line) == ("stallproof.toml", line)
    assert cause in raised.value.cause


def test_pyproject(project):
    text = (
        '[project]\nname = "x"\n\n[tool.stallproof]\ngpus = 2\n\n[[tool.stallproof.suppress]]\nid = "a"\nreason = "b"'
    )
    settings = load(project, text, "pyproject.toml")
    assert (settings.gpus, settings.suppressions[0].line) == (2, 7)
    with pytest.raises(InputError, match="keep the settings in one file"):
        load(project, "gpus = 1")


def test_a_pyproject_that_is_not_ours_is_passed_over(project):
    assert load(project, 'dependencies = ["stallproof"]\n[broken', "pyproject.toml") == Settings()
    with pytest.raises(InputError, match=r"no \[tool.stallproof\]|not valid TOML"):
        load_settings(Path("pyproject.toml"), [])


def test_a_pyproject_of_ours_that_is_not_utf8_is_an_error(project):
    with pytest.raises(InputError, match="UTF-8"):
        load(project, b"# caf\xe9\n[tool.stallproof]\ngpus = 1", "pyproject.toml")


def test_lookup_order(project, tmp_path):
    for gpus, folder in enumerate([tmp_path, project, project / "a", project / "b"]):
        (folder / "models").mkdir(parents=True, exist_ok=True)
        (folder / "stallproof.toml").write_text(f"gpus = {gpus}")
    other_checkout = tmp_path / "other"
    (other_checkout / ".git").mkdir(parents=True)

    assert load_settings(None, [Path("a/models/config.pbtxt")]).gpus == 2
    assert load_settings(None, [Path("models")]).gpus == 1
    assert load_settings(None, [Path("a"), other_checkout]).gpus == 2
    assert load_settings(None, [other_checkout]).gpus == 1
    assert load_settings(Path("b/stallproof.toml"), [Path("a")]).gpus == 3
    with pytest.raises(InputError, match="--settings"):
        load_settings(None, [Path("a"), Path("b")])
    with pytest.raises(InputError, match="no such file"):
        load_settings(Path("missing.toml"), [])
