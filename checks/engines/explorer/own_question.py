"""Which benches a run searches: ours, or one made of a user's scenario for `verify --scenario`."""

from stallproof.checks.engines.explorer.benches import Bench, Reduction, all_benches
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.stepped import Resize, Send
from stallproof.spec.inputs.scenario import Scenario


def benches_for(options: VerifyOptions) -> list[Bench]:
    if options.scenario:
        return [bench_of(options.scenario, options.requests)]
    benches = all_benches(options.instances, options.requests)
    return [bench for bench in benches if options.allocator is None or bench.system.server.limiter_on]


def _has_alike_threads(scenario: Scenario) -> bool:
    """One model with a batcher, whose instances nothing tells apart."""
    config, *others = scenario.system.models.values()
    singled_out = scenario.reloads or any(request.instance is not None for request in scenario.requests)
    tied = scenario.system.server.limiter_on or scenario.system.calls or config.device_blocking
    return bool(config.batching) and not (others or singled_out or tied)


def bench_of(scenario: Scenario, requests: int | None = None) -> Bench:
    """The file's times and schedule are dropped: its requests and reloads keep their order, and come at any moment.

    With `requests`, clients send that many instead, each like any request in the file.
    """
    sends = tuple(
        Send(*(getattr(request, name) for name in Send._fields))
        for request in sorted(scenario.requests, key=lambda request: request.at_ms)
    )
    reloads = tuple(
        Resize(each.model, each.instances) for each in sorted(scenario.reloads, key=lambda each: each.at_ms)
    )
    traffic = "requests like its own" if requests else "its requests in their order"
    return Bench(
        f"the scenario's system, with {traffic}, sent at any moments",
        scenario.system,
        tuple(dict.fromkeys(sends)) if requests else sends,
        Reduction.SYMMETRY if _has_alike_threads(scenario) else Reduction.NONE,
        requests=requests or len(sends),
        reloads=reloads,
        in_order=not requests,
        own_ticks=True,
    )
