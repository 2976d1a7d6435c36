"""`diagnose` on a real Triton. All the states take minutes and a quiet machine: set STALLPROOF_EVERY_STATE=1."""

import os

import pytest

from tests.commands.diagnose.states import EXPECTED, outcome
from tests.support import cli_json
from tools.live_states import STATES, server_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("triton")]


def test_a_hang_is_named_and_its_recording_gives_the_same_report(tmp_path):
    repository, recording = STATES["head-of-line"].write(tmp_path / "models"), tmp_path / "watch.json"
    with server_in(STATES["head-of-line"]) as triton:
        watched = ("--metrics", triton.metrics_url, "--seconds", 6, "--record", recording)
        status, report = cli_json("diagnose", triton.url, repository, *watched)
    assert (status, outcome(report)) == (1, EXPECTED["head-of-line"])
    assert cli_json("diagnose", recording, repository) == (status, report)


@pytest.mark.skipif(not os.environ.get("STALLPROOF_EVERY_STATE"), reason="STALLPROOF_EVERY_STATE is not set")
@pytest.mark.parametrize("name", STATES)
def test_each_state_gets_its_verdict_and_cause(name):
    with server_in(STATES[name]) as triton:
        _, report = cli_json("diagnose", triton.url, triton.repository, "--metrics", triton.metrics_url)
    assert outcome(report) == EXPECTED[name]
