"""One forecast, and a search for settings."""

from collections.abc import Iterator

from benchmarks.measuring import ROOT, Row, Stopwatch, time_row

MODEL = ROOT / "examples" / "sizing" / "ranker"
FORECAST = "forecast --rate 400 --run-ms 1:8,16:22"


def rows(watch: Stopwatch) -> Iterator[Row]:
    one = watch.ours(FORECAST, MODEL, status=0, shows="p99", repeats=3)
    yield time_row("`forecast`", one, "`check`, one model", watch.one_model, 10)
    search = watch.ours(f"{FORECAST} --p99 40", MODEL, status=1, shows="Option 1")
    yield time_row("`forecast --p99`", search, "`check`, one model", watch.one_model, 60)
