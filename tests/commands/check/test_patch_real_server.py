"""What `check --diff` claims of its edits, on a real Triton."""

import shutil
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from stallproof.spec.inputs.monitoring import SUCCESSES
from tests.commands.check.patching import SEQUENCES, apply, ensemble, step_model
from tools.live_states import ServerState, server_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("root", "triton")]


@dataclass(frozen=True)
class Repository(ServerState):
    folder: Path = Path("models")

    def write(self, repository):
        return shutil.copytree(self.folder, repository)


async def no_traffic(traffic):
    pass


@contextmanager
def serving(*server_args):
    with (
        server_in(Repository({}, no_traffic, server_args=server_args)) as triton,
        httpx.Client(base_url=triton.url, trust_env=False, timeout=5) as client,
    ):
        yield client, triton


def ask(client, name, **flags):
    tensor = {"name": "IN", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
    body = {"inputs": [tensor], "parameters": {"sequence_id": 7, **flags}}
    reply = client.post(f"/v2/models/{name}/infer", json=body).json()
    return reply.get("error") or {each["name"]: each["data"] for each in reply["outputs"]}


@pytest.mark.parametrize(("order", "dims"), [("ab", 2), ("ba", -1)])
def test_steps_in_a_row_give_the_same_answers_and_a_refusal_is_answered(root, order, dims):
    step_model(root / "models", "a", SEQUENCES, factor=2, dims=dims)
    step_model(root / "models", "b", factor=3, dims=dims)
    ensemble(root / "models", "both", *((name, "IN", name.upper()) for name in order), dims=dims)
    apply("models", "--triton-version=24.10")
    with serving() as (client, _):
        assert ask(client, "both", sequence_start=True) == {"A": [2, 4], "B": [3, 6]}
        time.sleep(1.2)
        assert "START" in ask(client, "both")
        assert ask(client, "a", sequence_start=True, sequence_end=True) == {"OUT": [2, 4]}


def test_with_a_copy_the_last_request_of_a_sequence_is_answered(root):
    step_model(root / "models", "m", "sequence_batching { max_sequence_idle_microseconds: 20000000 }")
    ensemble(root / "models", "twice", ("m", "IN", "A"), ("m", "A", "OUT"))
    apply("models")
    with serving() as (client, _):
        assert ask(client, "twice", sequence_start=True) == ask(client, "twice", sequence_end=True) == {"OUT": [4, 8]}


def test_a_model_has_its_series_from_its_load_to_its_unload(root):
    step_model(root / "models", "m")
    with serving("--model-control-mode=explicit", "--load-model=m") as (client, triton):

        def has_series():
            return f'{SUCCESSES}{{model="m"' in client.get(f"{triton.metrics_url}/metrics").text

        assert has_series()
        client.post("/v2/repository/models/m/unload").raise_for_status()
        deadline = time.monotonic() + 30
        while has_series() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not has_series()
