"""Runs an experiment until its figures settle.

A run starts with a *warm-up*, which fills the queues and is not counted. The answers after it are cut into ten
*sections*, in order. A figure is taken over all the answers, and its 95% interval from how far the sections' own
figures scatter: neighbouring requests share a queue and are far from independent, while long sections nearly are. The
run doubles until the intervals are narrow, or reaches a limit. That is counted in requests, so a seed repeats a run.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, sqrt
from statistics import stdev

from stallproof.checks.forecast.experiment import Experiment
from stallproof.checks.forecast.traffic import SECOND, Answer, TrafficDriver
from stallproof.impl.context import MS
from stallproof.spec.errors import MAX_REQUESTS
from stallproof.spec.results.forecast import Forecast

SECTIONS = 10
STUDENTS_T = 2.262  # for 95%, from ten sections
# A figure has settled once its interval reaches no further than this share of it to either side.
SETTLED_WITHIN = {"throughput": 0.02, "p50_ms": 0.03, "p95_ms": 0.03, "p99_ms": 0.05}
PERCENTILES = {"p50_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}
GLANCE = 1_500  # requests in a run that only compares settings, or draws a curve
FIRST_ROUND = 4_000
MOST_WORK = 32_000  # requests in a run, with their calls and steps
# A queue that is this near to its limit empties too rarely for any run to tell its waits.
HIGHEST_STABLE_LOAD = 0.995


def capacity(experiment: Experiment) -> float:
    """The requests a second that are served when clients send more than that."""
    served = experiment.rate_ceiling
    for _ in range(3):
        offered = 1.3 * served
        traffic = TrafficDriver(experiment.at_rate(offered))
        requests = _enough(experiment, GLANCE, experiment.most_in_execution)
        traffic.play(requests // 2)
        traffic.start_counting()
        traffic.play(requests)
        served = _served_a_second(traffic.answers)
        if traffic.hangs:
            return 0.0
        if offered / 2 < served < offered / 1.1:
            break
        # The ceiling was far off, so too few were answered to time them well.
        served = max(served, offered / 1000)
    return served


def estimate(experiment: Experiment, most_served: float | None = None, *, glance: bool = False) -> Forecast:
    """`most_served` is the experiment's capacity, if that is known. A glance is one short round."""
    load = experiment.load
    if load.rate and most_served is None:
        most_served = capacity(experiment)
    traffic = TrafficDriver(experiment)
    most_requests = MOST_WORK // experiment.visits.total()
    unstable = bool(load.rate and most_served is not None and load.rate > HIGHEST_STABLE_LOAD * most_served)
    if unstable and experiment.sheds_load:
        unstable = not _fill_until_one_is_rejected(traffic, GLANCE if glance else most_requests)
    traffic.play(GLANCE // 5)
    requests = _enough(experiment, GLANCE if glance else FIRST_ROUND, 0 if unstable else traffic.under_way)
    traffic.play(requests // 5)
    traffic.start_counting()
    traffic.play(requests)
    if unstable or traffic.hangs:
        return _without_latencies(traffic, 0.0 if traffic.hangs else most_served or 0.0)
    while (
        not (forecast := _figures(traffic)).settled and not (glance or traffic.hangs) and 2 * requests <= most_requests
    ):
        traffic.play(requests)
        requests *= 2
    return _without_latencies(traffic, 0.0) if traffic.hangs else forecast


def _enough(experiment: Experiment, least: int, at_once: int) -> int:
    """A run must outlast its requests and its sequences many times over."""
    return min(MAX_REQUESTS, max(least, 10 * at_once * (experiment.load.sequence_length or 1)))


def _fill_until_one_is_rejected(traffic: TrafficDriver, most_requests: int) -> bool:
    """A slight overload takes very long to fill a large queue, so it is filled at a far higher rate."""
    rate = traffic.rate
    assert rate
    traffic.rate = 4 * rate
    rejected = False
    while not (rejected or traffic.hangs) and traffic.sent < most_requests:
        traffic.start_counting()
        traffic.play(50)
        rejected = any(answer.latency is None for answer in traffic.answers)
    traffic.rate = rate
    return rejected


def _served_a_second(answers: Sequence[Answer]) -> float:
    """Timed from one batch's end to another's, so that no batch is counted in part."""
    served = [answer.at for answer in answers if answer.latency is not None]
    if not served or served[0] == served[-1]:
        return 0.0
    return sum(at > served[0] for at in served) * SECOND / (served[-1] - served[0])


def _figures_of(answers: Sequence[Answer], rate: float | None) -> dict[str, float]:
    latencies = sorted(answer.latency for answer in answers if answer.latency is not None)
    rejected = 1 - len(latencies) / len(answers) if answers else 0.0
    # The rate is known exactly, which the count of one run's random arrivals would only blur.
    figures = {"rejected": rejected, "throughput": rate * (1 - rejected) if rate else _served_a_second(answers)}
    if latencies:
        figures |= {name: latencies[ceil(share * len(latencies)) - 1] / MS for name, share in PERCENTILES.items()}
    return figures


def _figures(traffic: TrafficDriver) -> Forecast:
    answers = traffic.answers
    whole = _figures_of(answers, traffic.rate)
    cuts = [len(answers) * index // SECTIONS for index in range(SECTIONS + 1)]
    sections = [_figures_of(answers[start:end], traffic.rate) for start, end in pairwise(cuts)]
    reach = {
        name: STUDENTS_T * stdev(section.get(name, 0.0) for section in sections) / sqrt(SECTIONS) for name in whole
    }
    return replace(
        _without_latencies(traffic, whole["throughput"]),
        rejected=whole["rejected"],
        p50_ms=whole.get("p50_ms"),
        p95_ms=whole.get("p95_ms"),
        p99_ms=whole.get("p99_ms"),
        settled=all(reach[name] <= share * whole[name] for name, share in SETTLED_WITHIN.items() if name in whole),
        intervals={name: (max(0.0, value - reach[name]), value + reach[name]) for name, value in whole.items()},
    )


def _without_latencies(traffic: TrafficDriver, throughput: float) -> Forecast:
    now = traffic.context.now
    models = {name: tally.summary(now - traffic.counting_since, now) for name, tally in traffic.tallies.items()}
    # A caller that waits for a saturated callee looks saturated too, so among near ties the later model is the limit.
    highest = max(model.saturation for model in models.values())
    limited_by = [name for name, model in models.items() if model.saturation >= 0.95 * highest][-1]
    return Forecast(throughput, 0.0, None, None, None, models, limited_by, len(traffic.answers), hangs=traffic.hangs)
