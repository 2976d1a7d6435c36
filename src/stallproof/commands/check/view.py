"""What `check` says."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePath
from posixpath import dirname

from stallproof.commands.check.finding_blocks import evidence_of, finding_blocks, gpu_text, grouped, line_for_rule
from stallproof.commands.check.server_text import server_fields, server_text
from stallproof.reports.document.blocks import (
    EXIT_TONES,
    Block,
    DetailLimits,
    Outline,
    PageIndex,
    Paragraph,
    Section,
    Tone,
    capped,
    table,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.fields import (
    Json,
    counterexample_fields,
)
from stallproof.reports.document.view import NamedCounterexample, View
from stallproof.reports.document.words import counted, listed, one_line, place, sentence, titled, with_names_spelt
from stallproof.spec.results.findings import Assumed, CheckReport, Finding, Level, Suppressed, Undecided
from stallproof.spec.results.servers import LaunchedServer
from stallproof.spec.triton.releases import releases_text


@dataclass(frozen=True)
class CheckView(View):
    report: CheckReport
    checked: str = field(default="", kw_only=True)  # for the title

    command = "check"
    fits_two_screens = True

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report = _with_releases_told(self.report)
        blocks = [
            Paragraph(assumed_text(report.assumed, report.servers), "Assumed"),
            *([capped([*map(server_text, report.servers)], max(limits.brief, 4))] if report.servers else []),
            *(_notes(report.assumed, limits)),
            PageIndex(("level", "rule", "model")),
            *finding_blocks(report, limits),
            *_asides(report, limits),
        ]
        tone = EXIT_TONES[report.exit_code]
        return Outline(
            titled(self.command, self.checked), blocks, Paragraph(tally(report), tone=tone), list(_next_steps(report))
        )

    def fields(self) -> Json:
        report = self.report
        return {
            "assumed": asdict(report.assumed) | {"releases": [*map(str, report.assumed.releases)]},
            "models": {
                name: {"instances": model.instances, "calls": model.calls, "unresolved_calls": model.unresolved_calls}
                for name, model in report.models.items()
            },
            "servers": [server_fields(server) for server in report.servers],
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
        assumed = " ".join(
            [assumed_text(report.assumed, report.servers), *map(server_text, report.servers), *report.assumed.notes]
        )
        return Suite(assumed, tuple(_cases(report)), report.warnings, ENTRIES, opens_alerts=True)

    def counterexamples(self) -> Iterator[NamedCounterexample]:
        for finding in self.report.findings:
            if finding.counterexample:
                owner = finding.models[0] if finding.models else PurePath(finding.file).stem
                yield (finding.rule, owner), finding.counterexample


def assumed_text(assumed: Assumed, servers: Sequence[LaunchedServer] = ()) -> str:
    parts = [f"Triton {releases_text(assumed.releases) or assumed.triton_version}"]
    if assumed.patches:
        parts[0] += f" with {listed(assumed.patches)}"
    if any(server.server_args != assumed.server_args for server in servers):
        return "; ".join([*parts, "server flags as below", gpu_text(assumed.gpus)]) + "."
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


def tally(report: CheckReport) -> str:
    read = [counted(len(report.models), "model")] if report.models or not report.queries else []
    read += [counted(report.queries, "query", "queries")] if report.queries else []
    if report.unrelated_queries and not report.models and not report.queries:
        read = [f"0 queries ({report.unrelated_queries:,} read none of Triton's metrics)"]
    levels = Counter(finding.level for finding in report.findings)
    found = [counted(levels[level], level.value) for level in Level if levels[level]] or ["no findings"]
    apart = {"undecided": report.undecided, "suppressed": report.suppressed, "not modelled": report.not_modelled}
    found += [f"{len(items):,} {name}" for name, items in apart.items() if items]
    return f"Checked {listed(read)}: {', '.join(found)}."


def _asides(report: CheckReport, limits: DetailLimits) -> Iterator[Block]:
    most = max(limits.brief, 2)
    if report.not_modelled:
        lines = []
        for alike in grouped(report.not_modelled, lambda item: item.reason):
            names = list(dict.fromkeys(name for item in alike for name in item.models or [item.file]))
            lines.append(f"{listed(names, most if limits.verbose else 3)}: {sentence(alike[0].reason)}")
        yield Section("Not modelled", [capped(lines, most)], Tone.QUIET)
    if report.suppressed:
        yield Section("Suppressed", [capped(_suppressed_lines(report.suppressed, limits), max(most, 10))], Tone.QUIET)
    if report.warnings:
        yield Section("About this run", [capped(report.warnings, max(most, 5))], Tone.WARN)
    if limits.extras and report.models:
        rows = [
            (name, "?" if m.instances is None else str(m.instances), ", ".join(m.calls), str(m.unresolved_calls or ""))
            for name, m in report.models.items()
        ]
        models = table(("model", "instances", "calls", "unresolved calls"), rows, (1, 3))
        yield Section("Models", [models], folded=True, anchor="models")


def _suppressed_lines(entries: Sequence[Suppressed], limits: DetailLimits) -> list[str]:
    """A line for each entry, or else for each rule. One that stands alone keeps its reason."""
    lines = []
    for alike in [[entry] for entry in entries] if limits.verbose else grouped(entries, _rule_of):
        item, reasons = alike[0].item, {one_line(entry.reason) for entry in alike}
        why = min(reasons) if len(reasons) == 1 else f"for {len(reasons)} reasons"
        if len(alike) == 1:
            name = item.rule if isinstance(item, Finding) else item.id
            models = f" ({listed(item.models)})" if limits.verbose and len(item.models) > 1 else ""
            lines.append(f"{name} at `{place(item.file, item.line)}`{models}: {why}")
        else:
            lines.append(f"{line_for_rule(f'{_rule_of(alike[0])} in', [entry.item for entry in alike])}: {why}")
    return lines


def _rule_of(entry: Suppressed) -> str:
    return entry.item.rule if isinstance(entry.item, Finding) else entry.item.cause


def _next_steps(report: CheckReport) -> Iterator[str]:
    if report.failing:
        yield "Apply each fix and check again."
    if any(finding.edits for finding in report.findings):
        yield "--diff prints the edits as one patch for `git apply`."
    if report.undecided:
        yield "Settle each undecided item, or suppress it in stallproof.toml."
    if report.findings:
        gravest = min(report.findings, key=lambda finding: list(Level).index(finding.level))
        if not report.failing and not report.undecided:
            yield f"Nothing here fails the check; --fail-on {gravest.level} would."
        yield f"`stallproof explain {gravest.rule}` says more."
    elif not report.undecided:
        yield _all_clear(report)


def _notes(assumed: Assumed, limits: DetailLimits) -> Iterator[Block]:
    """A note names only its first few models, so a long report names them all after it."""
    lines = [
        sentence(note)
        + (f" They are {listed(models)}." if limits.verbose and (models := assumed.models_of.get(note)) else "")
        for note in assumed.notes
    ]
    if lines:
        yield capped(lines, max(limits.brief, 6))


def _all_clear(report: CheckReport) -> str:
    if report.suppressed:
        return "Nothing new. What is suppressed is still there."
    if report.warnings:
        return 'Read "About this run": it may mean that something was not checked as you meant.'
    if report.not_modelled:
        return "Nothing was found, but this says nothing of what is not modelled."
    return "Nothing to fix, if your deployment is as assumed above."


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
        "quote": finding.quote or None,
        "edits": [asdict(edit) for edit in finding.edits],
        "copies": [{"from": dirname(original), "to": dirname(copy)} for copy, original in finding.copies.items()],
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
        evidence = tuple(evidence_of(item))
        name = listed(item.models, 3) or item.file
        case = Case(
            item.rule,
            name,
            Standing.FAULT,
            message,
            fix=item.fix,
            subject=item.subject,
            evidence=evidence,
            edits=() if item.copies else item.edits,  # SARIF cannot copy a folder
            edit_words=next((fix.words for fix in item.fixes if fix.changes), item.fix),
        )
    message = with_names_spelt(case.message, item.models)
    return replace(
        case, message=message, level=item.level, file=item.file, line=item.line, quote=item.quote, models=item.models
    )
