"""`check` on one model, on fleets, and on awkward repositories."""

import sys
from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.measuring import ROOT, Cost, Row, Stopwatch, time_row

LIMITER_ON = "--server-args=--rate-limit=execution_count"
# The schema is loaded without the rest of tritonclient, which is the quickest that it can be done, and as `check` does.
BARE_PYTHON = """\
import importlib.util, pathlib, rich.console
package = pathlib.Path(importlib.util.find_spec("tritonclient").origin).parent
spec = importlib.util.spec_from_file_location("schema", package / "grpc" / "model_config_pb2.py")
spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""


def rows(watch: Stopwatch) -> Iterator[Row]:
    bare = watch.measure([sys.executable, "-c", BARE_PYTHON], 0, "", repeats=9)
    yield time_row("`check`, one model", watch.one_model, "bare Python", bare, 3)
    yield from _fleets(watch)
    yield from _awkward(watch)


def _fleets(watch: Stopwatch) -> Iterator[Row]:
    small, large = (workloads.write_fleet(watch.folder / f"fleet-{models}", models) for models in (200, 2_000))
    for state, flags, rule in (("on", LIMITER_ON, "-deadlock"), ("off", "", "consumer-drift")):
        hundreds = watch.ours(f"check {flags}", small, status=1, shows=rule, repeats=3)
        thousands = watch.ours(f"check {flags}", large, status=1, shows=rule)
        yield time_row(f"`check`, 200 models, limiter {state}", hundreds, "one model", watch.one_model, 10)
        yield time_row(f"`check`, 2,000 models, limiter {state}", thousands, "200 models", hundreds, 12, 500)


def _awkward(watch: Stopwatch) -> Iterator[Row]:
    one = watch.one_model
    for name in ("leaves-10", "fleet-20"):
        cost = watch.ours("check", ROOT / "tests" / "data" / "slow" / name, status=1, shows="-deadlock", repeats=3)
        yield time_row(f"`check`, the deadlock search on {name}", cost, "one model", one, 12)

    templates = workloads.write_templates(watch.folder / "templates", 20)
    cost = watch.ours("check", templates, status=3, shows="placeholder", repeats=3)
    yield time_row("`check`, 20 configs of seven placeholders", cost, "one model", one, 12)

    tree = workloads.write_crowded_tree(watch.folder / "crowded", 100_000)
    find = watch.measure(["sh", "-c", 'find "$0" | wc -l', tree], 0, "", repeats=5)
    allowed = Cost(5 * find.seconds + one.seconds, 0, one.megabytes, "")
    cost = watch.ours("check", tree, status=1, shows="consumer-drift", repeats=5)
    yield time_row("`check`, among 100,000 other files", cost, "5 times `find`, and one model", allowed, 1)

    rings = (workloads.write_ring(watch.folder / f"ring-{count}", count) for count in (1_024, 4_096))
    small, large = (watch.ours("check", ring, status=1, shows="call-cycle", repeats=3) for ring in rings)
    yield time_row("`check`, a ring of 4,096 instances", large, "1,024 instances", small, 6)
