"""`stallproof diagnose`: from a server, or a recording of one, to a report."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stallproof.checks.rules.live.run import apply_live_rules
from stallproof.commands.check.suppression import suppress
from stallproof.jobs.progress import progress
from stallproof.readers.files import shown
from stallproof.readers.live.address import Address, is_url, parse_headers
from stallproof.readers.live.recording import parse_recording, recording_text
from stallproof.readers.live.repository import ServedModels, read_local, served_models
from stallproof.readers.strict_json import read_json
from stallproof.reports.files import check_writable, write_atomically
from stallproof.spec.errors import MAX_FILE_BYTES, InputError
from stallproof.spec.inputs.live import ServerWatch
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import Assumed, Level, ModelSummary
from stallproof.spec.results.live import DiagnoseReport, LiveFinding
from stallproof.spec.triton.behaviour import Behaviour, parse_patches

DEFAULT_SECONDS = 10
FEWEST_SECONDS, MOST_SECONDS = 1, 3600


@dataclass(frozen=True)
class WatchOptions:
    metrics: str | None = None
    seconds: float | None = None
    headers: Iterable[str] | Mapping[str, str] = ()
    record: Path | None = None


def run_diagnose(source: str, paths: Sequence[Path], settings: Settings, options: WatchOptions) -> DiagnoseReport:
    local = read_local(paths, settings)  # a slip in the paths shows before the watch, not after it
    if options.record:
        check_writable(options.record)
    watch = _watch(source, options) if is_url(source) else _recorded(Path(source), options)
    warnings = _record(watch, options.record) if options.record else []
    if not any(sample.totals for sample in watch.samples):
        raise InputError("the server has no model loaded, so there is nothing to watch", watch.url)
    report = _report(watch, served_models(watch, local, settings), settings, warnings)
    # A baseline, and the warnings about suppressions that match nothing, are about `check`'s findings.
    accepted = suppress(report, settings, None, datetime.date.today())
    return replace(report, findings=accepted.findings, undecided=accepted.undecided, suppressed=accepted.suppressed)


def _watch(url: str, options: WatchOptions) -> ServerWatch:
    from stallproof.readers.live.watch import sample_times, watch_server

    seconds = DEFAULT_SECONDS if options.seconds is None else options.seconds
    if not FEWEST_SECONDS <= seconds <= MOST_SECONDS:
        raise InputError(f"--seconds must be from {FEWEST_SECONDS} to {MOST_SECONDS:,}, not {seconds:g}")
    server, headers = Address.of_server(url), parse_headers(options.headers)
    with progress(f"Watching {server}", len(sample_times(seconds))) as sampled:
        return watch_server(server, server.metrics(options.metrics), headers, seconds, sampled)


def _recorded(file: Path, options: WatchOptions) -> ServerWatch:
    if options.metrics or options.seconds is not None or options.headers:
        raise InputError("--metrics, --seconds and --header are for a server's URL, and this is a file", shown(file))
    if not file.is_file():
        raise InputError("give a server's URL, such as http://localhost:8000, or a file from --record", shown(file))
    return parse_recording(read_json(file), shown(file))


def _record(watch: ServerWatch, file: Path) -> list[str]:
    """The warnings, if any. A recording that could not be read back is not worth the loss of the report."""
    text = recording_text(watch)
    if len(text) > MAX_FILE_BYTES:
        return [f"{shown(file)} was not written: it would pass {MAX_FILE_BYTES // 2**20} MiB. Watch for fewer seconds."]
    write_atomically(file, text)
    return []


def _report(watch: ServerWatch, served: ServedModels, settings: Settings, warnings: list[str]) -> DiagnoseReport:
    repository, patches, fail_on = served.repository, parse_patches(settings.patches), settings.fail_on or Level.ERROR
    results = apply_live_rules(watch, repository, patches, served.flags_known, served.without_code, fail_on)
    instances = {row.model: row.instances for row in results.activity}
    # The files may differ from the configs in force, so no edit of them is offered. A URL has no lines.
    findings = (
        replace(finding, changes=(), line=0 if finding.file.startswith(watch.url) else finding.line)
        for finding in results.findings
    )
    return DiagnoseReport(
        assumed=Assumed(
            triton_version=str(repository.releases[0]),
            server_args=served.flags.words,
            rate_limiter=results.limiter_on,
            gpus=repository.gpus,
            patches=Behaviour(patches).patch_names,
            notes=served.notes,
            releases=repository.releases,
        ),
        models={
            name: ModelSummary(model.file, instances[name], model.callees, len(model.unresolved))
            for name, model in repository.models.items()
        },
        findings=tuple(sorted(findings, key=lambda f: (not isinstance(f, LiveFinding), list(Level).index(f.level)))),
        undecided=tuple(item for item in results.undecided if item.level.at_least(fail_on)),
        not_modelled=results.not_modelled,
        warnings=tuple(dict.fromkeys((*warnings, *served.warnings))),
        fail_on=fail_on,
        url=watch.url,
        server_version=watch.version,
        started=watch.started,
        seconds=watch.seconds,
        flags_known=served.flags_known,
        activity=results.activity,
        unseen=results.unseen,
        partial=results.partial,
    )
