"""What `audit` says."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import PurePath

from stallproof.reports.document.blocks import (
    EXIT_TONES,
    Block,
    Bullets,
    DetailLimits,
    IndexEntry,
    Outline,
    PageIndex,
    Paragraph,
    Section,
    Tone,
    capped,
    prose,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.evidence import (
    counterexample_blocks,
    cycle_edges,
    cycle_text,
    edge_list,
    edge_text,
    lock_blocks,
)
from stallproof.reports.document.fields import Json, counterexample_fields, lock_graph_fields
from stallproof.reports.document.view import NamedCounterexample, View
from stallproof.reports.document.words import counted, sentence, titled
from stallproof.spec.results.verdicts import AuditReport, Claim, Ruling, SourceLocks

RULING_TONES = {Ruling.REFUTED: Tone.BAD, Ruling.UNDECIDED: Tone.WARN, Ruling.HOLDS: Tone.GOOD}  # in the order shown


@dataclass(frozen=True)
class AuditView(View):
    report: AuditReport

    command = "audit"

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report = self.report
        said = "the reference scheduler stands for Triton's. Each verdict comes from an engine that has just run."
        claims = sorted(report.claims, key=lambda claim: list(RULING_TONES).index(claim.evidence.ruling))
        assumptions = dict.fromkeys(text for claim in claims for text in claim.evidence.assumptions)
        numbers = {text: number for number, text in enumerate(assumptions, 1)}
        blocks: list[Block] = [Paragraph(said, "Assumed"), PageIndex(("verdict", "source", "claim"))]
        blocks += (_claim(claim, limits, numbers) for claim in claims)
        if numbers and not limits.extras:
            blocks.append(Section("Assumptions", [Paragraph(text, f"A{number}") for text, number in numbers.items()]))
        if graph := report.lock_graph:
            edges = [edge_list(graph)] if limits.extras else []
            blocks.append(
                Section("Lock order of the reference scheduler", [*lock_blocks(graph), *edges], anchor="lock-order")
            )
        if report.source:
            blocks.append(
                Section(
                    "Lock order of the source",
                    list(_source(report.source, limits)),
                    place=report.source.directory,
                    anchor="source",
                )
            )
        tone = EXIT_TONES[report.exit_code]
        return Outline(
            titled(self.command, "the claims made about Triton's scheduler"),
            blocks,
            Paragraph(tally(report), tone=tone),
            list(_next_steps(report, limits)),
        )

    def fields(self) -> Json:
        report = self.report
        return {
            "claims": [_claim_fields(claim) for claim in report.claims],
            "lock_graph": lock_graph_fields(report.lock_graph),
            "source": report.source and _source_fields(report.source),
        }

    def suite(self) -> Suite:
        from stallproof.commands.catalogue import ENTRIES

        return Suite("The reference scheduler stands for Triton's.", tuple(_cases(self.report)), entries=ENTRIES)

    def counterexamples(self) -> Iterator[NamedCounterexample]:
        for claim in self.report.claims:
            if claim.evidence.counterexample:
                yield (claim.id,), claim.evidence.counterexample


def tally(report: AuditReport) -> str:
    rulings = Counter(claim.evidence.ruling for claim in report.claims)
    said = f"{rulings[Ruling.HOLDS]} upheld, {rulings[Ruling.REFUTED]} refuted, {rulings[Ruling.UNDECIDED]} undecided"
    cycles = ""
    if report.source:
        found = len(report.source.graph.cycles)
        cycles = f" The source's lock graph has {counted(found, 'cycle') if found else 'no cycle'}."
    return f"{counted(len(report.claims), 'claim')}: {said}.{cycles}"


def _claim(claim: Claim, limits: DetailLimits, numbers: dict[str, int]) -> Section:
    evidence = claim.evidence
    summary = sentence(evidence.summary)
    if evidence.assumptions and not limits.extras:
        summary += f" Assumes {', '.join(f'A{numbers[text]}' for text in evidence.assumptions)}."
    blocks = [*prose(f"{sentence(claim.claim)} ({claim.source})", "Claim"), *prose(summary, "Evidence")]
    if limits.extras and evidence.assumptions:
        blocks += [
            Section(counted(len(evidence.assumptions), "assumption"), [Bullets(evidence.assumptions)], folded=True)
        ]
    if limits.extras and evidence.counterexample:
        blocks.append(
            Section("The run that shows it", list(counterexample_blocks(evidence.counterexample)), folded=True)
        )
    listing = IndexEntry(evidence.ruling, claim.source, [claim.id])
    return Section(
        f"{evidence.ruling}[{claim.id}]", blocks, RULING_TONES[evidence.ruling], anchor=claim.id, listing=listing
    )


def _source(source: SourceLocks, limits: DetailLimits) -> Iterator[Block]:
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
            yield Section(f"{title} ({len(lines):,})", [capped(lines, max(limits.brief, 25))], folded=len(lines) > 10)
    if limits.extras:
        yield edge_list(source.graph)


def _next_steps(report: AuditReport, limits: DetailLimits) -> Iterator[str]:
    if report.source and report.source.graph.cycles:
        yield "Read the lines of each cycle: it can deadlock unless something else keeps those threads apart."
    if not limits.extras:
        yield "--format html shows each claim's run step by step, and every list whole."
    if not report.source:
        yield "--source DIR adds the lock graph of a Triton core checkout."


def _claim_fields(claim: Claim) -> Json:
    return {
        "id": claim.id,
        "source": claim.source,
        "claim": claim.claim,
        "verdict": claim.evidence.ruling.value,
        "evidence": claim.evidence.summary,
        "assumptions": claim.evidence.assumptions,
        "counterexample": counterexample_fields(claim.evidence.counterexample),
    }


def _source_fields(source: SourceLocks) -> Json:
    return {
        "directory": source.directory,
        **asdict(source.graph),
        "only_in_source": [asdict(edge) for edge in source.only_in_source],
        "only_in_reference": [asdict(edge) for edge in source.only_in_reference],
        "not_followed": source.not_followed,
    }


def _cases(report: AuditReport) -> Iterator[Case]:
    statuses = {Ruling.HOLDS: Standing.HOLDS, Ruling.REFUTED: Standing.REMARK, Ruling.UNDECIDED: Standing.UNDECIDED}
    for claim in report.claims:
        found = claim.evidence
        message = f"{found.ruling.capitalize()}: {sentence(claim.claim)}\n{found.summary}"
        message += "".join(f"\nAssumes: {text}" for text in found.assumptions)
        evidence = tuple(counterexample_blocks(found.counterexample))
        fails = found.ruling is Ruling.UNDECIDED
        yield Case(claim.id, claim.source, statuses[found.ruling], message, fails=fails, evidence=evidence)
    if not (source := report.source):
        return
    if not source.graph.cycles:
        message = f"No cycle among the {len(source.graph.edges)} edges found; {len(source.not_followed)} not followed."
        yield Case("lock-order", source.directory, Standing.HOLDS, message)
    for cycle in source.graph.cycles:
        edges = cycle_edges(source.graph, cycle)
        name = cycle_text(cycle)
        message = "\n".join([f"Locks are taken in a cycle: {name}", *map(edge_text, edges)])
        places = ((str(PurePath(source.directory, edge.file)), edge.line) for edge in edges if edge.file)
        file, line = next(places, ("", None))
        yield Case("lock-order", name, Standing.FAULT, message, fails=True, file=file, line=line, subject=name)
