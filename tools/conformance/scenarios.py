"""Hypothesis strategies for scenarios, over all that is modelled and that a server with no GPU can show."""

from dataclasses import replace

from hypothesis import strategies as st

from stallproof.checks.harness.simulator import simulate
from stallproof.spec.inputs.scenario import Reload, Request, Scenario
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import (
    Batching,
    Direct,
    Ensemble,
    EnsembleStep,
    Instance,
    ModelConfig,
    Oldest,
    QueuePolicy,
    Resource,
    ResourceLimit,
    SequenceBatching,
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

    def sequence_model(self, limited):
        size = self.pick(2, 4, 1, 3, 0)
        if self.one_in(2):
            strategy = Direct(self.pick(0, 0, 1, 0.5, 0.75), self.pick(0, 0, 200, 100, 300) * MS)
        else:
            preferred = self.sizes(size, (0, 1, 2)) if size else ()
            strategy = Oldest(self.pick(0, 2, 3, 1, 4), preferred, self.pick(0, 0, 100, 200, 300) * MS)
        sequences = SequenceBatching(strategy, self.pick(5000, 1000, 630, 430, 330) * MS)
        return ModelConfig(size, self.instances(limited)[:2], variable_shape=self.one_in(6), sequences=sequences)

    def sequence_system(self):
        """A sequence model: alone, behind a caller, or calling another model."""
        limited = self.one_in(3)
        models = {"a": self.sequence_model(limited)}
        calls = self.pick({}, {}, {}, {"a": ("b",)}, {"b": ("a",)})
        if calls:
            models["b"] = self.sequence_model(limited) if self.one_in(2) else self.model(limited)
        return System(models, calls, ServerConfig(limited))

    def ensemble(self, members):
        steps = []
        for number in range(self.pick(2, 2, 3, 3, 4)):
            after = {self.pick(*reversed(range(number))) for _ in range(self.pick(1, 1, 0, 2) if number else 0)}
            # Mostly each step has a model of its own.
            model = self.pick(*members) if self.one_in(5) else members[number % len(members)]
            steps.append(EnsembleStep(model, tuple(sorted(after))))
        return ModelConfig(instances=(), ensemble=Ensemble(tuple(steps)))

    def ensemble_system(self):
        limited, stateful = self.one_in(4), self.one_in(2)
        names = "abc"[: self.pick(2, 3, 3)]
        models = {
            name: self.sequence_model(limited) if stateful and self.one_in(2) else self.model(limited) for name in names
        }
        models["e"] = self.ensemble(names)
        calls = {}
        if self.one_in(4):
            models["f"] = self.ensemble(self.pick(("e", *names), (names[-1], "e")))
        elif self.one_in(5):
            models["d"], calls = self.model(limited), {"d": ("e",)}
        return System(models, calls, ServerConfig(limited))

    def request(self, system, grid):
        request = self.plain_request(system, grid)
        if system.models[request.model].ensemble:
            runners = [system.models[name] for name in system.step_models(request.model)]
            request = replace(
                request,
                batch=min(self.pick(1, 1, 2), *(max(1, each.max_batch_size) for each in runners)),
                run_ms=0,
                step_run_ms=tuple(
                    (name, self.pick(*range(50, 301, grid))) for name in system.step_models(request.model)
                ),
                priority=self.pick(0, 0, 1, 2),
                timeout_us=self.pick(0, 0, 0, 120, 220) * MS,
                shape=self.pick(0, 0, 1) if any(each.variable_shape for each in runners) else 0,
            )
        if not system.takes_sequences(request.model):
            return request
        # `start` here means a slip of the client's. `traffic` turns it into the flag.
        return replace(
            request,
            batch=request.batch if self.one_in(20) else 1,
            run_ms=min(request.run_ms, self.pick(150, 50, 250, 450)),
            timeout_us=self.pick(0, 0, 0, 0, 220, 420) * MS,
            sequence=self.pick(1, 2, 3, 4, 5),
            start=self.one_in(15),
            end=self.one_in(3),
        )

    def plain_request(self, system, grid):
        ensembles = [name for name, model in system.models.items() if model.ensemble]
        name = self.pick(*ensembles * 4, *system.models)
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
        requests, open_sequences = [], set()
        for drawn in filter(None, [self.draw(slot) for _ in range(most)]):
            key = (drawn.model, drawn.sequence)
            start = bool(drawn.sequence) and (key not in open_sequences) != drawn.start
            (open_sequences.discard if drawn.end else open_sequences.add)(key)
            requests.append(replace(drawn, id=f"r{first_id + len(requests)}", at_ms=at_ms, start=start))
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
    kinds = (drawer.system, drawer.crowded_system, drawer.system, *[drawer.sequence_system, drawer.ensemble_system] * 2)
    system = drawer.pick(*kinds)()
    reloading = drawer.one_in(4) and not any(model.sequences or model.ensemble for model in system.models.values())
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
