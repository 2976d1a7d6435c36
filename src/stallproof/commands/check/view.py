"""What `check` says."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath
from typing import TypeVar

from stallproof.reports.document.blocks import (
    EXIT_TONES,
    LEVEL_TONES,
    Block,
    DetailLimits,
    Outline,
    Paragraph,
    Section,
    Tone,
    capped,
    prose,
    table,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.evidence import counterexample_blocks
from stallproof.reports.document.fields import (
    Json,
    counterexample_fields,
)
from stallproof.reports.document.view import NamedCounterexample, View
from stallproof.reports.document.words import counted, listed, one_line, place, sentence, with_names_spelt
from stallproof.spec.results.findings import Assumed, CheckReport, Finding, Level, Suppressed, Undecided
from stallproof.spec.triton.releases import releases_text

MANY_ALIKE = 3
# A trace shows its run's hang, or else its first violation. These rules' runs can have others before their own.
RULE_PROPERTIES = {"consumer-drift": "consumer-count", "lost-wakeup": "no-lost-wakeup"}
Item = TypeVar("Item")


@dataclass(frozen=True)
class CheckView(View):
    report: CheckReport

    command = "check"
    fits_two_screens = True

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report = _with_releases_told(self.report)
        blocks = [
            Paragraph(assumed_text(report.assumed), "Assumed"),
            *([capped([*map(sentence, report.assumed.notes)], max(limits.brief, 6))] if report.assumed.notes else []),
            *_findings(report, limits),
            *_undecided(report.undecided, limits),
            *_asides(report, limits),
        ]
        tone = EXIT_TONES[report.exit_code]
        return Outline("stallproof check", blocks, Paragraph(tally(report), tone=tone), list(_next_steps(report)))

    def fields(self) -> Json:
        report = self.report
        return {
            "assumed": asdict(report.assumed) | {"releases": [*map(str, report.assumed.releases)]},
            "models": {
                name: {"instances": model.instances, "calls": model.calls, "unresolved_calls": model.unresolved_calls}
                for name, model in report.models.items()
            },
            "queries": report.queries,
            "findings": [_finding_fields(finding) for finding in report.findings],
            "undecided": [_undecided_fields(item) for item in report.undecided],
            "not_modelled": [asdict(item) for item in report.not_modelled],
            "suppressed": [_suppressed_fields(entry) for entry in report.suppressed],
            "warnings": report.warnings,
        }

    def suite(self) -> Suite:
        from stallproof.commands.catalogue import ENTRIES

        report = _with_releases_told(self.report)
        assumed = " ".join([assumed_text(report.assumed), *report.assumed.notes])
        return Suite(assumed, tuple(_cases(report)), report.warnings, ENTRIES, opens_alerts=True)

    def counterexamples(self) -> Iterator[NamedCounterexample]:
        for finding in self.report.findings:
            if finding.counterexample:
                owner = finding.models[0] if finding.models else PurePath(finding.file).stem
                yield (finding.rule, owner), finding.counterexample


def assumed_text(assumed: Assumed) -> str:
    parts = [f"Triton {releases_text(assumed.releases) or assumed.triton_version}"]
    if assumed.patches:
        parts[0] += f" with {listed(assumed.patches)}"
    parts.append(f"server flags {shlex.join(assumed.server_args)}" if assumed.server_args else "no server flags")
    parts.append(f"rate limiter {'on' if assumed.rate_limiter else 'off'}")
    return "; ".join([*parts, gpu_text(assumed.gpus)]) + "."


def _with_releases_told(report: CheckReport) -> CheckReport:
    """Adds a line to each finding that holds on only some of the releases tried."""

    def told(finding: Finding) -> Finding:
        if not finding.releases or finding.releases == report.assumed.releases:
            return finding
        holds = f"This holds on Triton {releases_text(finding.releases)}."
        return replace(finding, message=f"{finding.message}\n{holds}")

    return replace(report, findings=tuple(map(told, report.findings)))


def gpu_text(counts: Sequence[int]) -> str:
    return f"{listed([str(count) for count in counts], joint='or')} GPU{'' if tuple(counts) == (1,) else 's'}"


def tally(report: CheckReport) -> str:
    read = [counted(len(report.models), "model")] if report.models or not report.queries else []
    read += [counted(report.queries, "query", "queries")] if report.queries else []
    levels = Counter(finding.level for finding in report.findings)
    found = [counted(levels[level], level.value) for level in Level if levels[level]] or ["no findings"]
    apart = {"undecided": report.undecided, "suppressed": report.suppressed, "not modelled": report.not_modelled}
    found += [f"{len(items):,} {name}" for name, items in apart.items() if items]
    return f"Checked {listed(read)}: {', '.join(found)}."


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _message(finding: Finding) -> str:
    return with_names_spelt(finding.message, finding.models)


def _in_one_line(finding: Finding) -> str:
    return f"`{place(finding.file, finding.line)}` {_message(finding).splitlines()[0]}"


def _alike(findings: Sequence[Finding], limits: DetailLimits) -> Iterator[list[Finding]]:
    """Where one rule faults one setting of many models, a short report tells the first whole and lists the others."""
    for group in _grouped(findings, lambda finding: (finding.rule, finding.level, finding.gpus, finding.subject)):
        yield from [group] if len(group) >= MANY_ALIKE and not limits.extras else ([finding] for finding in group)


def _findings(report: CheckReport, limits: DetailLimits) -> Iterator[Block]:
    gravest_first = sorted(report.findings, key=lambda finding: list(Level).index(finding.level))
    groups = list(_alike(gravest_first, limits))
    # Each rule is shown whole once, before any is shown twice. What fails the run comes before both.
    seen: Counter[str] = Counter()
    ranks = []
    for position, (first, *_) in enumerate(groups):
        ranks.append((not first.level.at_least(report.fail_on), seen[first.rule], position))
        seen[first.rule] += 1
    failing_rules = len({finding.rule for finding in report.failing})
    whole = {position for *_, position in sorted(ranks)[: max(limits.whole, failing_rules)]}
    shown: set[str] = set()
    spare_traces = limits.traces
    told_fixes: dict[tuple[str, int, str], str] = {}
    for position in sorted(whole):
        first = groups[position][0]
        owed = first.rule not in shown and (limits.extras or first.level.at_least(report.fail_on))
        wanted = first.counterexample is not None and (limits.extras or first.level is not Level.NOTE)
        spare_traces -= wanted and not owed
        told_for = told_fixes.setdefault((first.file, first.line, first.fix), first.rule)
        fix = first.fix if limits.extras or told_for == first.rule else f"As for {told_for}, above."
        yield _finding(groups[position], fix, limits, with_evidence=owed or (wanted and spare_traces >= 0))
        shown.add(first.rule)
    rest = [group for position, group in enumerate(groups) if position not in whole]
    for alike in _grouped((finding for group in rest for finding in group), lambda f: (f.level, f.rule)):
        yield _in_brief(alike, limits, report.fail_on, more=alike[0].rule in shown)


def _finding(alike: Sequence[Finding], fix: str, limits: DetailLimits, with_evidence: bool) -> Section:
    first, *others = alike
    blocks = list(prose(_message(first)))
    if first.gpus:
        blocks.append(Paragraph(f"This holds with {gpu_text(first.gpus)}; --gpus N checks your count alone."))
    if with_evidence:
        blocks += counterexample_blocks(first.counterexample, RULE_PROPERTIES.get(first.rule))
    elif first.counterexample:
        blocks.append(Paragraph("Its counterexample is left out here; --save DIR writes it.", tone=Tone.QUIET))
    blocks += prose(with_names_spelt(fix, first.models), "Fix")
    if others:
        blocks.append(Paragraph("", f"The same rule in {counted(len(others), 'more place')}"))
        blocks.append(capped([_in_one_line(other) for other in others], limits.brief))
    return Section(f"{first.level}[{first.rule}]", blocks, LEVEL_TONES[first.level], place(first.file, first.line))


def _in_brief(alike: Sequence[Finding], limits: DetailLimits, fail_on: Level, more: bool) -> Section:
    first = alike[0]
    most = max(limits.brief, 5) if first.level.at_least(fail_on) else limits.brief
    lines = [_in_one_line(finding) for finding in alike]
    title = f"{first.level}[{first.rule}] {len(alike):,} {'more, ' if more else ''}in brief"
    return Section(title, [capped(lines, most)], LEVEL_TONES[first.level])


def _undecided(items: Sequence[Undecided], limits: DetailLimits) -> Iterator[Block]:
    groups = _grouped(items, lambda item: (item.file, item.rules, item.models))
    whole = len(groups) if len(groups) <= limits.whole + 1 else limits.whole
    yield from (_open_question(alike, limits) for alike in groups[:whole])
    if rest := [item for alike in groups[whole:] for item in alike]:
        lines = [f"[{item.id}] {one_line(item.settle)}" for item in rest]
        yield Section(f"undecided: {len(rest):,} more, in brief", [capped(lines, max(limits.brief, 3))], Tone.WARN)


def _open_question(alike: Sequence[Undecided], limits: DetailLimits) -> Section:
    """Unknowns that leave the same rules open for the same models."""
    first = alike[0]
    models = f", for {listed(first.models, max(limits.brief, 2))}" if first.models else ""
    left_open = [Paragraph(f"{listed(first.rules)}{models}.", "Left open")] if first.rules else []
    if len(alike) == 1:
        reason, settle = (with_names_spelt(text, first.models) for text in (first.reason, first.settle))
        blocks = [*prose(reason), *left_open, *prose(settle, "To settle")]
        return Section(f"undecided[{first.id}]", blocks, Tone.WARN, place(first.file, first.line))
    lines = [
        f"[{item.id}{f', line {item.line}' if item.line else ''}] {one_line(f'{sentence(item.reason)} {item.settle}')}"
        for item in alike
    ]
    return Section(
        f"undecided: {len(alike):,} unknowns in",
        [*left_open, capped(lines, max(limits.brief, 3))],
        Tone.WARN,
        first.file,
    )


def _asides(report: CheckReport, limits: DetailLimits) -> Iterator[Block]:
    most = max(limits.brief, 2)
    if report.not_modelled:
        lines = []
        for alike in _grouped(report.not_modelled, lambda item: item.reason):
            names = list(dict.fromkeys(name for item in alike for name in item.models or [item.file]))
            lines.append(f"{listed(names, most if limits.extras else 3)}: {sentence(alike[0].reason)}")
        yield Section("Not modelled", [capped(lines, most)], Tone.QUIET)
    if report.suppressed:
        lines = [_suppressed(entry) for entry in report.suppressed]
        yield Section("Suppressed", [capped(lines, most)], Tone.QUIET)
    if report.warnings:
        yield Section("About this run", [capped(report.warnings, max(most, 5))], Tone.WARN)
    if limits.extras and report.models:
        rows = [
            (name, "?" if m.instances is None else str(m.instances), ", ".join(m.calls), str(m.unresolved_calls or ""))
            for name, m in report.models.items()
        ]
        yield Section("Models", [table(("model", "instances", "calls", "unresolved calls"), rows, (1, 3))], folded=True)


def _suppressed(entry: Suppressed) -> str:
    item = entry.item
    name = item.rule if isinstance(item, Finding) else item.id
    return f"{name} at `{place(item.file, item.line)}`: {one_line(entry.reason)}"


def _next_steps(report: CheckReport) -> Iterator[str]:
    if report.failing:
        yield "Apply each fix and check again."
    if report.undecided:
        yield "Settle each undecided item, or suppress it in stallproof.toml."
    if report.findings:
        gravest = min(report.findings, key=lambda finding: list(Level).index(finding.level))
        if not report.failing and not report.undecided:
            yield f"Nothing here fails the check; --fail-on {gravest.level} would."
        yield f"`stallproof explain {gravest.rule}` says more."
    elif not report.undecided:
        yield "Nothing to fix, if your deployment is as assumed above."


def _finding_fields(finding: Finding) -> Json:
    return {
        "rule": finding.rule,
        "level": finding.level.value,
        "models": finding.models,
        "file": finding.file,
        "line": finding.line,
        "message": finding.message,
        "fix": finding.fix,
        "gpus": finding.gpus,
        "releases": [*map(str, finding.releases)],
        "counterexample": counterexample_fields(finding.counterexample),
    }


def _undecided_fields(item: Undecided) -> Json:
    return {
        "id": item.id,
        "file": item.file,
        "line": item.line,
        "reason": item.reason,
        "settle": item.settle,
        "rules": item.rules,
        "models": item.models,
    }


def _suppressed_fields(entry: Suppressed) -> Json:
    item = entry.item
    return {
        "id": item.rule if isinstance(item, Finding) else item.id,
        "file": item.file,
        "line": item.line,
        "models": item.models,
        "reason": entry.reason,
    }


def _cases(report: CheckReport) -> Iterator[Case]:
    if report.exit_code == 0:
        yield Case("check", f"nothing at or above {report.fail_on}", Standing.HOLDS, tally(report))
    for finding in report.findings:
        yield replace(_case(finding), fails=finding.level.at_least(report.fail_on))
    for item in report.undecided:
        yield replace(_case(item), fails=True)
    for entry in report.suppressed:
        yield replace(_case(entry.item), suppressed=entry.reason)
    for gap in report.not_modelled:
        name = listed(gap.models, 3) or gap.file
        yield Case("not-modelled", name, Standing.NOT_MODELLED, gap.reason, file=gap.file, models=gap.models)


def _case(item: Finding | Undecided) -> Case:
    if isinstance(item, Undecided):
        message = f"{sentence(item.reason)}\nUndecided [{item.id}], which leaves open: {listed(item.rules)}."
        case = Case("undecided", item.id, Standing.UNDECIDED, message, fix=item.settle, subject=item.id)
    else:
        message = item.message + (f"\nThis holds with {gpu_text(item.gpus)}." if item.gpus else "")
        evidence = tuple(counterexample_blocks(item.counterexample, RULE_PROPERTIES.get(item.rule)))
        name = listed(item.models, 3) or item.file
        case = Case(item.rule, name, Standing.FAULT, message, fix=item.fix, subject=item.subject, evidence=evidence)
    message = with_names_spelt(case.message, item.models)
    return replace(case, message=message, level=item.level, file=item.file, line=item.line, models=item.models)
