"""Which models are checked together, and under which launcher."""

import pytest

from tests.readers.models.repos import LEAKY, check, errors, found, model, needing, open_ids
from tests.support import cli

BOTH = "--model-repository=a --model-repository=b"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def launch(root, flags="--model-repository=models", release="24.10", name="run.sh", options=""):
    run = f"docker run {options} -v $PWD:/w -w /w nvidia/tritonserver:{release}-py3 tritonserver {flags}"
    (root / name).write_text(run)


def head_of_line(first, second):
    model(first, "tokenizer")
    model(first, "summarize", needing(), calls=["tokenizer"])
    model(second, "translate", needing(), calls=["tokenizer"])


def test_a_flag_beats_the_settings_which_beat_the_launcher(root):
    model(root / "models", "m", LEAKY)
    launch(root, release="26.08")
    assert check(".")["exit"] == check("models")["exit"] == check("models/m")["exit"] == 0
    (root / "stallproof.toml").write_text('triton_version = "25.01"')
    assert (errors(check(".")), check(".", "--triton-version=26.09")["exit"]) == (["consumer-drift"], 0)
    assert check(".")["servers"][0]["sources"]["triton_version"] is None


def test_where_launchers_disagree_each_is_checked_and_a_fault_is_one_finding(root):
    model(root / "models", "m", LEAKY)
    for release in ("24.10", "25.03", "26.08"):
        launch(root, release=release, name=f"{release}.sh")
    (finding,) = found(check("."), "consumer-drift")
    assert finding["releases"] == ["24.10", "25.03"]
    assert "server of 24.10.sh:1 and 25.03.sh:1, and not for that of 26.08.sh:1" in finding["message"]
    assert "`26.08.sh:1` loads models: Triton 26.08 (line 1)" in " ".join(cli("check", ".").stdout.split())


def test_a_repository_that_no_launcher_serves_takes_nothing_from_one(root):
    model(root / "models", "m", LEAKY)
    model(root / "other", "o", LEAKY)
    launch(root, release="26.08")
    assert [finding["models"] for finding in found(check("."), "consumer-drift")] == [["o"]]


@pytest.mark.parametrize("args", [["."], ["a"], ["a", "b", "--server-args", f"--rate-limit=execution_count {BOTH}"]])
def test_the_repositories_of_one_server_are_one_deployment(args, root):
    head_of_line(root / "a", root / "b")
    launch(root, f"--rate-limit=execution_count {BOTH}")
    assert errors(check(*args)) == ["limiter-deadlock"]


def test_a_name_in_two_repositories_is_refused_without_namespacing(root):
    model(root / "a", "twin")
    model(root / "b", "twin", LEAKY)
    launch(root, BOTH)
    assert [each["file"] for each in found(check("."), "load-error")] == ["b/twin/config.pbtxt"]
    launch(root, f"{BOTH} --model-namespacing=true")
    assert (errors(check(".")), list(check(".")["models"])) == (["consumer-drift"], ["a/twin", "b/twin"])


@pytest.mark.parametrize(("loaded", "left_out"), [("m", False), ("'*'", False), ("$WHICH", False), ("other", True)])
def test_a_finding_says_that_load_model_leaves_its_model_out(loaded, left_out, root):
    model(root / "models", "m", LEAKY)
    launch(root, f"--model-store=models --model-control-mode=explicit --load-model {loaded}")
    assert ("--load-model leaves out m" in found(check("."), "consumer-drift")[0]["message"]) == left_out


@pytest.mark.parametrize(
    "flags", ["$MORE", "--rate-limit=$MORE", "--rate-limit=execution_count --rate-limit-resource=R:$MORE"]
)
def test_an_unknown_flag_is_undecided_only_where_it_matters(flags, root):
    launch(root, f"--model-store=models --http-port $PORT {flags}")
    model(root / "models", "tokenizer")
    assert check(".")["exit"] == 0
    head_of_line(root / "models", root / "models")
    assert (check(".")["exit"], open_ids(check("."))) == (3, ["server-flags:MORE"])
    assert check(".", "--server-args=--rate-limit=off")["exit"] == 0


def test_flags_that_triton_refuses_are_no_pass(root):
    model(root / "models", "m")
    launch(root, "--model-store=models --rate-limit=on")
    assert open_ids(check(".")) == ["server-flags:refused"]


def test_a_launcher_picks_the_config(root):
    (model(root / "models", "m") / "configs").mkdir()
    (root / "models/m/configs/big.pbtxt").write_text(LEAKY)
    launch(root)
    assert check(".")["exit"] == 0
    launch(root, "--model-store=models --model-config-name=big")
    assert (errors(check(".")), open_ids(check("."))) == (["consumer-drift"], [])


@pytest.mark.parametrize(
    ("flags", "is_open"),
    [
        ("--model-repository=s3://bucket --rate-limit=execution_count", True),
        ("--model-repository=s3://bucket $MORE", True),
        ("--model-repository=s3://bucket ' --rate-limit=execution_count", True),
        ("--model-repository=plain --model-repository=s3://bucket --rate-limit=execution_count", True),
        ("--model-repository=s3://bucket", False),
        ("--model-repository=plain --rate-limit=execution_count", False),
    ],
)
def test_a_server_that_may_load_either_repository_is_no_pass_where_one_would_hang(root, flags, is_open):
    model(root / "plain", "m")
    head_of_line(root / "calling", root / "calling")
    launch(root, flags)
    report = check(".")
    assert (report["exit"], open_ids(report)) == ((3, ["server-repository:calling"]) if is_open else (0, []))
    assert check(".", "--server-args=--rate-limit=off")["exit"] == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("prod.sh", "tritonserver --model-repository=models ' --rate-limit=execution_count"),
        ("compose.yaml", "services:\n  a: {command: tritonserver --rate-limit=execution_count"),
    ],
)
def test_a_launcher_that_cannot_be_parsed_is_not_hidden_by_one_that_can(root, name, text):
    head_of_line(root / "models", root / "models")
    launch(root)
    (root / name).write_text(text)
    report = check(".")
    assert (report["exit"], [item["file"] for item in report["undecided"]]) == (3, [name])
