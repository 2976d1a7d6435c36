"""The commands give one report wherever their jobs run."""

import pytest

from tests.support import DATA, cli_json

on_workers = pytest.mark.parametrize("where", ["processes", "dask"], indirect=True)


def flags(where):
    jobs, scheduler = where
    return ("--scheduler", scheduler) if scheduler else ("--jobs", jobs)


@on_workers
def test_check(where):
    fleet = [DATA / "cases" / name / "models" for name in ("self-call", "limiter-bystander", "timeout-below-delay")]
    command = ("check", *fleet, "--server-args", "--rate-limit=execution_count")
    code, report = cli_json(*command)
    assert {"call-cycle", "limiter-deadlock"} <= {finding["rule"] for finding in report["findings"]}
    assert cli_json(*command, *flags(where)) == (code, report)


@on_workers
def test_verify(where):
    def results(*more):
        code, report = cli_json("verify", "--property", "no-stalled-instance", "--engine", "z3", *more)
        return code, [result | {"seconds": 0} for result in report["results"]]

    code, here = results()
    assert {result["verdict"] for result in here} == {"violated", "proved"}
    assert results(*flags(where)) == (code, here)
