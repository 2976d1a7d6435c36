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


SEQUENCES = f"max_batch_size: 2 {PLAIN} sequence_batching {{ max_sequence_idle_microseconds: 600000000 }}"
# A first step refuses the request while one that is listed after it waits to be offered.
CRASHING = {
    "models": {"s": SEQUENCES, "a": PLAIN},
    "ensembles": {"e": [{"model": "s", "after": []}, {"model": "a", "after": []}]},
    "requests": [request("r1", "e", sequence=1)],
    "triton_version": "24.10",
}
