"""The blocks that show findings and undecided items, as briefly as the format needs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import unified_diff
from pathlib import PurePath
from typing import TypeVar

from stallproof.reports.document.blocks import (
    LEVEL_TONES,
    Block,
    Code,
    DetailLimits,
    IndexEntry,
    Paragraph,
    Quote,
    Section,
    Tone,
    UniqueNames,
    capped,
    prose,
)
from stallproof.reports.document.evidence import counterexample_blocks
from stallproof.reports.document.words import counted, listed, one_line, place, sentence, with_names_spelt
from stallproof.spec.results.edits import TextEdit
from stallproof.spec.results.findings import CheckReport, Finding, Level, Undecided, fix_text

MANY_ALIKE = 3
LONGEST_LIST = 50  # of names, in a rule's one line
MOST_OPEN_TRACES = 3
# A trace shows its run's hang, or else its first violation. These rules' runs can have others before their own.
RULE_PROPERTIES = {
    "consumer-drift": "consumer-count",
    "lost-wakeup": "no-lost-wakeup",
    "mixed-shapes": "uniform-batches",
}
_EVIDENCE_LEFT_OUT = Paragraph("Its counterexample is left out here; --save DIR writes it.", tone=Tone.QUIET)
Item = TypeVar("Item")


def finding_blocks(report: CheckReport, limits: DetailLimits) -> Iterator[Block]:
    gravest_first = sorted(report.findings, key=lambda finding: list(Level).index(finding.level))
    if limits.extras:
        anchors = UniqueNames()
        by_rule = grouped(gravest_first, lambda finding: (finding.level, finding.rule))
        yield from _every_finding([finding for alike in by_rule for finding in alike], limits, anchors)
        yield from _undecided(report.undecided, limits, anchors)
        return
    # A note that does not fail the run takes one line for its whole rule.
    brief_notes = not limits.verbose and report.fail_on is not Level.NOTE
    notes = [finding for finding in gravest_first if brief_notes and finding.level is Level.NOTE]
    yield from _chosen_findings(gravest_first[: len(gravest_first) - len(notes)], report.fail_on, limits)
    yield from _undecided(report.undecided, limits, UniqueNames())
    if notes:
        lines = [line_for_rule(f"note[{alike[0].rule}]", alike) for alike in grouped(notes, lambda note: note.rule)]
        yield Section(
            "Notes (--verbose gives each in full)", [Paragraph(line, continues=True) for line in lines], Tone.INFO
        )


def line_for_rule(label: str, items: Sequence[Finding | Undecided]) -> str:
    names = list(dict.fromkeys(name for item in items for name in names_of(item)))
    named = listed(names, 3)
    return f"{label} {named if len(named) <= LONGEST_LIST else listed(names, 1)}"


def names_of(item: Finding | Undecided) -> Sequence[str]:
    return item.models or [PurePath(item.file).name or item.file]


def evidence_of(finding: Finding) -> list[Block]:
    return list(counterexample_blocks(finding.counterexample, RULE_PROPERTIES.get(finding.rule)))


def _every_finding(findings: Sequence[Finding], limits: DetailLimits, anchors: UniqueNames) -> Iterator[Section]:
    """For a page: the fix comes before the evidence, which is folded but for the first of the first few rules."""
    with_evidence: set[str] = set()
    spare_traces = limits.traces
    for finding in findings:
        blocks = _statement(finding)
        if len(finding.models) > 1:
            blocks.append(Paragraph(f"{listed(finding.models)}.", "Models"))
        blocks += _fix_blocks(finding, as_patch=True)
        if evidence := evidence_of(finding):
            repeated = finding.rule in with_evidence
            with_evidence.add(finding.rule)
            spare_traces -= repeated
            if repeated and spare_traces < 0:
                blocks.append(_EVIDENCE_LEFT_OUT)
            else:
                folded = repeated or len(with_evidence) > MOST_OPEN_TRACES
                blocks.append(Section("How it happens", evidence, folded=folded))
        names = names_of(finding)
        listing = IndexEntry(finding.level, finding.rule, names)
        yield replace(_section(finding, blocks), anchor=anchors.new(finding.rule, names[0]), listing=listing)


def _chosen_findings(findings: Sequence[Finding], fail_on: Level, limits: DetailLimits) -> Iterator[Block]:
    """Each rule is shown whole once, before any is shown twice. What fails the run comes before both."""
    groups = list(_alike(findings, limits))
    seen: Counter[str] = Counter()
    ranks = []
    for position, (first, *_) in enumerate(groups):
        ranks.append((not first.level.at_least(fail_on), seen[first.rule], position))
        seen[first.rule] += 1
    failing_rules = len({finding.rule for finding in findings if finding.level.at_least(fail_on)})
    whole = {position for *_, position in sorted(ranks)[: max(limits.whole, failing_rules)]}
    shown: set[str] = set()
    spare_traces = limits.traces
    told_fixes: dict[tuple[str, int, str], str] = {}
    for position in sorted(whole):
        first, *others = groups[position]
        blocks = _statement(first)
        if evidence := evidence_of(first):
            owed = first.rule not in shown and first.level.at_least(fail_on)
            spare_traces -= not owed
            blocks += evidence if owed or spare_traces >= 0 else [_EVIDENCE_LEFT_OUT]
        if (told_for := told_fixes.setdefault((first.file, first.line, first.fix), first.rule)) != first.rule:
            blocks.append(Paragraph(f"As for {told_for}, above.", "Fix"))
        else:
            blocks += _fix_blocks(first, as_patch=False)
        if others:
            blocks.append(Paragraph("", f"The same rule in {counted(len(others), 'more place')}"))
            blocks.append(capped([_in_one_line(other) for other in others], limits.brief))
        yield _section(first, blocks)
        shown.add(first.rule)
    rest = [finding for position, group in enumerate(groups) if position not in whole for finding in group]
    for alike in grouped(rest, lambda finding: (finding.level, finding.rule)):
        yield _in_brief(alike, limits, fail_on, more=alike[0].rule in shown)


def _section(finding: Finding, blocks: Sequence[Block]) -> Section:
    title = f"{finding.level}[{finding.rule}]"
    return Section(title, blocks, LEVEL_TONES[finding.level], place(finding.file, finding.line))


def _statement(finding: Finding) -> list[Block]:
    blocks = [*_quoted(finding), *prose(_message(finding))]
    if finding.gpus:
        blocks.append(Paragraph(f"This holds with {gpu_text(finding.gpus)}; --gpus N checks your count alone."))
    return blocks


def _quoted(item: Finding | Undecided) -> list[Block]:
    return [Quote(item.line, item.quote)] if item.line and item.quote else []


def _fix_blocks(finding: Finding, as_patch: bool) -> Iterator[Block]:
    """The edit follows the one fix that it makes."""
    number = next((number for number, fix in enumerate(finding.fixes, 1) if fix.changes), 0)
    up_to_edit = fix_text(finding.fixes[:number]) if number else finding.fix
    if not finding.fix.startswith(up_to_edit):
        up_to_edit = finding.fix
    yield from prose(with_names_spelt(up_to_edit, finding.models), "Fix")
    if as_patch and finding.patch:
        yield Code(finding.patch.removesuffix("\n"), "diff")
    else:
        for copy, original in finding.copies.items():
            yield Paragraph(f"Copy `{PurePath(original).parent}` to `{PurePath(copy).parent}`.", continues=True)
        is_elsewhere = any(edit.file != finding.file for edit in finding.edits)
        for edit in finding.edits:
            if is_elsewhere:
                yield Paragraph(f"In `{place(edit.file, edit.line)}`:", continues=True)
            yield Code(_changed_lines(edit), "diff")
    for block in prose(with_names_spelt(finding.fix.removeprefix(up_to_edit), finding.models)):
        yield replace(block, continues=True) if isinstance(block, Paragraph) else block


def _changed_lines(edit: TextEdit) -> str:
    old, new = edit.old.splitlines(), edit.new.splitlines()
    return "\n".join(list(unified_diff(old, new, n=len(old), lineterm=""))[3:])  # without its three headers


def gpu_text(counts: Sequence[int]) -> str:
    return f"{listed([str(count) for count in counts], joint='or')} GPU{'' if tuple(counts) == (1,) else 's'}"


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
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
    for group in grouped(findings, lambda finding: (finding.rule, finding.level, finding.gpus, finding.subject)):
        yield from [group] if len(group) >= MANY_ALIKE and not limits.verbose else ([finding] for finding in group)


def _in_brief(alike: Sequence[Finding], limits: DetailLimits, fail_on: Level, more: bool) -> Section:
    first = alike[0]
    most = max(limits.brief, 5) if first.level.at_least(fail_on) else limits.brief
    lines = [_in_one_line(finding) for finding in alike]
    title = f"{first.level}[{first.rule}] {len(alike):,} {'more, ' if more else ''}in brief"
    return Section(title, [capped(lines, most)], LEVEL_TONES[first.level])


def _undecided(items: Sequence[Undecided], limits: DetailLimits, anchors: UniqueNames) -> Iterator[Block]:
    groups = grouped(items, lambda item: (item.file, item.rules, item.models))
    whole = len(groups) if len(groups) <= limits.whole + 1 else limits.whole
    for alike in groups[:whole]:
        first = alike[0]
        listing = IndexEntry("undecided", first.cause, names_of(first))
        yield replace(_open_question(alike, limits), anchor=anchors.new("undecided", first.id), listing=listing)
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
        blocks = [*_quoted(first), *prose(reason), *left_open, *prose(settle, "To settle")]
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
