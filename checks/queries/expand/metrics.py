"""Which of Triton's metrics and labels a query reads, and which it meant to."""

import re
from difflib import SequenceMatcher, get_close_matches

from stallproof.checks.queries.promql.parsing import STRING, without_comments
from stallproof.checks.queries.promql.syntax import Binary, Expr, Selector, UnsupportedError, children, regex, selectors
from stallproof.spec.inputs.monitoring import (
    ALL_METRICS,
    BACKEND_PREFIXES,
    EXPORTED,
    PENDING,
    PREFIX,
    QUEUE_COUNTERS,
    QUEUE_TIME,
    SUCCESSES,
    TRITON_PREFIX,
)

KINDS = ("version", "pod", "namespace", "model")
_NAME_MATCHER = re.compile(rf"__name__\s*=~\s*({STRING})")


def kind_of(label: str) -> str:
    """Clusters relabel, so `kubernetes_pod_name` tells pods apart just as `pod` does."""
    words = label.lower().split("_")
    if "instance" in words and "app" not in words:
        return "pod"
    return next((kind for kind in KINDS if kind in words), label)


def names_in(text: str) -> list[str]:
    """Every word that may be a metric's name, and the queue counters that a pattern on `__name__` selects."""
    text = without_comments(text)
    names = re.findall(r"[A-Za-z_:][\w:]*", text)
    for pattern in _NAME_MATCHER.findall(text):
        names = [name for name in names if name not in pattern or name in EXPORTED or not name.startswith(PREFIX)]
        try:
            names += filter(regex(pattern[1:-1]).fullmatch, QUEUE_COUNTERS)
        except UnsupportedError:
            names += QUEUE_COUNTERS if PREFIX in pattern else ()
    return names


def is_unknown(name: str) -> bool:
    """Whether it looks like one of Triton's names, and is none. A colon marks a recording rule's name."""
    recorded = ":" in name and not name.startswith(PREFIX)
    return name.startswith(TRITON_PREFIX) and not (recorded or name in ALL_METRICS or name.startswith(BACKEND_PREFIXES))


def _speaks_of_queue(name: str) -> bool:
    return bool(re.search("queu|wait", name) or get_close_matches("queue", name[:200].split("_"), cutoff=0.75))


def meant(name: str) -> str:
    """The exported name that an unknown one most likely stands for."""
    if not _speaks_of_queue(name):
        if not name.startswith(PREFIX):
            return get_close_matches(name[:100], ALL_METRICS, n=1, cutoff=0)[0]
        tails = [known.removeprefix(PREFIX) for known in EXPORTED if "queue" not in known]
        return PREFIX + get_close_matches(name.removeprefix(PREFIX)[:100], tails, n=1, cutoff=0)[0]
    if re.search("(duration|summary|time).*_count$", name):
        return SUCCESSES
    return PENDING if re.search("size|len|depth|count|pending|requests", name) else QUEUE_TIME


def is_a_slip(name: str) -> bool:
    """Whether an unknown name is so near to an exported one that renaming it is safe."""
    ours, theirs = (each[:100].removeprefix(PREFIX).removeprefix(TRITON_PREFIX) for each in (meant(name), name))
    return SequenceMatcher(a=ours, b=theirs).ratio() >= 0.8


def is_about_queue_time(name: str) -> bool:
    if is_unknown(name):
        return _speaks_of_queue(name) and (name.startswith(PREFIX) or meant(name) == QUEUE_TIME)
    return name in QUEUE_COUNTERS


def queue_selectors(expr: Expr) -> list[Selector]:
    return [selector for selector in selectors(expr) if any(map(selector.reads, QUEUE_COUNTERS))]


def missing_metrics(expr: Expr) -> list[str]:
    """The unknown names that the query cannot do without. One side of `or` stands in for the other."""
    if isinstance(expr, Selector):
        return [expr.name] if is_unknown(expr.name) else []
    missing = [missing_metrics(child) for child in children(expr)]
    if isinstance(expr, Binary) and expr.op == "unless":
        return missing[0]
    if isinstance(expr, Binary) and expr.op == "or" and not all(missing):
        lost_the_wait = not queue_selectors(expr) and any(is_about_queue_time(s.name) for s in selectors(expr))
        if not lost_the_wait and (not missing[0] or queue_selectors(expr.right) or not queue_selectors(expr.left)):
            return []
    return list(dict.fromkeys(name for names in missing for name in names))
