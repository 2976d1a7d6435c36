"""`stallproof check`: from paths and settings to one report."""

import datetime
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from stallproof.checks.rules.run import RuleResults, apply_rules
from stallproof.checks.rules.undecided import undecided
from stallproof.checks.rules.words import some
from stallproof.commands.check.servers import merged_findings, open_flags, open_repositories
from stallproof.commands.check.suppression import suppress
from stallproof.commands.check.unread import unread_item
from stallproof.jobs.executor import Executor, InProcess
from stallproof.readers.deployments import UserFiles, read_user_files
from stallproof.readers.file_kinds import FileKind
from stallproof.readers.files import STANDARD_INPUT, shown, standing_in
from stallproof.readers.models.inventory import once_a_file, summaries
from stallproof.readers.models.repository import GPUS_TRIED
from stallproof.readers.settings.baseline import baseline_text, read_baseline
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import MAX_FILE_BYTES, InputError, LimitError
from stallproof.spec.inputs.deployment import Gap, Model, Repository
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.findings import Assumed, CheckReport, Level, Undecided
from stallproof.spec.spelling import surely_meant
from stallproof.spec.triton.behaviour import Behaviour, Patch, parse_patches
from stallproof.spec.triton.releases import NEWEST_KNOWN, OLDEST_MODELLED, OLDEST_TRIED, releases_from


def run_check(
    paths: Sequence[Path], settings: Settings, executor: Executor | None = None, new_baseline: Path | None = None
) -> CheckReport:
    """What is found and not accepted. With `new_baseline`, all that is found is written there, and so accepted."""
    output = Path(settings.output) if settings.output else None
    kept = new_baseline or settings.baseline
    if output and kept and output.resolve() == Path(kept).resolve():
        raise InputError("this is the baseline: give --output another file", shown(output))
    with standing_in(_piped() if STANDARD_INPUT in paths else {}):
        report = examine(paths, settings, executor, [path for path in (output, new_baseline) if path])
    if new_baseline:
        unaccepted = accepted(report, replace(settings, baseline=None))
        write_atomically(new_baseline, baseline_text(unaccepted, new_baseline))
        settings = replace(settings, baseline=str(new_baseline))
    return _with_edits(accepted(report, settings))


def _with_edits(report: CheckReport) -> CheckReport:
    if not any(finding.changes for finding in report.findings):
        return report
    from stallproof.readers.editing.files import edits_of

    return replace(report, findings=tuple(replace(finding, edits=edits_of(finding)) for finding in report.findings))


def _piped() -> dict[Path, bytes]:
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"past the file size limit of {MAX_FILE_BYTES // 2**20} MiB", "standard input")
    if not data.strip():
        raise InputError("standard input is empty: did the command before the pipe fail?")
    return {STANDARD_INPUT: data}


def accepted(report: CheckReport, settings: Settings) -> CheckReport:
    """Sets aside what the suppressions and the baseline accept."""
    baseline = read_baseline(Path(settings.baseline)) if settings.baseline else None
    return suppress(report, settings, baseline, datetime.date.today())


def examine(
    paths: Sequence[Path], settings: Settings, executor: Executor | None = None, outputs: Sequence[Path] = ()
) -> CheckReport:
    """Everything that is found, with nothing suppressed. Refuses `outputs` that would replace a model's file."""
    patches, fail_on = parse_patches(settings.patches), settings.fail_on or Level.ERROR
    files = read_user_files(paths, settings)
    deployments, repositories = files.deployments, [each.repository for each in files.deployments]
    _protect_inputs(files, settings, outputs)
    _need_one_readable(repositories)
    results = _rule_results(repositories, patches, executor or InProcess())
    questions = dict.fromkeys(question for each in results for question in each.open_questions)
    judged = list(zip(deployments, results, strict=True))
    open_items = [
        *undecided(questions, fail_on),
        *(item for pair in judged for item in open_flags(*pair, patches, fail_on)),
        *(item for pair in judged for item in open_repositories(*pair, patches, fail_on)),
        *map(unread_item, files.unread),
        *_misspelt_objectives(settings, repositories),
    ]
    report = CheckReport(
        assumed=_assumed(files, patches),
        models=summaries(((each.site, each.repository) for each in deployments), paths),
        findings=once_a_file(merged_findings(deployments, results)),
        undecided=once_a_file(dict.fromkeys(open_items)),
        not_modelled=tuple(dict.fromkeys(item for each in results for item in each.not_modelled)),
        warnings=(*files.reading.flags.warnings, *files.layout.warnings, *_model_warnings(files), *_unused(files)),
        fail_on=fail_on,
        servers=tuple(files.servers),
    )
    if documents := [path for path, kind in files.layout.files.items() if kind is FileKind.DOCUMENT]:
        report = _with_queries(report, sorted(documents), files.layout.named_files, repositories)
    if not (report.models or report.queries or report.unrelated_queries or report.findings or report.undecided):
        advice = "Give a model repository, a model's folder or config.pbtxt, or a chart, rule file or dashboard."
        places = some(shown(path) for path in paths) if paths else "no path"
        raise InputError("\n".join([f"no model and no query in {places}. {advice}", *report.warnings[:5]]))
    gravest_first = sorted(report.findings, key=lambda f: (list(Level).index(f.level), f.file, f.line))
    return replace(report, findings=tuple(gravest_first), warnings=tuple(dict.fromkeys(report.warnings)))


def _protect_inputs(files: UserFiles, settings: Settings, outputs: Sequence[Path]) -> None:
    for output in filter(os.path.exists, outputs):
        folders = [folder for each in files.deployments for folder in each.site.folders.values()]
        inputs = [*files.layout.named_files, *(folder.config for folder in folders if folder.config)]
        inputs += [Path(settings.file)] if settings.file else []
        real = output.resolve()
        is_code = real.suffix == ".py" and any(real.is_relative_to(folder.path.resolve()) for folder in folders)
        if is_code or str(real) in map(os.path.realpath, inputs):
            raise InputError("this is one of the files being checked: write to another", shown(output))


def _misspelt_objectives(settings: Settings, repositories: Sequence[Repository]) -> Iterator[Undecided]:
    """An objective for a model of some other repository gets only a warning. A slip must not turn its check off."""
    models = {name for each in repositories for name in each.models}
    checked = {name for each in repositories for name in each.checked}
    for objective in settings.objectives:
        if objective.model not in models and (meant := surely_meant(objective.model, sorted(checked))):
            reason = f"This objective was not checked: no model is named {objective.model}."
            file, rules = objective.file, ("objective-missed",)
            yield Undecided(
                f"objective:{objective.model}",
                file,
                reason,
                f"Write {meant}.",
                rules,
                Level.ERROR,
                (meant,),
                objective.line,
            )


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


def _assumed(files: UserFiles, patches: frozenset[Patch]) -> Assumed:
    """Where deployments differ, all their releases and GPU counts, and only the flags that all share."""
    reading, repositories = files.reading, [each.repository for each in files.deployments]
    flags = [each.reading.flags for each in files.deployments] or [reading.flags]
    noted = {f"{note}: {some(models)}.": tuple(dict.fromkeys(models)) for note, models in reading.notes.items()}
    notes = list(noted)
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
        server_args=flags[0].words if len({each.words for each in flags}) == 1 else (),
        rate_limiter=any(each.server.limiter_on for each in flags),
        gpus=tuple(sorted(tried)) or given,
        patches=Behaviour(patches).patch_names,
        notes=tuple(notes),
        models_of={note: models for note, models in noted.items() if some(models) != some(models, len(models))},
        releases=tuple(releases),
    )


def _model_warnings(files: UserFiles) -> Iterator[str]:
    for each in files.deployments:
        yield from each.reading.flags.warnings
        for name in sorted(each.repository.reached):
            yield from files.reading.warnings.get(each.site.folders[name].path, ())


def _unused(files: UserFiles) -> Iterator[str]:
    """Flags and settings that name nothing, which is most often a slip. A part of a repository cannot show that."""
    reading, repositories = files.reading, [each.repository for each in files.deployments]
    if not repositories or any(len(each.checked) < len(each.models) for each in repositories):
        return
    settings = reading.settings
    if unused := [key for key in settings.values if key not in reading.used_values]:
        yield f"No placeholder takes the value set for {some(unused)}."
    models = {name for repository in repositories for name in repository.models}
    if strangers := [declared.model for declared in settings.calls if declared.model not in models]:
        yield f"{settings.file} declares calls for {some(strangers)}, and no such model was checked."
    if strangers := [objective.model for objective in settings.objectives if objective.model not in models]:
        yield f"{settings.file} has an objective for {some(strangers)}, and no such model was checked."
    needed = {path for each in repositories for model in each.models.values() for path in model.lines}
    limits = (limit for each in repositories for limit in each.server.limits)
    if idle := [limit.name for limit in limits if f"resource {limit.name}" not in needed]:
        yield f"--rate-limit-resource names {some(idle)}, which no instance needs."


def _with_queries(
    report: CheckReport, documents: Sequence[Path], named: Collection[Path], repositories: Iterable[Repository]
) -> CheckReport:
    from stallproof.checks.queries.run import check_queries
    from stallproof.readers.monitoring.discover import read_monitoring

    models: Mapping[str, Model] = {name: model for each in repositories for name, model in each.models.items()}
    ensembles = sorted(name for name, model in models.items() if model.steps is not None)
    monitoring = read_monitoring(documents, named)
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
