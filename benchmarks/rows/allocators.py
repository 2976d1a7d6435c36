"""The price of `fair-allocation`: throughput and the longest wait under each allocator, on mixed loads.

These runs are in virtual time, so the figures are the same on every machine. Each client sends its next request when
it has its answer. A request that has not started when watching stops has waited until then.
"""

import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from benchmarks.measuring import Row, Stopwatch
from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.behaviour import RELEASED, Behaviour, Patch
from stallproof.spec.triton.config import Instance, ModelConfig, Resource, ResourceLimit, ServerConfig, System

WINDOW_MS = 5_000
PEERS = {"the released allocator": RELEASED, "`greedy-allocation`": RELEASED.plus(Patch.GREEDY_ALLOCATION)}


class Tenant(NamedTuple):
    need: int
    instances: int
    clients: int
    run_ms: float  # each execution takes from half to one and a half times this
    callee: str | None = None


class MixedLoad(NamedTuple):
    total: int
    tenants: Mapping[str, Tenant]

    def scenario(self, behaviour: Behaviour) -> Scenario:
        models, requests, draw = {}, [], random.Random(0)
        for name, tenant in self.tenants.items():
            instance = Instance((Resource("R", tenant.need),) if tenant.need else ())
            models[name] = ModelConfig(instances=(instance,) * tenant.instances)
            for client in range(tenant.clients):
                previous = None
                for number in range(int(1.2 * WINDOW_MS / tenant.run_ms)):
                    run_ms = round(tenant.run_ms * draw.uniform(0.5, 1.5), 1)
                    requests.append(Request(f"{name}-{client}-{number}", 0, name, run_ms=run_ms, after=previous))
                    previous = requests[-1].id
        calls = {name: (tenant.callee,) for name, tenant in self.tenants.items() if tenant.callee}
        system = System(models, calls, ServerConfig(True, (ResourceLimit("R", self.total),)))
        return Scenario(system, tuple(requests), WINDOW_MS, "", behaviour)


LOADS = {
    "equal needs": MixedLoad(4, {"a": Tenant(1, 4, 4, 20), "b": Tenant(1, 4, 4, 20)}),
    "a large need among small ones": MixedLoad(4, {"small": Tenant(1, 4, 8, 20), "large": Tenant(4, 1, 1, 40)}),
    "a model that needs nothing, beside slow ones that contend": MixedLoad(
        2, {"free": Tenant(0, 2, 2, 10), "small": Tenant(1, 2, 4, 100), "large": Tenant(2, 1, 1, 100)}
    ),
    "two callers that share a resource": MixedLoad(
        1, {"b": Tenant(1, 1, 2, 20, "a"), "c": Tenant(1, 1, 2, 20, "a"), "a": Tenant(0, 1, 1, 20)}
    ),
    "callers that hold what their callee needs": MixedLoad(
        4, {"b": Tenant(1, 4, 4, 20, "a"), "a": Tenant(1, 1, 0, 20)}
    ),
}


class Service(NamedTuple):
    per_second: float
    longest_wait_ms: float
    hangs: bool

    def __str__(self) -> str:
        return "hangs" if self.hangs else f"{self.per_second:.0f} a second, longest wait {self.longest_wait_ms:,.0f} ms"


def service(load: MixedLoad, behaviour: Behaviour) -> Service:
    run = simulate(scenario := load.scenario(behaviour))
    sent = {request.id for request in scenario.requests}
    log = [each for each in run.log if each.id in sent and each.arrived_ms < WINDOW_MS]
    answered = sum(each.answered_ms is not None and each.answered_ms <= WINDOW_MS for each in log)
    waits = (min(WINDOW_MS if each.start_ms is None else each.start_ms, WINDOW_MS) - each.arrived_ms for each in log)
    return Service(answered * 1_000 / WINDOW_MS, max(waits), run.violation("deadlock-freedom") is not None)


def rows(watch: Stopwatch) -> Iterator[Row]:
    for about, load in LOADS.items():
        fair = service(load, RELEASED.plus(Patch.FAIR_ALLOCATION))
        for name, behaviour in PEERS.items():
            peer = service(load, behaviour)
            ratio = float("inf") if peer.hangs else fair.per_second / peer.per_second
            yield Row(f"`fair-allocation`: {about}", str(fair), name, str(peer), ratio, "no hang", not fair.hangs)
