"""Goes through a deployment's queries, and gathers what was found about each."""

from collections import Counter
from dataclasses import replace
from pathlib import PurePath

from stallproof.checks.queries.adapter import adapter_cases
from stallproof.checks.queries.cases import Case, undecided, unjudged, unrendered
from stallproof.checks.queries.diagnosis import Use
from stallproof.checks.queries.discovery import pinned, undiscovered
from stallproof.checks.queries.expand.recording_rules import Records
from stallproof.checks.queries.expand.templates import Template, grafana_template
from stallproof.checks.queries.one_query import examine
from stallproof.checks.queries.promql.syntax import UnsupportedError, duration
from stallproof.spec.inputs.monitoring import DEFAULT_SCRAPE_S, AdapterRule, Consumer, Monitoring, Query
from stallproof.spec.results.findings import Finding, Level, Undecided


class Review:
    def __init__(self, monitoring: Monitoring, ensembles: tuple[str, ...], has_repository: bool) -> None:
        self._monitoring, self._ensembles, self._has_repository = monitoring, ensembles, has_repository
        self._findings: list[Finding] = []
        self._undecided: list[Undecided] = []
        self._folders: dict[PurePath, tuple[int, Records, str]] = {}
        self._read: set[tuple[str, int]] = set()  # the places of the recording rules that another query reads
        self.notes: dict[str, None] = {}

    def run(self) -> None:
        for unread in self._monitoring.unread:
            if unread.problem is None:
                self._undecided.append(unrendered(unread.file, unread.line))
            else:
                reason = f"A file that names Triton's queue time cannot be read: {unread.problem}."
                settle = "correct the file, or leave it out with --exclude"
                self._undecided.append(undecided("unreadable-queries", unread.file, unread.line, reason, settle))
        for rule in self._monitoring.adapter_rules:
            self._adapter_rule(rule)
        cases = [case for query in self._monitoring.queries if (case := self._case(query))]
        for case in cases:
            self._note_reads(case)
        for case in cases:
            # A recording rule is judged through whatever reads it.
            if case.query.consumer is not Consumer.RECORD or (case.query.file, case.query.line) not in self._read:
                self._examine(case)

    def _setting(self, file: str) -> tuple[int, Records, str]:
        """The scrape interval and recording rules that hold for a file, and a note on the former."""
        folder = PurePath(file).parent
        if folder not in self._folders:
            monitor = self._monitoring.monitor_for(file)
            scrape = round(1000 * (monitor.interval_s if monitor else DEFAULT_SCRAPE_S))
            source = f"as {monitor.file} says" if monitor else "since no ServiceMonitor or PodMonitor gives an interval"
            note = f"Triton is scraped every {duration(scrape)}, {source}."
            self._folders[folder] = scrape, Records(self._monitoring.queries, file, scrape), note
        return self._folders[folder]

    def _case(self, query: Query) -> Case | None:
        scrape, records, _ = self._setting(query.file)
        template = (
            grafana_template(query.text, query.variables, scrape) if query.consumer is Consumer.PANEL else Template()
        )
        if not records.touches_queue_time(template.fill(query.text)):
            return None
        shared = bool(query.target and query.target.shared)
        use = Use(query.consumer, scrape, query.called_a_wait, sums_pods=shared, ensembles=self._ensembles)
        return Case(query, template, use, records)

    def _adapter_rule(self, rule: AdapterRule) -> None:
        scrape, records, _ = self._setting(rule.file)
        text = f"{rule.series_query}\n{rule.metrics_query}"
        whole = Query(Consumer.ADAPTER, rule.name_as or rule.series_query, text, rule.file, rule.metrics_line)
        if not records.touches_queue_time(text) or self._is_unrendered(whole, records):
            return
        try:
            use = Use(Consumer.ADAPTER, scrape, ensembles=self._ensembles)
            if misnamed := undiscovered(rule, records, use):
                self._findings.append(misnamed)
                return
            for case in adapter_cases(rule, self._monitoring, records, use):
                self._note_reads(case)
                if self._examine(case):
                    self._findings += pinned(rule, case, self._monitoring)
        except UnsupportedError as error:
            self._undecided.append(unjudged(whole, str(error)))

    def _note_reads(self, case: Case) -> None:
        query = case.query
        read = case.records.read_by(case.template.fill(query.text))
        if query not in read:  # a ring of rules has no reader to be judged through
            self._read |= {(rule.file, rule.line) for rule in read}

    def _is_unrendered(self, query: Query, records: Records) -> bool:
        template = next((q for q in (query, *records.read_by(query.text)) if "{{" in q.text), None)
        if template:
            self._undecided.append(unrendered(template.file, template.line))
        return template is not None

    def _examine(self, case: Case) -> bool:
        """Whether the query was judged as a wait."""
        if self._is_unrendered(case.query, case.records):
            return False
        try:
            findings = examine(case, self._has_repository)
        except UnsupportedError as error:
            self._undecided.append(unjudged(case.query, str(error)))
            return False
        if findings is not None:
            self._findings += findings
            self.notes[self._setting(case.query.file)[2]] = None
        return findings is not None

    def findings(self) -> tuple[Finding, ...]:
        """Each once and with a subject of its own. The notes of one rule are one."""
        seen: Counter[tuple[str, str, str]] = Counter()
        found: list[Finding] = []
        notes: dict[str, list[Finding]] = {}
        for finding in {(f.rule, f.file, f.line, f.message): f for f in self._findings}.values():
            key = finding.rule, finding.file, finding.subject
            seen[key] += 1
            numbered = replace(finding, subject=f"{finding.subject} #{seen[key]}") if seen[key] > 1 else finding
            (notes.setdefault(finding.rule, []) if finding.level is Level.NOTE else found).append(numbered)
        for first, *others in notes.values():
            places = ", ".join(f"{note.file}:{note.line}" for note in others)
            found.append(replace(first, message=f"{first.message}\nThe same goes for {places}.") if others else first)
        return tuple(found)

    def undecided(self) -> tuple[Undecided, ...]:
        return tuple({(item.id, item.file): item for item in reversed(self._undecided)}.values())[::-1]
