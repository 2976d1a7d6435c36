"""What `audit` says."""

from collections import Counter
from collections.abc import Iterator

from stallproof.reports.document.blocks import (
    EXIT_TONES,
    Block,
    Bullets,
    Outline,
    Paragraph,
    Room,
    Section,
    Tone,
    capped,
    prose,
)
from stallproof.reports.document.evidence import counterexample_blocks, edge_list, edge_text, lock_blocks
from stallproof.reports.document.words import counted, sentence
from stallproof.spec.results.verdicts import AuditReport, Claim, Ruling, SourceLocks

RULING_TONES = {Ruling.HOLDS: Tone.GOOD, Ruling.REFUTED: Tone.BAD, Ruling.UNDECIDED: Tone.WARN}


def audit_outline(report: AuditReport, room: Room) -> Outline:
    said = "the reference scheduler stands for Triton's. Each verdict comes from an engine that has just run."
    blocks: list[Block] = [Paragraph(said, "Assumed")]
    numbers = {
        text: number
        for number, text in enumerate(
            dict.fromkeys(t for claim in report.claims for t in claim.evidence.assumptions), 1
        )
    }
    blocks += (_claim(claim, room, numbers) for claim in report.claims)
    if numbers and not room.roomy:
        blocks.append(Section("Assumptions", [Paragraph(text, f"A{number}") for text, number in numbers.items()]))
    if graph := report.lock_graph:
        edges = [edge_list(graph)] if room.roomy else []
        blocks.append(Section("Lock order of the reference scheduler", [*lock_blocks(graph), *edges]))
    if report.source:
        blocks.append(
            Section("Lock order of the source", list(_source(report.source, room)), place=report.source.directory)
        )
    tone = EXIT_TONES[report.exit_code]
    return Outline("stallproof audit", blocks, Paragraph(tally(report), tone=tone), list(_next_steps(report, room)))


def tally(report: AuditReport) -> str:
    rulings = Counter(claim.evidence.ruling for claim in report.claims)
    said = f"{rulings[Ruling.HOLDS]} upheld, {rulings[Ruling.REFUTED]} refuted, {rulings[Ruling.UNDECIDED]} undecided"
    cycles = ""
    if report.source:
        found = len(report.source.graph.cycles)
        cycles = f" The source's lock graph has {counted(found, 'cycle') if found else 'no cycle'}."
    return f"{counted(len(report.claims), 'claim')}: {said}.{cycles}"


def _claim(claim: Claim, room: Room, numbers: dict[str, int]) -> Section:
    evidence = claim.evidence
    summary = sentence(evidence.summary)
    if evidence.assumptions and not room.roomy:
        summary += f" Assumes {', '.join(f'A{numbers[text]}' for text in evidence.assumptions)}."
    blocks = [*prose(sentence(claim.claim), "Claim"), *prose(summary, "Evidence")]
    if room.roomy and evidence.assumptions:
        blocks += [Paragraph("", "Assumes"), Bullets(evidence.assumptions)]
    if room.roomy and evidence.counterexample:
        blocks.append(
            Section("The run that shows it", list(counterexample_blocks(evidence.counterexample)), folded=True)
        )
    return Section(f"{evidence.ruling}[{claim.id}] ({claim.source})", blocks, RULING_TONES[evidence.ruling])


def _source(source: SourceLocks, room: Room) -> Iterator[Block]:
    yield from lock_blocks(source.graph)
    lists = {
        "Only in the source": [edge_text(edge, with_calls=False) for edge in source.only_in_source],
        "Only in the reference scheduler": [edge_text(edge, with_calls=False) for edge in source.only_in_reference],
        "Two locks of one name, whose order is not checked": [
            edge_text(edge, with_calls=False) for edge in source.graph.same_name
        ],
        "Not followed": list(source.not_followed),
    }
    for title, lines in lists.items():
        if lines:
            yield Section(f"{title} ({len(lines):,})", [capped(lines, max(room.brief, 25))], folded=len(lines) > 10)
    if room.roomy:
        yield edge_list(source.graph)


def _next_steps(report: AuditReport, room: Room) -> Iterator[str]:
    if report.source and report.source.graph.cycles:
        yield "Read the lines of each cycle: it can deadlock unless something else keeps those threads apart."
    if not room.roomy:
        yield "--format html shows each claim's run step by step, and every list whole."
    if not report.source:
        yield "--source DIR adds the lock graph of a Triton core checkout."
