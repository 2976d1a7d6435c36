"""Benches on which a model is reloaded in place, at any moment."""

from collections.abc import Iterator

from stallproof.checks.engines.explorer.benches._bench import DELAY_US, Bench, BenchFamily, Reduction
from stallproof.checks.harness.stepped import Resize, Send
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, Resource, ServerConfig, System


def _all(instances: int) -> Iterator[Bench]:
    one, needy = Instance(), Instance((Resource("R", 1),))
    capped = Batching((1,), DELAY_US, default_policy=QueuePolicy(max_size=2))
    yield Bench(
        "a batcher whose model is reloaded from 2 instances to 1",
        System({"m": ModelConfig(2, (one, one), capped)}),
        (Send("m"),),
        requests=2,
        reloads=(Resize("m", (one,)),),
        reaches=(Situation.RELOAD, Situation.MERGE),
    )
    yield Bench(
        "a batcher whose model is reloaded from 1 instance to 2",
        System({"m": ModelConfig(2, (one,), Batching(default_policy=QueuePolicy(max_size=2)))}),
        (Send("m"),),
        requests=2,
        reloads=(Resize("m", (one, one)),),
        reaches=(Situation.RELOAD, Situation.CLOSED_GATE),
    )
    yield Bench(
        "a model whose instances share a resource, reloaded from 2 instances to 1 and back",
        System({"m": ModelConfig(instances=(needy, needy))}, {}, ServerConfig(True)),
        (Send("m"),),
        Reduction.LOCAL_STEPS,
        requests=2,
        reloads=(Resize("m", (needy,)), Resize("m", (needy, needy))),
        reaches=(Situation.RELOAD, Situation.CONTENTION),
    )
    on_gpu = Instance(gpu=0)
    yield Bench(
        "a model with 1 thread for each GPU, reloaded from 1 instance to 2",
        System({"m": ModelConfig(instances=(on_gpu,), device_blocking=True)}),
        (Send("m"),),
        requests=1,
        reloads=(Resize("m", (on_gpu, on_gpu)),),
        reaches=(Situation.RELOAD,),
    )


BENCHES = BenchFamily(_all)
