"""What looks like a config or a model's code is checked, or else is undecided."""

from textwrap import indent

import pytest

from tests.readers.models.repos import LEAKY, check, found, model, open_ids, source
from tests.support import cli

BIND = "from pytriton.triton import Triton\nwith Triton() as triton:\n    triton.bind(model_name='m')\n"
WHOLE = 'backend: "onnxruntime"\n' + LEAKY


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model(tmp_path / "models", "fine")
    return tmp_path


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


@pytest.mark.parametrize(
    ("name", "text", "item"),
    [
        ("drafts/ranker.pbtxt", LEAKY, "unread-config:drafts"),
        ("models/fine/config.gpu.pbtxt", LEAKY, "unread-config:fine"),
        ("models/fine/configs/big.pbtxt", LEAKY, "unread-config:configs"),
        ("models/lost/1/config.pbtxt", LEAKY, "unread-config:1"),
        ("drafts/config.txt", LEAKY, "unread-config:drafts"),
        ("drafts/config.json", '{"dynamic_batching": {}}', "unread-config-text:config.json"),
        ("src/router.py", source(), "unread-code:router.py"),
        ("serve.py", BIND, "pytriton-bind:serve.py"),
        ("make.sh", f"cat > config.pbtxt <<END\n{LEAKY}END\n", "unread-config-text:make.sh"),
        ("make.py", f"CONFIG = '''{LEAKY}'''\n", "unread-config-text:make.py"),
        ("values.yaml", "more: |\n  dynamic_batching { priority_levels: 2 }\n", "unread-config-text:values.yaml"),
        (
            "templates/map.yaml",
            "{{- if .Values.on }}\nconfig: |\n" + indent(LEAKY, "  "),
            "unread-config-text:map.yaml",
        ),
    ],
)
def test_a_file_that_was_skipped_is_undecided_and_its_way_out_works(name, text, item, root):
    write(root, name, text)
    report = check(".")
    assert (report["exit"], open_ids(report)) == (3, [item])
    assert f"--exclude {name}" in report["undecided"][0]["settle"]
    assert check(".", "--exclude", name)["exit"] == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.pbtxt", 'item { id: 1 name: "cat" }'),
        ("models/fine/config.pbtxt.bak", LEAKY),
        ("models/fine/0/model.py", source()),
        (
            "client.py",
            "import tritonclient\nsock.bind(address)\nconfig = {'instance_group': [], 'max_batch_size': 4}\n",
        ),
        ("train.yaml", 'max_batch_size: 4\nbackend: "nccl"\ninstance_group: [{count: 1}]\n'),
    ],
)
def test_other_files_are_left_alone(name, text, root):
    write(root, name, text)
    assert check(".")["exit"] == 0


def test_code_beside_its_config_is_not_taken_for_no_code(root):
    write(root, "models/flat/config.pbtxt", 'backend: "python"')
    write(root, "models/flat/model.py", source())
    assert open_ids(check(".")) == ["unread-code:model.py"]


@pytest.mark.parametrize(
    "opening",
    [
        "models:\n  ranker:\n    config: |\n",
        "models:\n  - name: ranker\n    pbtxt: |-\n",
        "kind: ConfigMap\ndata:\n    ranker.config.pbtxt: |\n",
    ],
)
def test_a_config_inside_yaml_is_checked_at_its_own_lines(opening, root):
    write(root, "values.yaml", opening + indent(WHOLE, " " * 6))
    (finding,) = found(check("."), "consumer-drift")
    assert (finding["models"], finding["file"], finding["line"]) == (["ranker"], "values.yaml", 9)
    assert cli("check", "-", stdin=(root / "values.yaml").read_text()).exit_code == 1


def test_a_large_data_file_stops_nothing_even_if_it_names_a_metric(root):
    write(root, "dump.json", '[{"__name__": "nv_inference_count"}' + " " * 17 * 2**20 + "]")
    assert check(".")["exit"] == 0
