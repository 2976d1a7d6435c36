"""`stallproof check`: from paths and settings to one report."""

import datetime
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from stallproof.checks.rules.run import RuleResults, apply_rules
from stallproof.checks.rules.undecided import undecided
from stallproof.checks.rules.words import some
from stallproof.commands.check.suppression import suppress
from stallproof.jobs.executor import Executor, InProcess
from stallproof.readers.discovery import Layout, find_layout
from stallproof.readers.files import shown
from stallproof.readers.models.draft import ReadContext
from stallproof.readers.models.inventory import once_a_file, summaries
from stallproof.readers.models.repository import GPUS_TRIED, read_repository
from stallproof.readers.server_args import parse_server_args
from stallproof.readers.settings.baseline import baseline_text, read_baseline
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.deployment import Gap, Model, Repository
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import Assumed, CheckReport, Level
from stallproof.spec.triton.behaviour import Behaviour, Patch, parse_patches
from stallproof.spec.triton.releases import NEWEST_KNOWN, OLDEST_MODELLED, OLDEST_TRIED, parse_release, releases_from


def run_check(
    paths: Sequence[Path], settings: Settings, executor: Executor | None = None, new_baseline: Path | None = None
) -> CheckReport:
    """What is found and not accepted. With `new_baseline`, all that is found is written there, and so accepted."""
    output = Path(settings.output) if settings.output else None
    kept = new_baseline or settings.baseline
    if output and kept and output.resolve() == Path(kept).resolve():
        raise InputError("this is the baseline: give --output another file", shown(output))
    report = examine(paths, settings, executor, [path for path in (output, new_baseline) if path])
    if new_baseline:
        unaccepted = accepted(report, replace(settings, baseline=None))
        write_atomically(new_baseline, baseline_text(unaccepted, new_baseline))
        settings = replace(settings, baseline=str(new_baseline))
    return accepted(report, settings)


def accepted(report: CheckReport, settings: Settings) -> CheckReport:
    """Sets aside what the suppressions and the baseline accept."""
    baseline = read_baseline(Path(settings.baseline)) if settings.baseline else None
    return suppress(report, settings, baseline, datetime.date.today())


def examine(
    paths: Sequence[Path], settings: Settings, executor: Executor | None = None, outputs: Sequence[Path] = ()
) -> CheckReport:
    """Everything that is found, with nothing suppressed. Refuses `outputs` that would replace a model's file."""
    release = None if settings.triton_version is None else parse_release(settings.triton_version)
    patches = parse_patches(settings.patches)
    reading = ReadContext(settings, parse_server_args(settings.server_args or ""), release)
    layout = find_layout(paths, settings.exclude, reading.flags.config_name)
    _protect_inputs(layout, settings, outputs)
    repositories = [read_repository(site, reading) for site in layout.sites.values()]
    _need_one_readable(repositories)
    results = _rule_results(repositories, patches, executor or InProcess())
    fail_on = settings.fail_on or Level.ERROR
    report = CheckReport(
        assumed=_assumed(repositories, reading, patches),
        models=summaries(layout, repositories, paths),
        findings=once_a_file(finding for each in results for finding in each.findings),
        undecided=once_a_file(undecided((left for each in results for left in each.open_questions), fail_on)),
        not_modelled=tuple(item for each in results for item in each.not_modelled),
        warnings=(
            *reading.flags.warnings,
            *layout.warnings,
            *_model_warnings(layout, repositories, reading),
            *_unused(repositories, reading),
        ),
        fail_on=fail_on,
    )
    if layout.query_files:
        report = _with_queries(report, layout, repositories)
    if not (report.models or report.queries or report.unrelated_queries or report.findings or report.undecided):
        advice = "Give a model repository, a model's folder or config.pbtxt, or a chart, rule file or dashboard."
        places = some(shown(path) for path in paths) if paths else "no path"
        raise InputError("\n".join([f"no model and no query in {places}. {advice}", *report.warnings[:5]]))
    gravest_first = sorted(report.findings, key=lambda f: (list(Level).index(f.level), f.file, f.line))
    return replace(report, findings=tuple(gravest_first), warnings=tuple(dict.fromkeys(report.warnings)))


def _protect_inputs(layout: Layout, settings: Settings, outputs: Sequence[Path]) -> None:
    for output in filter(os.path.exists, outputs):
        folders = [folder for site in layout.sites.values() for folder in site.folders.values()]
        inputs = [*layout.named_files, *(folder.config for folder in folders if folder.config)]
        inputs += [path for path in layout.query_files if path.suffix != ".json"]
        inputs += [Path(settings.file)] if settings.file else []
        real = output.resolve()
        is_code = real.suffix == ".py" and any(real.is_relative_to(folder.path.resolve()) for folder in folders)
        if is_code or str(real) in map(os.path.realpath, inputs):
            raise InputError("this is one of the files being checked: write to another", shown(output))


def _need_one_readable(repositories: Sequence[Repository]) -> None:
    models = [repository.models[name] for repository in repositories for name in sorted(repository.checked)]
    if models and all(model.opaque and model.opaque[0].gap is Gap.UNREADABLE for model in models):
        raise InputError(models[0].opaque[0].detail, models[0].file)


def _rule_results(
    repositories: Sequence[Repository], patches: frozenset[Patch], executor: Executor
) -> list[RuleResults]:
    """A job carries its repository already read, so that a cluster's workers need not see the files."""
    results = dict(executor.map(partial(apply_rules, patches=patches), repositories, "Checking repositories"))
    return [results[index] for index in range(len(repositories))]


def _assumed(repositories: Sequence[Repository], reading: ReadContext, patches: frozenset[Patch]) -> Assumed:
    notes = [f"{note}: {some(models)}." for note, models in reading.notes.items()]
    releases = sorted({release for repository in repositories for release in repository.releases})
    releases = releases or ([reading.release] if reading.release else list(releases_from(OLDEST_TRIED)))
    if releases[-1] > NEWEST_KNOWN:
        notes.append(f"Release {releases[-1]} is taken to act as {NEWEST_KNOWN} does, the newest that is known.")
    if releases[0] < OLDEST_MODELLED:
        notes.append(
            f"Release {releases[0]} is older than our model of Triton. Before {OLDEST_MODELLED}, the rate limiter also "
            "has hangs at load, reload and unload, which are not looked for."
        )
    tried = {count for repository in repositories for count in repository.gpus}
    given = GPUS_TRIED if reading.settings.gpus is None else (reading.settings.gpus,)
    return Assumed(
        triton_version=str(releases[-1]),
        server_args=reading.flags.words,
        rate_limiter=reading.flags.server.limiter_on,
        gpus=tuple(sorted(tried)) or given,
        patches=Behaviour(patches).patch_names,
        notes=tuple(notes),
        releases=tuple(releases),
    )


def _model_warnings(layout: Layout, repositories: Sequence[Repository], reading: ReadContext) -> Iterator[str]:
    for site, repository in zip(layout.sites.values(), repositories, strict=True):
        for name in sorted(repository.reached):
            yield from reading.warnings.get(site.folders[name].path, ())


def _unused(repositories: Sequence[Repository], reading: ReadContext) -> Iterator[str]:
    """Flags and settings that name nothing, which is most often a slip. A part of a repository cannot show that."""
    if not repositories or any(len(each.checked) < len(each.models) for each in repositories):
        return
    settings, server = reading.settings, reading.flags.server
    if unused := [key for key in settings.values if key not in reading.used_values]:
        yield f"No placeholder takes the value set for {some(unused)}."
    models = {name for repository in repositories for name in repository.models}
    if strangers := [declared.model for declared in settings.calls if declared.model not in models]:
        yield f"{settings.file} declares calls for {some(strangers)}, and no such model was checked."
    needed = {path for each in repositories for model in each.models.values() for path in model.lines}
    if idle := [limit.name for limit in server.limits if f"resource {limit.name}" not in needed]:
        yield f"--rate-limit-resource names {some(idle)}, which no instance needs."


def _with_queries(report: CheckReport, layout: Layout, repositories: Iterable[Repository]) -> CheckReport:
    from stallproof.checks.queries.run import check_queries
    from stallproof.readers.monitoring.discover import read_monitoring

    models: Mapping[str, Model] = {name: model for each in repositories for name, model in each.models.items()}
    ensembles = sorted(name for name, model in models.items() if model.steps is not None)
    monitoring = read_monitoring(sorted(layout.query_files.values()), layout.named_files)
    results = check_queries(monitoring, ensembles, bool(models))
    return replace(
        report,
        assumed=replace(report.assumed, notes=(*report.assumed.notes, *results.notes)),
        queries=results.queries,
        unrelated_queries=results.unrelated,
        findings=(*report.findings, *results.findings),
        undecided=(*report.undecided, *(item for item in results.undecided if item.level.at_least(report.fail_on))),
        warnings=(*report.warnings, *results.warnings),
    )
