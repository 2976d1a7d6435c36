"""What `check` says."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from stallproof.reports.document.blocks import (
    EXIT_TONES,
    Block,
    Outline,
    Paragraph,
    Room,
    Section,
    Tone,
    capped,
    prose,
    table,
)
from stallproof.reports.document.evidence import RULE_PROPERTIES, counterexample_blocks
from stallproof.reports.document.words import counted, listed, one_line, place, sentence, with_names_spelt
from stallproof.spec.results.findings import Assumed, CheckReport, Finding, Level, Suppressed, Undecided

LEVEL_TONES = {Level.ERROR: Tone.BAD, Level.WARNING: Tone.WARN, Level.NOTE: Tone.INFO}
MOST_MASKED = 8
Item = TypeVar("Item")


def check_outline(report: CheckReport, room: Room) -> Outline:
    blocks = [
        Paragraph(assumed_text(report.assumed), "Assumed"),
        *([capped([*map(sentence, report.assumed.notes)], max(room.brief, 6))] if report.assumed.notes else []),
        *_findings(report, room),
        *_undecided(report.undecided, room),
        *_asides(report, room),
    ]
    tone = EXIT_TONES[report.exit_code]
    return Outline("stallproof check", blocks, Paragraph(tally(report), tone=tone), list(_next_steps(report)))


def assumed_text(assumed: Assumed) -> str:
    parts = [f"Triton {assumed.triton_version}"]
    if assumed.patches:
        parts[0] += f" with {listed(assumed.patches)}"
    parts.append(f"server flags {shlex.join(assumed.server_args)}" if assumed.server_args else "no server flags")
    parts.append(f"rate limiter {'on' if assumed.rate_limiter else 'off'}")
    return "; ".join([*parts, gpu_text(assumed.gpus)]) + "."


def gpu_text(counts: Sequence[int]) -> str:
    return (
        f"{listed([str(count) for count in counts]).replace(' and ', ' or ')} GPU{'' if tuple(counts) == (1,) else 's'}"
    )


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


def _unnamed(text: str, models: Sequence[str]) -> str:
    """A message without its models' names, so that one fault in several models compares equal."""
    for name in sorted(filter(None, models[:MOST_MASKED]), key=len, reverse=True):
        text = text.replace(name, "\0") if len(name) > 3 else re.sub(rf"\b{re.escape(name)}\b", "\0", text)
    return text


def _message(finding: Finding) -> str:
    return with_names_spelt(finding.message, finding.models)


def _headline(finding: Finding) -> str:
    return _message(finding).partition("\n")[0]


def _findings(report: CheckReport, room: Room) -> Iterator[Block]:
    gravest_first = sorted(report.findings, key=lambda finding: list(Level).index(finding.level))
    groups = _grouped(gravest_first, lambda f: (f.rule, f.level, f.gpus, _unnamed(f"{f.message}\n{f.fix}", f.models)))
    # Each rule is shown whole once, before any is shown twice. What fails the run comes before both.
    seen: Counter[str] = Counter()
    ranks = []
    for position, (first, *_) in enumerate(groups):
        ranks.append((not first.level.at_least(report.fail_on), seen[first.rule], position))
        seen[first.rule] += 1
    failing_rules = len({finding.rule for finding in report.failing})
    whole = {position for *_, position in sorted(ranks)[: max(room.full, failing_rules)]}
    shown: set[str] = set()
    spare_traces = room.traces
    told_fixes: dict[tuple[str, int, str], str] = {}
    for position in sorted(whole):
        first = groups[position][0]
        owed = first.rule not in shown and (room.roomy or first.level.at_least(report.fail_on))
        wanted = first.counterexample is not None and (room.roomy or first.level is not Level.NOTE)
        spare_traces -= wanted and not owed
        told_for = told_fixes.setdefault((first.file, first.line, first.fix), first.rule)
        fix = first.fix if room.roomy or told_for == first.rule else f"As for {told_for}, above."
        yield _finding(groups[position], fix, room, with_evidence=owed or (wanted and spare_traces >= 0))
        shown.add(first.rule)
    rest = [group for position, group in enumerate(groups) if position not in whole]
    for alike in _grouped((finding for group in rest for finding in group), lambda f: (f.level, f.rule)):
        yield _in_brief(alike, room, report.fail_on, more=alike[0].rule in shown)


def _finding(alike: Sequence[Finding], fix: str, room: Room, with_evidence: bool) -> Section:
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
        blocks.append(Paragraph("", f"The same in {counted(len(others), 'more place')}"))
        blocks.append(capped([f"`{place(other.file, other.line)}`" for other in others], room.brief))
    return Section(f"{first.level}[{first.rule}]", blocks, LEVEL_TONES[first.level], place(first.file, first.line))


def _in_brief(alike: Sequence[Finding], room: Room, fail_on: Level, more: bool) -> Section:
    first = alike[0]
    most = max(room.brief, 5) if first.level.at_least(fail_on) else room.brief
    lines = [f"`{place(finding.file, finding.line)}` {_headline(finding)}" for finding in alike]
    title = f"{first.level}[{first.rule}] {len(alike):,} {'more, ' if more else ''}in brief"
    return Section(title, [capped(lines, most)], LEVEL_TONES[first.level])


def _undecided(items: Sequence[Undecided], room: Room) -> Iterator[Block]:
    groups = _grouped(items, lambda item: (item.file, item.rules, item.models))
    whole = len(groups) if len(groups) <= room.full + 1 else room.full
    yield from (_open_question(alike, room) for alike in groups[:whole])
    if rest := [item for alike in groups[whole:] for item in alike]:
        lines = [f"[{item.id}] {one_line(item.settle)}" for item in rest]
        yield Section(f"undecided: {len(rest):,} more, in brief", [capped(lines, max(room.brief, 3))], Tone.WARN)


def _open_question(alike: Sequence[Undecided], room: Room) -> Section:
    """Unknowns that leave the same rules open for the same models."""
    first = alike[0]
    models = f", for {listed(first.models, max(room.brief, 2))}" if first.models else ""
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
        f"undecided: {len(alike):,} unknowns in", [*left_open, capped(lines, max(room.brief, 3))], Tone.WARN, first.file
    )


def _asides(report: CheckReport, room: Room) -> Iterator[Block]:
    most = max(room.brief, 2)
    if report.not_modelled:
        lines = []
        for alike in _grouped(report.not_modelled, lambda item: item.reason):
            names = list(dict.fromkeys(name for item in alike for name in item.models or [item.file]))
            lines.append(f"{listed(names, most if room.roomy else 3)}: {sentence(alike[0].reason)}")
        yield Section("Not modelled", [capped(lines, most)], Tone.QUIET)
    if report.suppressed:
        lines = [_suppressed(entry) for entry in report.suppressed]
        yield Section("Suppressed", [capped(lines, most)], Tone.QUIET)
    if report.warnings:
        yield Section("About this run", [capped(report.warnings, max(most, 5))], Tone.WARN)
    if room.roomy and report.models:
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
