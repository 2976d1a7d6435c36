"""Small model repositories for the tests."""

from tests.support import cli_json

LIMITER = "--server-args=--rate-limit=execution_count"
LEAKY = (
    "max_batch_size: 8\ninstance_group { count: 4 kind: KIND_CPU }\n"
    "dynamic_batching {\n max_queue_delay_microseconds: 100\n default_queue_policy { max_queue_size: 64 }\n}\n"
)


def source(*statements):
    body = "".join(f"        {statement}\n" for statement in (*statements, "return []"))
    head = "import os\nimport triton_python_backend_utils as pb_utils\nclass TritonPythonModel:\n"
    return f"{head}    def execute(self, requests):\n{body}"


def call(name, more=""):
    return f"pb_utils.InferenceRequest(model_name={name}, inputs=[], requested_output_names=[]{more}).exec()"


def model(root, name, config="", calls=(), code=None, versions=(1,)):
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    if config is not None:
        (folder / "config.pbtxt").write_bytes(config if isinstance(config, bytes) else config.encode())
    for version in versions:
        (folder / str(version)).mkdir(exist_ok=True)
        (folder / str(version) / "model.py").write_text(code or source(*(call(repr(each)) for each in calls)))
    return folder


def needing(resource="R", need=1, count=1, more=""):
    limiter = f'rate_limiter {{ resources {{ name: "{resource}" count: {need} {more} }} }}'
    return f"instance_group {{ count: {count} kind: KIND_CPU {limiter} }}\n"


def check(*args):
    status, report = cli_json("check", *args)
    return report | {"exit": status}


def found(report, rule):
    return [finding for finding in report["findings"] if finding["rule"] == rule]


def errors(report):
    return [finding["rule"] for finding in report["findings"] if finding["level"] == "error"]


def open_ids(report):
    return [item["id"] for item in report["undecided"]]
