"""Reads one `[[objective]]` of the settings file."""

from pathlib import Path

from stallproof.readers.execution_times import read_execution_times
from stallproof.readers.settings.toml_table import TomlTable
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.load import LOAD_LIMITS, ExecutionTimes, Load, Objective, check_load

OBJECTIVE_KEYS = ("model", *LOAD_LIMITS, "run_ms", "stats")


def read_objective(table: TomlTable, folder: Path) -> Objective:
    def whole(key: str) -> int | None:
        least, most = LOAD_LIMITS[key]
        return table.number(key, int(least), most)

    model = table.text("model") or table.fail("model", 'an objective needs its model: add model = "NAME"')
    p99_ms = table.real("p99_ms")
    if p99_ms is None:
        table.fail("p99_ms", "an objective needs its latency: add p99_ms = MILLISECONDS")
    load = Load(table.real("rate"), whole("concurrency"), whole("sequence_length"), whole("shapes") or 1)
    try:
        check_load(load, p99_ms, str)
    except InputError as error:
        table.fail("", error.cause)
    return Objective(model, load, p99_ms, _times(table, folder), table.file.name, table.line())


def _times(table: TomlTable, folder: Path) -> ExecutionTimes:
    stats = table.text("stats")
    if stats and "://" in stats:
        table.fail("stats", "a check should not depend on a live server: save its statistics, and name that file")
    if isinstance(table.get("run_ms"), dict):
        by_model = table.table("run_ms")
        run_ms = [f"{name}={by_model.text(name)}" for name in by_model.content]
    else:
        run_ms = [text] if (text := table.text("run_ms")) else []
    if not (run_ms or stats):
        table.fail(
            "", 'an objective needs execution times: add run_ms = "1:8,16:22" (batch size:ms), or stats = "FILE"'
        )
    try:
        return read_execution_times(run_ms, stats and str(folder / stats))
    except InputError as error:
        table.fail("stats" if error.file else "run_ms", str(error))
