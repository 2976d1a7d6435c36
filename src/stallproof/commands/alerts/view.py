"""What `alerts` says, where a report is asked for in place of the rule file."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from stallproof.commands.alerts.files import blind_spot_text, groups, rules_text
from stallproof.reports.document.blocks import (
    Block,
    Bullets,
    Code,
    DetailLimits,
    Outline,
    Paragraph,
    Section,
    Tone,
    table,
)
from stallproof.reports.document.fields import Json
from stallproof.reports.document.view import View
from stallproof.reports.document.words import counted, listed, titled
from stallproof.spec.results.alerts import AlertsReport


@dataclass(frozen=True)
class AlertsView(View):
    report: AlertsReport
    for_operator: bool
    saved: Sequence[str] = ()  # the files that were written, the tests last

    command = "alerts"

    def outline(self, limits: DetailLimits) -> Outline:
        report = self.report
        rows = [
            (rule.name, rule.labels["severity"], listed(rule.models, max(limits.brief, 3))) for rule in report.rules
        ]
        blocks: list[Block] = [
            table(("alert", "severity", "models"), rows),
            Section("Assumed", [Bullets(report.notes)], Tone.QUIET),
            Section("What no alert can show", [Bullets([*map(blind_spot_text, report.blind_spots)])], Tone.QUIET),
        ]
        if limits.extras or not self.saved:
            blocks.append(Section("The rules", [Code(rules_text(report, self.for_operator).rstrip())]))
        result = f"Wrote {counted(len(report.rules), 'alert rule')} for {counted(len(report.models), 'model')}."
        steps = ["--save DIR writes them as a file, with their tests."]
        if self.saved:
            steps = [f"Saved {listed(self.saved)}.", f"`promtool test rules {self.saved[-1]}` tests them."]
        return Outline(
            titled(self.command, listed(list(report.models), 3)), blocks, Paragraph(result, tone=Tone.GOOD), steps
        )

    def fields(self) -> Json:
        report = self.report
        return {
            "models": report.models,
            "groups": groups(report),
            "tests": report.tests,
            "blind_spots": [asdict(spot) for spot in report.blind_spots],
            "notes": report.notes,
            "saved": self.saved,
        }
