"""Reads how long executions take: from `--run-ms`, and from a server's statistics."""

import re
from collections.abc import Iterable
from math import inf
from pathlib import Path

from stallproof.readers.files import shown
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.live import ModelStats
from stallproof.spec.inputs.load import ExecutionTimes, MeasuredTime, RunTimes

LONGEST_RUN_MS = 86_400_000
FEW_EXECUTIONS = 10
_PAIR = re.compile(r"\s*([0-9]{1,9})\s*:\s*([0-9]*\.?[0-9]+)\s*(?:ms)?\s*")


def read_execution_times(run_ms: Iterable[str], stats: str | None) -> ExecutionTimes:
    given: dict[str, RunTimes] = {}
    for text in run_ms:
        model, _, pairs = text.rpartition("=")
        if (model := model.strip()) in given:
            raise InputError(f"the run times {f'of {model} ' if model else ''}are given twice: join them with commas")
        given[model] = _run_times(pairs, text)
    if stats is None:
        return ExecutionTimes(given, {}, {})
    return _with_statistics(given, stats)


def _run_times(pairs: str, whole: str) -> RunTimes:
    measured: dict[int, MeasuredTime] = {}
    for pair in pairs.rstrip(", ").split(","):
        if not (found := _PAIR.fullmatch(pair)):
            raise InputError(
                f"cannot read the run times {whole!r} at {pair.strip()!r}: write BATCH:MS, with commas between pairs "
                "and a point in a fraction, as in 1:8.5,16:22. Put MODEL= in front for another model on the path"
            )
        size, ms = int(found[1]), float(found[2])
        if size < 1 or not 0 < ms <= LONGEST_RUN_MS or size in measured:
            raise InputError(
                f"in the run times {whole!r}, {pair.strip()!r} needs a batch size above 0 that is given once, "
                f"and a time above 0 and up to {LONGEST_RUN_MS:,} ms"
            )
        measured[size] = MeasuredTime(size, ms)
    return RunTimes(tuple(sorted(measured.values())))


def _with_statistics(given: dict[str, RunTimes], source: str) -> ExecutionTimes:
    from stallproof.readers.live.address import Address, is_url
    from stallproof.readers.live.sources import read_stats

    # The newest version of each model is the one that clients get.
    oldest_first = sorted(read_stats(source).items(), key=lambda entry: (len(entry[0].version), entry[0].version))
    stats = {key.name: each for key, each in oldest_first}
    return ExecutionTimes(
        given,
        {name: RunTimes(_without_cold_starts(times)) for name, each in stats.items() if (times := _mean_times(each))},
        {name: each.success_ns / max(1, each.totals.successes) / 1e6 for name, each in stats.items()},
        str(Address.of_server(source)) if is_url(source) else shown(Path(source)),
    )


def _mean_times(stats: ModelStats) -> list[MeasuredTime]:
    """A model with no batch dimension may report a size of 0."""
    sizes = {max(1, size): each for size, each in sorted(stats.by_batch_size.items()) if each.ns > 0}
    return [MeasuredTime(size, 1000 * each.mean_s, each.number) for size, each in sizes.items()]


def _without_cold_starts(times: list[MeasuredTime]) -> tuple[MeasuredTime, ...]:
    """A model's first execution is often slow. It shows as a rare size that is slower than a larger, commoner one."""
    kept, quickest_larger = [], inf
    for each in reversed(times):
        if each.executions >= FEW_EXECUTIONS:
            quickest_larger = min(quickest_larger, each.ms)
        if each.executions >= FEW_EXECUTIONS or each.ms <= 1.1 * quickest_larger:
            kept.append(each)
    return tuple(reversed(kept))
