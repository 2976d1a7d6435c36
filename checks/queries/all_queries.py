"""Goes through a deployment's queries, and gathers what was found about each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

from stallproof.checks.queries.expand.adapter import ServedMetrics, adapter_queries
from stallproof.checks.queries.expand.intervals import Interval, grafana_step, scrape_interval
from stallproof.checks.queries.expand.prepared import PreparedQuery, QueryUse
from stallproof.checks.queries.expand.recording_rules import RecordingRules
from stallproof.checks.queries.expand.templates import Template, grafana_template
from stallproof.checks.queries.findings.undecided import unread_file, unrendered, unsupported
from stallproof.checks.queries.one_query import QueryChecker, text_findings
from stallproof.checks.queries.promql.syntax import UnsupportedError
from stallproof.checks.queries.registry import ENTRIES, RULES
from stallproof.spec.inputs.monitoring import AdapterRule, Consumer, Monitoring, Query
from stallproof.spec.results.findings import Finding, Undecided

_RULE_IDS = tuple(entry.id for entry in ENTRIES)


@dataclass(frozen=True)
class _Surroundings:
    """What holds for the queries of one folder."""

    scrape: Interval
    records: RecordingRules


class DeploymentQueries:
    """After `check_all`, its public fields hold the results, repeats included."""

    def __init__(self, monitoring: Monitoring, ensembles: tuple[str, ...] | None) -> None:
        self.findings: list[Finding] = []
        self.undecided: list[Undecided] = []
        self.notes: list[str] = []
        self.judged = 0
        self.unrelated = 0  # queries that read none of Triton's metrics
        self._monitoring, self._ensembles = monitoring, ensembles
        self._checker = QueryChecker()
        self._folders: dict[PurePath, _Surroundings] = {}
        self._rules_with_a_reader: set[tuple[str, int]] = set()  # recording rules, by file and line

    def check_all(self) -> None:
        self.undecided += [unread_file(unread, _RULE_IDS) for unread in self._monitoring.unread]
        for rule in self._monitoring.adapter_rules:
            self._check_adapter_rule(rule)
        queries = [self._prepare(query) for query in self._monitoring.queries]
        for prepared in queries:
            self._note_what_it_reads(prepared)
        for prepared in queries:
            self._judge(prepared.query, prepared.filled, partial(self._check_query, prepared))

    def _judge(self, query: Query, filled: str, check: Callable[[], object]) -> None:
        """Each query ends as one of three: unrelated, undecided or judged."""
        records = self._surroundings(query.file).records
        if not records.touches_triton(filled):
            self.unrelated += 1
        elif template := next((q for q in (query, *records.read_by(filled)) if "{{" in q.text), None):
            self.undecided.append(unrendered(template, _RULE_IDS))
        else:
            open_before = len(self.undecided)
            try:
                check()
            except UnsupportedError as error:
                self.undecided.append(unsupported(query, str(error), _RULE_IDS))
            if len(self.undecided) == open_before:
                self.judged += 1

    def _surroundings(self, file: str) -> _Surroundings:
        folder = PurePath(file).parent
        if folder not in self._folders:
            scrape = scrape_interval(self._monitoring, file)
            self._folders[folder] = _Surroundings(scrape, RecordingRules(self._monitoring.queries, file, scrape.ms))
        return self._folders[folder]

    def _prepare(self, query: Query) -> PreparedQuery:
        around, template = self._surroundings(query.file), Template()
        if query.consumer in (Consumer.PANEL, Consumer.VALUE):
            step = grafana_step(query, self._monitoring, around.scrape)
            template = grafana_template(query.text, query.variables, around.scrape.ms, step.ms)
        shared = bool(query.target and query.target.shared)
        use = QueryUse(query.consumer, around.scrape.ms, query.called_a_wait, "", shared, self._ensembles)
        return PreparedQuery(query, template, use, around.records)

    def _note_what_it_reads(self, prepared: PreparedQuery) -> None:
        read = prepared.records.read_by(prepared.filled)
        if prepared.query not in read:  # a ring of rules has no reader to be judged through
            self._rules_with_a_reader |= {(rule.file, rule.line) for rule in read}

    def _check_adapter_rule(self, rule: AdapterRule) -> None:
        around = self._surroundings(rule.file)
        text = f"{rule.series_query}\n{rule.metrics_query}"
        whole = Query(Consumer.ADAPTER, rule.name_as or rule.series_query, text, rule.file, rule.metrics_line)

        def check() -> None:
            use = QueryUse(Consumer.ADAPTER, around.scrape.ms, ensembles=self._ensembles)
            waits = []
            for prepared in adapter_queries(rule, self._monitoring, around.records, use):
                self._note_what_it_reads(prepared)
                try:
                    if self._check_query(prepared):
                        waits.append(prepared)
                except UnsupportedError as error:
                    self.undecided.append(unsupported(prepared.query, str(error), _RULE_IDS))
            served = ServedMetrics(rule, tuple(waits), around.records, around.scrape.ms, self._monitoring)
            self.findings += [finding for each in RULES for finding in each.in_adapter_rule(served)]

        self._judge(whole, text, check)

    def _check_query(self, prepared: PreparedQuery) -> bool:
        """Whether some part of the query stands for the wait."""
        query = prepared.query
        self.findings += text_findings(prepared)
        if query.consumer is Consumer.RECORD and (query.file, query.line) in self._rules_with_a_reader:
            return False  # its value is judged through whatever reads it
        findings = self._checker.wait_findings(prepared)
        if findings is None:
            return False
        self.findings += findings
        scrape = self._surroundings(query.file).scrape
        self.notes.append(f"Triton is scraped every {scrape}.")
        if "__rate_interval" in query.text:
            self.notes.append(f"$__rate_interval is four steps of {grafana_step(query, self._monitoring, scrape)}.")
        return True
