"""What `diagnose` says: what `check` would, with the live findings first, and each model's figures."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stallproof.commands.check.view import CheckView, tally
from stallproof.reports.document.blocks import (
    Block,
    Cell,
    Curve,
    DetailLimits,
    LinePlot,
    Outline,
    Paragraph,
    ReferenceLine,
    Section,
    Tone,
    capped,
    table,
)
from stallproof.reports.document.fields import Json
from stallproof.reports.document.words import counted, rounded, titled
from stallproof.spec.results.findings import Finding
from stallproof.spec.results.live import ActivityPoint, DiagnoseReport, LiveFinding, ModelActivity

MOST_PLOTTED = 12  # models
# From the most urgent to the least, which is the table's order.
_VERDICT_TONES = {
    "stalled": Tone.BAD,
    "lost-capacity": Tone.BAD,
    "overloaded": Tone.WARN,
    "undecided": Tone.WARN,
    "failing": Tone.WARN,
    "slow": Tone.INFO,
    "saturated": Tone.INFO,
    "ok": Tone.GOOD,
    "ensemble": Tone.QUIET,
    "idle": Tone.QUIET,
}


@dataclass(frozen=True)
class DiagnoseView(CheckView):
    report: DiagnoseReport

    command = "diagnose"

    def outline(self, limits: DetailLimits) -> Outline:
        report = self.report
        as_checked = CheckView(replace(report, findings=tuple(_told(report.findings)))).outline(limits)
        rows = sorted(report.activity, key=lambda row: list(_VERDICT_TONES).index(row.verdict))
        # `check` opens with what it assumed. Here the server has said most of that.
        findings = (block for block in as_checked.blocks if getattr(block, "label", None) != "Assumed")
        blocks = [
            Paragraph(_watched(report), "Watched"),
            *_table(rows, limits),
            *findings,
            *(_plots(rows) if limits.extras else ()),
            Section("What cannot be seen from outside", [capped(report.unseen, max(limits.brief, 5))], Tone.QUIET),
        ]
        assert as_checked.result
        result = replace(as_checked.result, text=_result(report))
        return Outline(titled(self.command, report.url), blocks, result, list(_next_steps(report)))

    def fields(self) -> Json:
        report = self.report
        fields: dict[str, Any] = dict(super().fields())
        for finding, written in zip(report.findings, fields["findings"], strict=True):
            live = finding if isinstance(finding, LiveFinding) else None
            written.update(live=bool(live), cause=live and live.cause, evidence=live and dict(live.evidence))
        return fields | {
            "server": {"url": report.url, "version": report.server_version, "started": report.started},
            "seconds": report.seconds,
            "partial": report.partial,
            "activity": [_activity_fields(row) for row in report.activity],
            "unseen": report.unseen,
        }


def _activity_fields(row: ModelActivity) -> Json:
    fewest, most = row.pending or (None, None)
    return {
        "model": row.model,
        "version": row.version,
        "instances": row.instances,
        "busy": row.busy,
        "answers": row.answers,
        "mean_batch": row.mean_batch,
        "wait_ms": row.wait_ms,
        "pending_min": fewest,
        "pending_max": most,
        "verdict": row.verdict,
    }


def _told(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Says of each finding of `check`'s whether it is happening. One that is needs no second trace."""
    live = [finding for finding in findings if isinstance(finding, LiveFinding)]
    for finding in findings:
        effects = [each for each in live if each.cause == finding.rule and set(each.models) & set(finding.models)]
        if isinstance(finding, LiveFinding):
            yield finding
        elif effects:
            message = f"{finding.message}\nThis is the cause of {effects[0].rule}, above."
            yield replace(finding, message=message, counterexample=None)
        else:
            yield replace(finding, message=f"{finding.message}\nThe configs allow this. The watch did not show it.")


def _watched(report: DiagnoseReport) -> str:
    assumed = report.assumed
    flags = "its flags are not known"
    if report.flags_known:
        flags = f"server flags {shlex.join(assumed.server_args)}" if assumed.server_args else "no server flags"
    release = f"Triton {report.server_version} ({assumed.triton_version})"
    return f"{report.url} for {rounded(report.seconds)} s from {report.started}; {release}; {flags}."


def _result(report: DiagnoseReport) -> str:
    return f"Partial verdict. {tally(report)}" if report.partial else tally(report)


def _name(row: ModelActivity, rows: Sequence[ModelActivity]) -> str:
    has_versions = any(other.model == row.model and other is not row for other in rows)
    return f"{row.model} v{row.version}" if has_versions else row.model


def _table(rows: Sequence[ModelActivity], limits: DetailLimits) -> Iterator[Block]:
    def estimate(value: float | None) -> str:
        return "-" if value is None else rounded(value)

    def cells(row: ModelActivity) -> list[Cell | str]:
        return [
            _name(row, rows),
            "-" if row.instances is None else f"{row.instances:,}",
            "-" if row.busy is None else f"{row.busy:.2f}",
            f"{row.answers:,}",
            estimate(row.mean_batch),
            estimate(row.wait_ms),
            " to ".join(f"{count:,}" for count in dict.fromkeys(row.pending)) if row.pending else "-",
            Cell(row.verdict, _VERDICT_TONES[row.verdict]),
        ]

    shown = rows[: max(limits.rows, 10)]
    headers = ("model", "instances", "busy", "answers", "mean batch", "wait ms", "pending", "verdict")
    yield table(headers, [cells(row) for row in shown], range(1, 7))
    if left_out := rows[len(shown) :]:
        yield Paragraph(
            f"And {counted(len(left_out), 'more model')}; --format html or json shows all.", tone=Tone.QUIET
        )


def _plots(rows: Sequence[ModelActivity]) -> Iterator[Block]:
    for row in [row for row in rows if row.points and row.verdict != "idle"][:MOST_PLOTTED]:
        ceiling = ReferenceLine("instances", row.instances) if row.instances else None
        plots = (
            _plot(row, "Pending", "requests", lambda point: point.pending),
            _plot(row, "Busy, from the executions that ended", "instances", lambda point: point.busy, ceiling),
            _plot(row, "Mean batch", "items", lambda point: point.mean_batch),
            _plot(row, "Mean wait of the answers", "ms", lambda point: point.wait_ms),
        )
        drawn = [plot for plot in plots if any(value is not None for _, value in plot.curves[0].points)]
        is_fine = _VERDICT_TONES[row.verdict] not in (Tone.BAD, Tone.WARN)
        yield Section(f"{_name(row, rows)} over the watch", drawn, folded=is_fine and len(rows) > 1)


def _plot(
    row: ModelActivity,
    title: str,
    unit: str,
    value: Callable[[ActivityPoint], float | None],
    reference: ReferenceLine | None = None,
) -> LinePlot:
    curve = Curve(row.model, [(point.at_s, value(point)) for point in row.points])
    return LinePlot(title, "seconds", unit, [curve], reference, drawn_only=True)


def _next_steps(report: DiagnoseReport) -> Iterator[str]:
    live = [finding for finding in report.findings if isinstance(finding, LiveFinding)]
    if any(finding in report.failing for finding in live):
        yield "--record FILE keeps the evidence, which a restart destroys."
    elif not live and not report.undecided:
        yield "No model was stalled, short of instances or overloaded during the watch."
    if report.undecided:
        yield "Each undecided item says what would settle it."
    if report.findings:
        yield f"`stallproof explain {(live[0].cause if live else None) or report.findings[0].rule}` says more."
