"""What one sample of a server with 200 models costs us: its statistics and its metrics, fetched and parsed."""

import sys
from collections.abc import Iterator

from benchmarks.measuring import Row, Stopwatch
from tools.mock_triton import MockModel, MockTriton

SAMPLES = 20
# The server runs in this process, so the child's CPU time is all its own.
SAMPLING = f"""\
import sys, time
from stallproof.readers.live.address import Address
from stallproof.readers.live.connection import Connection
from stallproof.readers.live.watch import Watcher
server = Address.of_server(sys.argv[1])
with Connection({{}}) as connection:
    watcher = Watcher(server, connection, server.metrics(sys.argv[1]), connection)
    began = time.process_time()
    samples = [watcher.sample() for _ in range({SAMPLES})]
print((time.process_time() - began) / {SAMPLES}, len(samples[-1].metrics), "models")
"""
PLAIN_READ = f"""\
import json, sys, time, httpx
from prometheus_client.parser import text_string_to_metric_families
with httpx.Client(trust_env=False) as client:
    began = time.process_time()
    for _ in range({SAMPLES}):
        stats = client.get(sys.argv[1] + "/v2/models/stats").json()
        list(text_string_to_metric_families(client.get(sys.argv[1] + "/metrics").text))
print((time.process_time() - began) / {SAMPLES}, len(stats["model_stats"]), "models")
"""


def rows(watch: Stopwatch) -> Iterator[Row]:
    models = {f"model_{number}": MockModel(answers=1600, sizes=16) for number in range(200)}
    with MockTriton(models).serving() as mock:
        ours, plain = (
            float(watch.measure([sys.executable, "-c", script, mock.url], 0, "200 models").output.split()[0])
            for script in (SAMPLING, PLAIN_READ)
        )
    work, peer = "`diagnose`, one sample of 200 models", "Fetching and parsing both replies whole"
    yield Row(work, f"{ours:.3f} s of CPU", peer, f"{plain:.3f} s of CPU", ours / plain, "under 1 s of CPU", ours < 1)
