"""What tests of several parts share."""

import json
import time
from pathlib import Path

from click.testing import CliRunner

from stallproof.cli.main import INTERNAL_ERROR, main

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"


def cli(*args, stdin=None):
    """Runs the command in this process. An internal error fails the test."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], stdin, catch_exceptions=False)
    if result.exit_code == INTERNAL_ERROR:
        raise result.exception.__cause__
    return result


def cli_json(*args):
    result = cli(*args, "--format", "json")
    return result.exit_code, json.loads(result.stdout)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result
