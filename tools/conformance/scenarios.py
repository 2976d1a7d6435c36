"""Hypothesis strategies for scenarios, over all that is modelled and that a server with no GPU can show."""

from dataclasses import replace

from hypothesis import strategies as st

from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Reload, Request, Scenario
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import (
    Batching,
    Instance,
    ModelConfig,
    QueuePolicy,
    Resource,
    ResourceLimit,
    ServerConfig,
    System,
)

MS = 1000  # microseconds
REST_MS = 600  # longer than a batcher's sleep, so a request that is still pending would have had its chance


class Drawer:
    """Every draw is a choice from a list, and shrinks towards its first item."""

    def __init__(self, draw):
        self.draw = draw

    def pick(self, *options):
        return options[self.draw(st.integers(0, len(options) - 1))]

    def one_in(self, chances):
        return self.pick(*range(chances)) == chances - 1

    def sizes(self, largest, counts):
        return tuple(sorted({self.pick(*range(1, largest + 1)) for _ in range(self.pick(*counts))}))

    def policy(self):
        return QueuePolicy(
            max_size=self.pick(0, 0, 0, 3, 2, 1),
            timeout_us=self.pick(0, 150, 70, 250, 350, 550) * MS,
            allow_override=self.one_in(2),
            delay_on_timeout=self.one_in(3),
        )

    def batching(self, max_batch_size):
        levels = self.pick(0, 0, 0, 0, 2, 3, 3, 1)
        return Batching(
            preferred_sizes=self.sizes(max_batch_size, (0, 1, 2, 3)) if max_batch_size else (),
            delay_us=self.pick(0, 100, 200, 300, 500, 30, 700) * MS,
            priority_levels=levels,
            default_priority=self.pick(*range(1, levels + 1)) if levels else 0,
            default_policy=self.policy() if self.one_in(2) else QueuePolicy(),
            level_policies=tuple((level, self.policy()) for level in range(1, levels + 1) if self.one_in(3)),
        )

    def instance(self):
        needs = {"R1": self.pick(0, 1, 2), "G1": self.pick(0, 0, 1, 2), "R2": self.pick(0, 0, 0, 1)}
        resources = tuple(Resource(name, count, name == "G1") for name, count in needs.items() if count)
        return Instance(resources, self.pick(0, 1, 2, 3, 4))

    def instances(self, limited):
        groups = self.pick([1], [2], [1, 1], [1], [3], [2, 1])
        return tuple(each for count in groups for each in [self.instance() if limited else Instance()] * count)

    def model(self, limited):
        size = self.pick(4, 6, 8, 0, 4, 6, 2, 1)
        batching = self.batching(size) if self.pick(False, True, True, True, True) else None
        return ModelConfig(size, self.instances(limited), batching, variable_shape=self.one_in(5))

    def system(self):
        limited = self.one_in(2)
        names = "abc"[: self.pick(1, 2, 3) if limited else self.pick(1, 1, 1, 2, 2, 3)]
        calls = {}
        for index, name in enumerate(names):
            # Calls mostly go down the list, since a ring of them always hangs.
            if callees := names if self.one_in(20) else names[index + 1 :]:
                calls[name] = tuple(self.pick(*callees) for _ in range(self.pick(0, 0, 1, 1, 2)))
        listed = ("R1", "G1", "R2") if limited and self.one_in(2) else ()
        server = ServerConfig(limited, tuple(ResourceLimit(name, self.pick(2, 3, 4)) for name in listed))
        return System({name: self.model(limited) for name in names}, calls, server)

    def crowded_system(self):
        """One batcher with little capacity behind it, where payloads queue up and merge, and requests expire."""
        size = self.pick(4, 6, 8)
        batching = replace(
            self.batching(size) if self.one_in(2) else Batching(),
            preferred_sizes=self.sizes(3, (1, 2)),
            delay_us=self.pick(100, 30, 200, 300) * MS,
        )
        return System({"a": ModelConfig(size, (Instance(),) * self.pick(1, 1, 2), batching, self.one_in(5))})

    def request(self, system, grid):
        name = self.pick(*system.models)
        model = system.models[name]
        return Request(
            id="",
            at_ms=self.pick(*range(50, 201, grid)),  # until the next one
            model=name,
            batch=min(self.pick(1, 1, 2, 3, 1, 2, 4, 6), max(1, model.max_batch_size)),
            run_ms=self.pick(*range(50, 751, grid)),
            priority=self.pick(0, 1, 2, 3) if model.batching and model.batching.priority_levels else 0,
            timeout_us=self.pick(0, 0, 40, 120, 220, 900) * MS if model.batching else 0,
            shape=self.pick(0, 0, 1, 2) if model.variable_shape else 0,
        )

    def traffic(self, system, at_ms, first_id, most):
        # Round times, as people write them, bring exact ties. Odd ones bring near misses.
        slot = request_or_none(system, grid=self.pick(50, 10))
        requests = []
        for drawn in filter(None, [self.draw(slot) for _ in range(most)]):
            requests.append(replace(drawn, id=f"r{first_id + len(requests)}", at_ms=at_ms))
            at_ms += drawn.at_ms
        return tuple(requests)


@st.composite
def request_or_none(draw, system, grid):
    """A strategy of its own, so that shrinking can drop a whole request."""
    drawer = Drawer(draw)
    return drawer.request(system, grid) if drawer.pick(*range(7)) else None


@st.composite
def scenarios(draw, behaviour: Behaviour):
    drawer = Drawer(draw)
    system = drawer.crowded_system() if drawer.one_in(4) else drawer.system()
    reloading = drawer.one_in(6)
    scenario = _watched(Scenario(system, drawer.traffic(system, 0, 1, 5 if reloading else 13), 0, behaviour=behaviour))
    if not reloading:
        return scenario
    at_rest_ms = scenario.until_ms - REST_MS + 100
    reload = Reload(at_rest_ms, drawer.pick(*system.models), drawer.instances(system.server.limiter_on))
    later = drawer.traffic(system, at_rest_ms + 100, len(scenario.requests) + 1, 8)
    return _watched(replace(scenario, requests=scenario.requests + later, reloads=(reload,)))


def _watched(scenario):
    """Watches until a little after the last thing that happens."""
    run = simulate(replace(scenario, until_ms=60_000))
    last = max((entry.answered_ms or entry.arrived_ms for entry in run.log), default=0)
    return replace(scenario, until_ms=round(last) + REST_MS)
