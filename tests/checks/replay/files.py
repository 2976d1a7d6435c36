"""Small scenario files, whose outcome does not depend on timing."""

import json

# Times then decide nothing, however busy the machine is. Outcomes and batch sizes still must match.
ANY_TIME = ("--tolerance", 60_000)
LIMITER = ["--rate-limit=execution_count"]
PLAIN = "instance_group { kind: KIND_CPU }"


def needing(resource):
    return (
        f"instance_group {{ kind: KIND_CPU rate_limiter {{ resources {{ name: {json.dumps(resource)} count: 1 }} }} }}"
    )


def request(name, model, at_ms=0, **fields):
    return {"id": name, "model": model, "at_ms": at_ms, **fields}


def write(folder, **fields):
    """Watching stops once all is answered, so a long `until_ms` costs nothing."""
    document = {"models": {"a": PLAIN}, "requests": [request("r1", "a")], "until_ms": 30_000} | fields
    file = folder / "scenario.json"
    file.write_text(json.dumps(document))
    return file


def outcomes(report):
    return {name: seen["outcome"] for name, seen in report["observed"].items()}
