"""Fills in the placeholders of Grafana and prometheus-adapter, and puts them back into a corrected query."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from stallproof.checks.queries.promql.parsing import STRING, parse
from stallproof.checks.queries.promql.syntax import Expr, Matcher, Selector, Text, UnsupportedError, duration
from stallproof.spec.inputs.monitoring import Variable

_DASHBOARD_RANGE_MS = 3_600_000
_GRAFANA = r"\$\{(\w+)(?::[^{}]*)?\}|\$(\w+)|\[\[(\w+)(?::\w+)?\]\]"
_ADAPTER = r"<<-?\s*([^<>]*?)\s*-?>>"
_PLACEHOLDER = re.compile(f"{_GRAFANA}|{_ADAPTER}")
_MATCHER = re.compile(rf"(\w+)\s*(=~|!~|!=|=)\s*({STRING})")
_WINDOW = re.compile(rf"\[\s*({_GRAFANA})\s*[\]:]")
_GROUPING = re.compile(r"\bby\s*\(([^()]*)\)", re.IGNORECASE)


@dataclass(frozen=True)
class Template:
    values: Mapping[str, str] = field(default_factory=dict)  # by the placeholder's name
    spellings: Mapping[str, str] = field(default_factory=dict)  # printed text -> how the file writes it

    def fill(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self.values.get(_name(found), found[0]), text)

    def parse(self, text: str, any_moment: bool = False) -> Expr:
        filled = self.fill(text)
        if left := _PLACEHOLDER.search(re.sub(STRING, "", filled)) or re.search(_ADAPTER, filled):
            raise UnsupportedError(f"the value of {left[0]} is not known")
        return parse(filled, any_moment)

    def respell(self, printed: str, original: str) -> str:
        """`printed`, with placeholders wherever `original` has them for the same matcher, window or grouping."""
        spellings = dict(self.spellings)
        for found in _MATCHER.finditer(original):
            if _PLACEHOLDER.search(found[3]) and isinstance(value := parse(self.fill(found[3])), Text):
                spellings[str(Matcher(found[1], found[2], value.value))] = "".join(found.groups())
        for found in _WINDOW.finditer(original):
            if isinstance(window := parse(f"x[{self.fill(found[1])}]"), Selector) and window.window:
                spellings[f"[{duration(window.window)}]"] = f"[{found[1]}]"
        for found in _GROUPING.finditer(original):
            if _PLACEHOLDER.search(found[1]):
                labels = ", ".join(label.strip() for label in self.fill(found[1]).split(","))
                spellings[f"by ({labels})"] = f"by ({found[1].strip()})"
        if ".Series" in self.values and ".Series" in original:
            spellings[self.values[".Series"] + "{"] = "<<.Series>>{"
        for text, spelling in spellings.items():
            printed = printed.replace(text, spelling)
        return printed


def _name(placeholder: re.Match[str]) -> str:
    return " ".join(next(filter(None, placeholder.groups()), "").split())


def grafana_template(text: str, variables: Mapping[str, Variable], scrape_ms: int, step_ms: int) -> Template:
    """`$__rate_interval` is four of Grafana's steps at least, whatever the real interval is.

    `$__interval` follows the reader's zoom, which is not known, so it is taken to be long enough.
    """
    values: dict[str, str] = {}
    spans = {"rate_interval": 4 * step_ms, "interval": 4 * max(step_ms, scrape_ms), "range": _DASHBOARD_RANGE_MS}
    for name, ms in spans.items():
        values |= {f"__{name}": duration(ms), f"__{name}_ms": str(ms), f"__{name}_s": str(ms // 1000)}
    operators: dict[str, set[str]] = {}
    for matcher in _MATCHER.finditer(text):
        for found in _PLACEHOLDER.finditer(matcher[3]):
            operators.setdefault(_name(found), set()).add(matcher[2])
    for name, variable in ({name: Variable(name) for name in operators} | dict(variables)).items():
        value = variable.every if variable.every and operators.get(name) == {"=~"} else variable.value
        if name in operators:
            value = str(Text(value))[1:-1].replace("'", r"\x27")  # it stands inside a string
        values.setdefault(name, value)
    return Template(values)


def adapter_template(series: str, matchers: tuple[Matcher, ...], group_by: str) -> Template:
    label_matchers = ",".join(map(str, matchers))
    values = {".Series": series, ".LabelMatchers": label_matchers, ".GroupBy": group_by}
    for matcher in matchers:
        values[f'index .LabelValuesByName "{matcher.label}"'] = matcher.value
        values[f".LabelValuesByName.{matcher.label}"] = matcher.value
    spellings = {label_matchers: "<<.LabelMatchers>>", f"by ({group_by})": "by (<<.GroupBy>>)"}
    return Template(values, {text: spelling for text, spelling in spellings.items() if text})
