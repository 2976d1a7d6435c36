"""Queries under keys that no known tool defines: a chart's own values, or a resource that we do not know."""

import re
from typing import Any

from stallproof.readers.monitoring.documents import Scalar
from stallproof.spec.inputs.monitoring import Consumer, Query

# One of Triton's names where only a query would put it: in brackets, before a selector or an operator, or under a
# query's key. A bare name elsewhere is an HPA's metric or a relabelling's pattern.
TRITON_QUERY = re.compile(
    r"""^(?![ \t]*(?:\#|//)).*?(?:
        \(\s*nv_\w+\s*[)/*+-] | (?<!\w)nv_\w+(?:[{\[]|\s+(?:[<>/*]|[=!]=))
        | (?:expr|[qQ]uery)\\?"?\s*[:=]\s*\\?["']?nv_\w | __name__\s*=~?\s*\\?["']\^?nv_
    )""",
    re.MULTILINE | re.VERBOSE,
)
_WORDS = r"(?!(?:and|or|unless|by|without|on|ignoring|bool|offset|atan2|group_left|group_right)\b)[a-z_][\w:]*"
_TWO_PLAIN_WORDS = re.compile(rf"(?<![\w.$:]){_WORDS}[.,]? +{_WORDS}", re.IGNORECASE)
_NOT_PROMQL = re.compile(r"""\{\{.*?\}\}|<<.*?>>|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#.*""")
_TEXT_KEY = re.compile("description|summary|message|title|legend|runbook|content|comment|help|regex|url", re.IGNORECASE)
_SCALING_KEY = re.compile("keda|hpa|scal(?:e|ing)|trigger", re.IGNORECASE)
_WAIT_KEY = re.compile("wait|latency|mean|average|avg|queue_?(?:time|duration)", re.IGNORECASE)
_PART_KEY = re.compile("numerator|denominator|total|sum|length|depth|size", re.IGNORECASE)


def own_key_query(value: Scalar, keys: tuple[str, ...], holder: dict[str, Any], file: str) -> Query | None:
    """`holder` is the mapping that has the value. Prose that quotes a query is none."""
    if not TRITON_QUERY.search(value) and not (keys[-1:] in (("expr",), ("query",)) and "nv_" in value):
        return None
    if (keys and _TEXT_KEY.search(keys[-1])) or _TWO_PLAIN_WORDS.search(_NOT_PROMQL.sub("()", value)):
        return None
    path = ".".join(keys) or "the top level"
    scales = bool(_SCALING_KEY.search(path))
    # Grafana's own alerts name each query by a `refId`, and may divide one by another.
    a_part = "refId" in holder or bool(keys and _PART_KEY.search(keys[-1]))
    a_wait = (scales or bool(_WAIT_KEY.search(path))) and not a_part
    return Query(Consumer.SCALING_VALUE if scales else Consumer.VALUE, path, str(value), file, value.line, a_wait)
