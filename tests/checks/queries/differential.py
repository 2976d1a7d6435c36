"""Holds the evaluator to promtool on random queries and series.

usage: python -m tests.checks.queries.differential [PAIRS [SEED]]
"""

import math
import random
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from stallproof.checks.queries.promql.evaluator import Series, evaluate
from stallproof.checks.queries.promql.functions import DIFFERENCES, OVER_WINDOW, REDUCERS
from stallproof.checks.queries.promql.parsing import parse
from stallproof.checks.queries.promql.vectors import RefusedError, labels_of
from tests.checks.queries.support import promtool

SCRAPE_MS, SCRAPES, BATCH = 15_000, 40, 250
REFUSED = "refused"


@dataclass
class Pair:
    query: str
    at_ms: int
    samples: dict  # labels -> one value a scrape, None where it is missing

    def ours(self):
        series = []
        for labels, values in self.samples.items():
            taken = [(index * SCRAPE_MS, value) for index, value in enumerate(values) if value is not None]
            series.append(Series(labels, [at for at, _ in taken], [value for _, value in taken].__getitem__))
        expr = parse(self.query)
        assert parse(str(expr)) == expr, f"{self.query} is printed as {expr}"
        try:
            return evaluate(expr, series, self.at_ms)
        except RefusedError:
            return REFUSED


class Generator:
    """Makes one pair. Its metrics have names of their own, so that many pairs can share a run of promtool."""

    def __init__(self, seed, number):
        self.random = random.Random(f"{seed}/{number}")
        self.pick = self.random.choice
        self.metrics = [f"q{number}", f"n{number}"]

    def pair(self):
        samples = {
            labels_of({"__name__": metric, "pod": pod, "model": model}): self.counter()
            for metric in self.metrics
            for pod in "ab"
            for model in "xy"
            if self.random.random() < 0.9
        }
        at = self.random.randrange(2, SCRAPES + 1) * SCRAPE_MS + self.pick([0, 1000, 7500, 14_500])
        return Pair(self.vector(self.pick([1, 2, 2, 3])), at, samples)

    def counter(self):
        """It may be idle, start late, end early, restart and miss scrapes."""
        value, most = self.pick([0, 0, 5, 100_000]), self.pick([0, 1, 50, 50, 5000])
        first, last = self.pick([0, 0, 0, self.random.randrange(SCRAPES)]), self.pick([SCRAPES] * 7 + [SCRAPES // 2])
        resets, gaps = self.pick([0, 0.1]), self.pick([0, 0.25])
        values = []
        for index in range(SCRAPES):
            value = value * (self.random.random() >= resets) + self.random.randint(0, most)
            values.append(value if first <= index < last and self.random.random() >= gaps else None)
        return values

    def selector(self, window=""):
        matchers = self.pick(["", "", "", '{pod="a"}', '{model!="x"}', '{pod=~"a|b",model!~"y.*"}', '{zone=""}'])
        return self.pick(self.metrics) + matchers + window + self.pick([""] * 4 + [" offset 20s", " offset 1m"])

    def leaf(self):
        window = self.pick(["[20s]", "[30s]", "[45s]", "[1m]", "[2m]", "[5m]"])
        function = self.pick([*DIFFERENCES, "rate", "increase", "delta"] * 3 + [*OVER_WINDOW, None, None, None])
        return f"{function}({self.selector(window)})" if function else self.selector()

    def grouping(self):
        return self.pick(["", "by (pod)", "by (model)", "by (pod, model)", "without (model)", "without ()"])

    def vector(self, depth):
        if not depth:
            return self.leaf()
        a, b, pick = self.vector(depth - 1), self.vector(depth - 1), self.pick
        op = pick(["/", "/", "/", "*", "+", "-", ">", "<= bool", "!="])
        number = pick(["0", "1", "0.013", "1000", "-2"])
        steps = pick(["2m:15s", "3m:", "1m:20s"])
        matching = pick(["", "", "on (pod, model)", "ignoring (zone)", "on (pod)"])
        # Sums depend on their order in the last digit, so what turns on exact ties or integers is given plain samples.
        plain = self.selector()
        return pick(
            [
                f"{pick(['sum', 'sum', 'avg', 'min', 'max', 'count', 'group'])} {self.grouping()} ({a})",
                f"{pick(list(REDUCERS))} {self.grouping()} ({plain}) {op} {number}",
                f"({a}) {pick('/*+')} {matching} ({b})",
                f"({a}) / ({b})",
                f"{plain} {op} {matching} {self.selector()}",
                f"({a}) {pick('/*')} {pick(['on (pod)', 'ignoring (model)'])} group_left () sum by (pod) ({b})",
                f"max by (model) ({a}) / on (model) group_right ({pick(['', 'zone', 'pod'])}) ({b})",
                f"({a}) {pick(['and', 'or', 'unless'])} {pick(['', 'on (pod)', 'ignoring (pod)', 'on ()'])} ({b})",
                pick(
                    [f"({a}) {pick('/*+-')} {number}", f"{number} {pick('/*+-')} ({a})", f"-({a})", f"({a}) > 0.0137"]
                ),
                pick([f"clamp_min({a}, {number})", f"clamp_max({a}, 7)", f"clamp({a}, {number}, 40)", f"abs({a})"]),
                f"{pick(['ceil', 'floor', 'round', 'sqrt', 'ln', 'log2', 'log10', 'sgn', 'absent'])}({plain} / 8)",
                pick(
                    [f"{plain} % 7", f"{plain} ^ {number}", f"exp(-{plain})", f"{plain} atan2 3", f"round({plain}, 5)"]
                ),
                f"{pick(['rate', 'increase', 'delta'])}(sum {self.grouping()} ({plain})[{steps}])",
                f"{pick(['max', 'min', 'count', 'last'])}_over_time(({a})[2m:30s]{pick(['', ' offset 45s'])})",
                pick(
                    [f"quantile(0.9, {a})", f"quantile_over_time(0.3, {self.selector('[2m]')})", f"sum(topk(2, {a}))"]
                ),
                pick([f"vector(scalar({a}))", f"sum({a}) or vector(0)", f"max(bottomk by (pod) (1, {a}))"]),
                pick(
                    [
                        f'label_replace({a}, "zone", "z-$1", "pod", "(a)")',
                        f'label_join({a}, "zone", "-", "pod", "model")',
                    ]
                ),
            ]
        )


def series_text(labels):
    return "{" + ",".join(f'{name}="{value}"' for name, value in labels) + "}"


def theirs(pairs):
    """promtool prints what it got for each test that fails, so every test expects what no query gives."""
    impossible = [{"labels": "never", "value": 0}]
    test = {
        "interval": f"{SCRAPE_MS}ms",
        "input_series": [
            {"series": series_text(labels), "values": " ".join("_" if v is None else str(v) for v in values)}
            for pair in pairs
            for labels, values in pair.samples.items()
        ],
        "promql_expr_test": [{"expr": p.query, "eval_time": f"{p.at_ms}ms", "exp_samples": impossible} for p in pairs],
    }
    # promtool loads samples only up to the last whole evaluation interval that some test reaches.
    test["promql_expr_test"].append({"expr": "none", "eval_time": f"{SCRAPES * SCRAPE_MS}ms", "exp_samples": []})
    with tempfile.TemporaryDirectory() as folder:
        _, output = promtool(Path(folder), {"evaluation_interval": "1m", "tests": [test]})
    answers = re.split(r'^\s*expr: "', output, flags=re.MULTILINE)[1:]
    assert len(answers) == len(pairs), output[:2000]
    return [result_in(answer) for answer in answers]


def result_in(answer):
    if "got:" not in answer:
        return REFUSED
    samples = re.findall(r"\{(.*?)\} ([^,\s]+)", answer.partition("got:")[2])
    return {labels_of(dict(re.findall(r'(\w+)="(.*?)"', labels))): float(value) for labels, value in samples}


def agree(ours, real):
    if REFUSED in (ours, real) or ours.keys() != real.keys():
        return ours == real
    return all(
        math.isclose(value, real[key], rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(value) and math.isnan(real[key]))
        for key, value in ours.items()
    )


def compare(count, seed):
    """The disagreements, and how many of promtool's answers were of each kind."""
    disagreements, kinds = [], Counter()
    for start in range(0, count, BATCH):
        pairs = [Generator(seed, number).pair() for number in range(start, min(start + BATCH, count))]
        for pair, real in zip(pairs, theirs(pairs), strict=True):
            kinds[REFUSED if real == REFUSED else "with values" if real else "empty"] += 1
            if not agree(ours := pair.ours(), real):
                disagreements.append(f"{pair.query} at {pair.at_ms} ms\n  ours     {ours}\n  promtool {real}")
    return disagreements, kinds


def main(count=1000, seed=0):
    disagreements, kinds = compare(count, seed)
    print(*disagreements, f"{count - len(disagreements)} of {count} agree; promtool's answers: {dict(kinds)}", sep="\n")
    return bool(disagreements)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
