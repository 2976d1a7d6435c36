"""`check` on a model with a copy of a large library beside it."""

from collections.abc import Iterator

from benchmarks.copied_libraries import USES, write_model_with
from benchmarks.measuring import Row, Stopwatch, time_row


def rows(watch: Stopwatch) -> Iterator[Row]:
    for library in USES:
        repository = write_model_with(library, watch.folder / f"with-{library}")
        cost = watch.ours("check", repository, status=1, shows="call-cycle", repeats=3)
        yield time_row(f"`check`, a model that uses its copy of {library}", cost, "one model", watch.one_model, 12)
