"""Which of Triton's metrics a query reads, and which it meant to."""

import re
from difflib import get_close_matches
from functools import lru_cache

from stallproof.checks.queries.parsing import STRING, without_comments
from stallproof.checks.queries.syntax import Binary, Expr, Selector, UnsupportedError, children, regex, selectors
from stallproof.spec.monitoring import EXPORTED, PREFIX, QUEUE_COUNTERS, QUEUE_TIME

_NAME_MATCHER = re.compile(rf"__name__\s*=~\s*({STRING})")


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
    return name.startswith(PREFIX) and name not in EXPORTED


@lru_cache(maxsize=1024)
def meant(name: str) -> str:
    """The exported name that is most like an unknown one."""
    tails = [known.removeprefix(PREFIX) for known in EXPORTED]
    tail = name.removeprefix(PREFIX)
    closest = PREFIX + get_close_matches(tail[:100], tails, n=1, cutoff=0)[0]
    about_time = re.search("queu|wait", tail) and not re.search("size|len|depth|count|pending|summary", tail)
    return QUEUE_TIME if about_time else closest


def is_about_queue_time(name: str) -> bool:
    return (meant(name) if is_unknown(name) else name) in QUEUE_COUNTERS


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
