"""Goes through a deployment's queries, and gathers what was found about each."""

from dataclasses import dataclass
from pathlib import PurePath

from stallproof.checks.queries.expand.adapter import ServedMetrics, adapter_queries
from stallproof.checks.queries.expand.prepared import PreparedQuery, QueryUse
from stallproof.checks.queries.expand.recording_rules import RecordingRules
from stallproof.checks.queries.expand.templates import Template, grafana_template
from stallproof.checks.queries.findings.undecided import unread_file, unrendered, unsupported
from stallproof.checks.queries.one_query import QueryChecker
from stallproof.checks.queries.promql.syntax import UnsupportedError, duration
from stallproof.checks.queries.registry import ENTRIES, RULES
from stallproof.spec.inputs.monitoring import DEFAULT_SCRAPE_S, AdapterRule, Consumer, Monitoring, Query
from stallproof.spec.results.findings import Finding, Undecided

_RULE_IDS = tuple(entry.id for entry in ENTRIES)


@dataclass(frozen=True)
class _Surroundings:
    """What holds for the queries of one folder."""

    scrape: int
    scrape_note: str
    records: RecordingRules


class DeploymentQueries:
    """After `check_all`, `findings`, `undecided` and `notes` hold the results, repeats included."""

    def __init__(self, monitoring: Monitoring, ensembles: tuple[str, ...] | None) -> None:
        self.findings: list[Finding] = []
        self.undecided: list[Undecided] = []
        self.notes: list[str] = []
        self._monitoring, self._ensembles = monitoring, ensembles
        self._checker = QueryChecker()
        self._folders: dict[PurePath, _Surroundings] = {}
        self._rules_with_a_reader: set[tuple[str, int]] = set()  # recording rules, by file and line

    def check_all(self) -> None:
        self.undecided += [unread_file(unread, _RULE_IDS) for unread in self._monitoring.unread]
        for rule in self._monitoring.adapter_rules:
            self._check_adapter_rule(rule)
        queries = [prepared for query in self._monitoring.queries if (prepared := self._prepare(query))]
        for prepared in queries:
            self._note_what_it_reads(prepared)
        for prepared in queries:
            query = prepared.query
            # A recording rule is judged through whatever reads it.
            if query.consumer is not Consumer.RECORD or (query.file, query.line) not in self._rules_with_a_reader:
                self._check_query(prepared)

    def _surroundings(self, file: str) -> _Surroundings:
        folder = PurePath(file).parent
        if folder not in self._folders:
            monitor = self._monitoring.monitor_for(file)
            scrape = round(1000 * (monitor.interval_s if monitor else DEFAULT_SCRAPE_S))
            source = f"as {monitor.file} says" if monitor else "since no ServiceMonitor or PodMonitor gives an interval"
            note = f"Triton is scraped every {duration(scrape)}, {source}."
            self._folders[folder] = _Surroundings(scrape, note, RecordingRules(self._monitoring.queries, file, scrape))
        return self._folders[folder]

    def _prepare(self, query: Query) -> PreparedQuery | None:
        """None for a query that does not read the queue time."""
        around, panel = self._surroundings(query.file), query.consumer is Consumer.PANEL
        template = grafana_template(query.text, query.variables, around.scrape) if panel else Template()
        if not around.records.touches_queue_time(template.fill(query.text)):
            return None
        shared = bool(query.target and query.target.shared)
        use = QueryUse(query.consumer, around.scrape, query.called_a_wait, sums_pods=shared, ensembles=self._ensembles)
        return PreparedQuery(query, template, use, around.records)

    def _check_adapter_rule(self, rule: AdapterRule) -> None:
        around = self._surroundings(rule.file)
        records, text = around.records, f"{rule.series_query}\n{rule.metrics_query}"
        whole = Query(Consumer.ADAPTER, rule.name_as or rule.series_query, text, rule.file, rule.metrics_line)
        if not records.touches_queue_time(text) or self._is_unrendered(whole, records):
            return
        use = QueryUse(Consumer.ADAPTER, around.scrape, ensembles=self._ensembles)
        try:
            waits = []
            for prepared in adapter_queries(rule, self._monitoring, records, use):
                self._note_what_it_reads(prepared)
                if self._check_query(prepared):
                    waits.append(prepared)
            served = ServedMetrics(rule, tuple(waits), records, around.scrape, self._monitoring)
            self.findings += [finding for each in RULES for finding in each.in_adapter_rule(served)]
        except UnsupportedError as error:
            self.undecided.append(unsupported(whole, str(error), _RULE_IDS))

    def _note_what_it_reads(self, prepared: PreparedQuery) -> None:
        read = prepared.records.read_by(prepared.filled)
        if prepared.query not in read:  # a ring of rules has no reader to be judged through
            self._rules_with_a_reader |= {(rule.file, rule.line) for rule in read}

    def _is_unrendered(self, query: Query, records: RecordingRules) -> bool:
        template = next((q for q in (query, *records.read_by(query.text)) if "{{" in q.text), None)
        if template:
            self.undecided.append(unrendered(template, _RULE_IDS))
        return template is not None

    def _check_query(self, prepared: PreparedQuery) -> bool:
        """Whether the query was judged as a wait."""
        if self._is_unrendered(prepared.query, prepared.records):
            return False
        try:
            findings = self._checker.wait_findings(prepared)
        except UnsupportedError as error:
            self.undecided.append(unsupported(prepared.query, str(error), _RULE_IDS))
            return False
        if findings is not None:
            self.findings += findings
            self.notes.append(self._surroundings(prepared.query.file).scrape_note)
        return findings is not None
