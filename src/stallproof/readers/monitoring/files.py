"""Which files of a tree can hold a query, or something that bears on one."""

from stallproof.spec.inputs.monitoring import TRITON_PREFIX

HELM_SUFFIXES = (".tpl", ".gotmpl")
OTHER_LANGUAGES = (".jsonnet", ".libsonnet", ".tf", ".hcl", ".cue", ".j2", ".jinja", ".jinja2", ".promql")
MONITOR_KINDS = ("ServiceMonitor", "PodMonitor", "PodMonitoring", "VMServiceScrape", "VMPodScrape")
QUERY_WORDS = ("expr", "metricsQuery", "prometheus")
# These lack their first letter where a key and a kind differ in its case.
_INTERVAL_WORDS = ("erviceMonitor", "odMonitor", "scrape_configs", "scrape_interval", "crapeInterval", "timeInterval")
CONTEXT_WORDS = (*MONITOR_KINDS, *_INTERVAL_WORDS, "HorizontalPodAutoscaler", "verageValue")

# A file can matter only if it has one of these suffixes, and holds one of these words.
SUFFIXES = (".yaml", ".yml", ".json", ".rules", ".tmpl", ".template", *HELM_SUFFIXES, *OTHER_LANGUAGES)
WORDS = (TRITON_PREFIX, *CONTEXT_WORDS, *QUERY_WORDS)
