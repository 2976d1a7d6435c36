"""What follows for a report from the servers that load the models: one finding a fault, and what stays open."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stallproof.checks.rules.run import RuleResults, apply_rules
from stallproof.checks.rules.words import some
from stallproof.readers.deployments import ReadDeployment
from stallproof.readers.models.draft import ReadContext
from stallproof.readers.models.repository import read_repository
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.results.findings import Finding, Level, Undecided
from stallproof.spec.triton.behaviour import Patch

_LIMITER_RULES: tuple[str, ...] = ("limiter-deadlock", "resource-deadlock", "load-error")
_SETTLE = 'Pass the flags that the server really gets, as --server-args="FLAGS".'


def merged_findings(deployments: Sequence[ReadDeployment], results: Sequence[RuleResults]) -> Iterator[Finding]:
    """A fault that several servers share is one finding. One that only some have says which."""
    alike: dict[object, list[tuple[ReadDeployment, Finding]]] = defaultdict(list)
    for deployment, result in zip(deployments, results, strict=True):
        repeats: dict[object, int] = defaultdict(int)
        for finding in result.findings:
            key = (finding.rule, finding.level, finding.file, finding.line, finding.subject, finding.models)
            repeats[key] += 1
            alike[key, repeats[key]].append((deployment, finding))
    for found in alike.values():
        having = [deployment for deployment, _ in found]
        lines = [found[0][1].message, *_left_out(found[0][1], having), *_only_under(found[0][1], having, deployments)]
        yield replace(
            found[0][1],
            message="\n".join(lines),
            releases=tuple(sorted({release for _, finding in found for release in finding.releases})),
            gpus=()
            if any(not each.gpus for _, each in found)
            else tuple(sorted({n for _, f in found for n in f.gpus})),
        )


def _only_under(finding: Finding, having: Sequence[ReadDeployment], all_: Sequence[ReadDeployment]) -> Iterator[str]:
    def places(deployments: Sequence[ReadDeployment]) -> list[str]:
        return list(dict.fromkeys(str(launcher.place) for each in deployments for launcher in each.launchers))

    def loads_it(deployment: ReadDeployment) -> bool:
        return all(deployment.site.folders.get(name) == having[0].site.folders.get(name) for name in finding.models[:1])

    others = [each for each in all_ if each.launchers and not any(each is one for one in having) and loads_it(each)]
    if others and (these := places(having)) and finding.level is not Level.NOTE:
        rest = [place for place in places(others) if place not in these]
        yield f"This holds for the server of {some(these)}" + (f", and not for that of {some(rest)}." if rest else ".")


def _left_out(finding: Finding, having: Sequence[ReadDeployment]) -> Iterator[str]:
    if names := [name for name in finding.models if not any(_starts_with(each, name) for each in having)]:
        them = "it is" if len(names) == 1 else "they are"
        yield f"--load-model leaves out {some(names)}, so this applies only once {them} loaded."


def _starts_with(deployment: ReadDeployment, model: str) -> bool:
    """Whether the server loads the model at start-up. An ensemble brings its steps with it."""
    flags, models = deployment.reading.flags, deployment.repository.models
    if not flags.explicit_control or "*" in flags.load_models or model not in models:
        return True
    loaded, waiting = set(), list(flags.load_models)
    while waiting:
        if (name := waiting.pop()) not in loaded and name in models:
            loaded.add(name)
            waiting += (step.model for step in models[name].steps or ())
    return model in loaded


def open_flags(
    deployment: ReadDeployment, result: RuleResults, patches: frozenset[Patch], fail_on: Level
) -> Iterator[Undecided]:
    """A launcher's unknown flags matter where they can turn the limiter on, or say what it has to give."""
    if deployment.reading.settings.server_args is not None:
        return
    repository, limiter_on = deployment.repository, deployment.reading.flags.server.limiter_on
    for launcher in deployment.launchers:
        flags, (file, line) = launcher.flags, launcher.flags_from or launcher.place
        rules, models, reason = _LIMITER_RULES, _with_resources(repository), ""
        if flags.refused:
            name, reason = "refused", f"The server's flags were not used: {flags.refused}."
        elif flags.open_resources and (limiter_on or flags.may_turn_on_limiter) and models:
            name = flags.open_resources[0]
            reason = f"What the rate limiter has to give depends on `${{{name}}}`, which the files do not give."
        elif flags.may_turn_on_limiter and not limiter_on and models:
            name = flags.may_turn_on_limiter[0]
            rules, models = _brought_by(_with_limiter(deployment.reading), deployment, result, patches, fail_on)
            what = (
                f"`${{{name}}}` has no value here, and"
                if launcher.flags_from
                else "The server's flags are not known. They"
            )
            reason = f"{what} can turn the rate limiter on, which would bring a finding." if rules else ""
        if reason:
            yield Undecided(f"server-flags:{name}", file, reason, _SETTLE, rules, Level.ERROR, models, line)


def open_repositories(
    deployment: ReadDeployment, result: RuleResults, patches: frozenset[Patch], fail_on: Level
) -> Iterator[Undecided]:
    """A launcher whose repository leads nowhere matters where these models would have a fault under it."""
    for launcher, reading in deployment.possible_launchers:
        if launcher.flags.may_turn_on_limiter and reading.settings.server_args is None:
            reading = _with_limiter(reading)
        rules, models = _brought_by(reading, deployment, result, patches, fail_on)
        if rules:
            path, (file, line) = deployment.repository.path, launcher.place
            reason = f"It is not known which models this server loads. If it loads {path}, there can be a finding."
            settle = (
                f"If it does, check {path} with that server's --server-args and --triton-version. Else suppress this."
            )
            yield Undecided(
                f"server-repository:{deployment.site.path.name}", file, reason, settle, rules, Level.ERROR, models, line
            )


def _with_resources(repository: Repository) -> tuple[str, ...]:
    models = (repository.models[name] for name in sorted(repository.reached))
    return tuple(model.name for model in models if any(path.startswith("resource ") for path in model.lines))


def _with_limiter(reading: ReadContext) -> ReadContext:
    return replace(reading, flags=replace(reading.flags, server=replace(reading.flags.server, limiter_on=True)))


def _brought_by(
    reading: ReadContext, deployment: ReadDeployment, result: RuleResults, patches: frozenset[Patch], fail_on: Level
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The rules and the models of the failing findings that there would be besides, were it read in this way."""
    known = {(finding.rule, finding.file, finding.subject) for finding in result.findings}
    found = apply_rules(read_repository(deployment.site, reading), patches).findings
    new = [each for each in found if (each.rule, each.file, each.subject) not in known and each.level.at_least(fail_on)]
    return tuple(sorted({each.rule for each in new})), tuple(
        dict.fromkeys(name for each in new for name in each.models)
    )
