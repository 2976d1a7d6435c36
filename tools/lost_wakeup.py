"""Shows on a real Triton why one instance behind a full queue serves so little. Run it on a quiet machine.

The server has one core. Whether its instance parks before the batcher that it has woken looks at the gate is then up to
the kernel, which can be told to put the instance last. Nothing else differs between the first two rows.
"""

from itertools import pairwise
from statistics import median

from stallproof.checks.replay.client import Client
from stallproof.checks.replay.installation import find_installation
from stallproof.checks.replay.server import running_server
from stallproof.checks.replay.threads import put_last, tell_apart
from stallproof.spec.inputs.scenario import Outcome, Request, Scenario
from stallproof.spec.triton.config import Batching, ModelConfig, QueuePolicy, System

SECONDS, GAP_MS, RUN_MS, BATCH = 3, 10, 60, 4


def row(cap: int, batcher_first: bool) -> str:
    system = System({"m": ModelConfig(BATCH, batching=Batching(default_policy=QueuePolicy(max_size=cap)))})
    requests = tuple(Request(f"r{at_ms}", at_ms, "m", run_ms=RUN_MS) for at_ms in range(0, SECONDS * 1_000, GAP_MS))
    with running_server(find_installation(None), Scenario(system, requests, SECONDS * 1_000)) as server:
        if batcher_first:
            put_last(tell_apart(server).silent)
        observed = Client(server).play(requests, SECONDS * 1_000).observed.values()
    served = [(each.start_ms or 0, each.end_ms or 0) for each in observed if each.outcome is Outcome.OK]
    idle_ms = median(later[0] - earlier[1] for earlier, later in pairwise(sorted(set(served))))
    first = "The batcher" if batcher_first else "The instance"
    return f"| {cap or 'None'} | {first} | {len(served) / SECONDS:.0f} | {idle_ms:.0f} ms |"


if __name__ == "__main__":
    print(
        "| `max_queue_size` | Goes first | Served a second | Median gap between batches |", "|---" * 4 + "|", sep="\n"
    )
    for cap, batcher_first in ((12, False), (12, True), (5_000, True), (0, True)):
        print(row(cap, batcher_first), flush=True)
