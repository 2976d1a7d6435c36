import json

from stallproof.spec.errors import MAX_FILE_BYTES, MAX_REQUESTS, MAX_SCENARIO_BYTES
from tests.support import ROOT, cli

EXAMPLE = (ROOT / "examples" / "scenario.json").read_text()


def test_the_size_limit_has_room_for_the_most_requests():
    request = {"id": "request-999999", "at_ms": 99999.999, "model": "a_long_model_name", "batch": 1, "run_ms": 12.5}
    seen = {"outcome": "ok", "start_ms": 99999.999, "end_ms": 99999.999, "batch_size": 8}
    one = json.dumps({"requests": [request], "observed": {request["id"]: seen}}, indent=4)
    assert len(one) * MAX_REQUESTS < MAX_SCENARIO_BYTES


def test_a_scenario_may_be_larger_than_other_files(tmp_path):
    (file := tmp_path / "scenario.json").write_text(EXAMPLE + " " * MAX_FILE_BYTES)
    assert cli("simulate", file).exit_code == 0
    with file.open("r+b") as stream:
        stream.truncate(MAX_SCENARIO_BYTES + 1)
    result = cli("simulate", file)
    assert (result.exit_code, "limit of 512 MiB" in result.stderr) == (2, True)
