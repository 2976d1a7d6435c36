"""What a forecast takes for granted. Each report lists it."""

from collections.abc import Iterator

from stallproof.checks.forecast.experiment import Experiment
from stallproof.reports.document.words import behaviour_name, counted, listed
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.inputs.load import ExecutionTimes
from stallproof.spec.results.forecast import Forecast

NOTICEABLE_SHARE = 0.001


def assumptions(
    experiment: Experiment, forecast: Forecast, times: ExecutionTimes, repository: Repository
) -> Iterator[str]:
    models, behaviour = experiment.executing, experiment.behaviour
    on_gpus = any(instance.gpu is not None for config in models.values() for instance in config.instances)
    patched = f" with {behaviour_name(behaviour.patch_names)}" if behaviour.patches else ""
    setting = [f"Triton {behaviour.release}{patched}"]
    setting += [counted(repository.gpus[0], "GPU")] if on_gpus else []
    setting.append(f"the rate limiter {'on' if experiment.system.server.limiter_on else 'off'}")
    yield f"{', '.join(setting)}, and seed {experiment.seed}."
    yield "Instances do not slow each other. Those that share a GPU or a core do, so more of them is a best case."
    yield "Network time is left out. Each request holds one item, and no other traffic reaches the server."
    if measured := [
        name for name in models if name not in times.given and not (name == experiment.model and "" in times.given)
    ]:
        yield (
            f"The execution times of {listed(measured)} are the means in {times.source}. "
            "Executions that vary more have a longer tail."
        )
    for name, load in forecast.models.items():
        if load.beyond_measured >= NOTICEABLE_SHARE:
            yield f"{load.beyond_measured:.1%} of the batches of {name} lie beyond {_measured_sizes(experiment, name)}."
    if gated := [name for name, config in models.items() if config.batching and config.batching.prefetch_blockers]:
        yield (
            f"A queue cap, a timeout or priorities turn prefetching off for {listed(gated)}. The lost wake-up and the "
            "consumer leak can then make a real server far slower than this: see `stallproof check`."
        )
    if engines := [name for name in models if repository.models[name].engine or models[name].decoupled]:
        yield (
            f"Each execution of {listed(engines)} is taken to hold its instance until it has answered. A decoupled "
            "model, or an engine with a queue of its own, may not: that is not modelled, "
            "and can make these figures wrong."
        )
    if callers := [name for name in models if experiment.system.calls.get(name)]:
        yield f"In {listed(callers)}, each call that `execute` waits for is made once a request, one after another."
    if experiment.load.shapes == 1 and (variable := [name for name, each in models.items() if each.variable_shape]):
        yield f"All requests to {listed(variable)} have one shape. If they differ, give --shapes."


def _measured_sizes(experiment: Experiment, name: str) -> str:
    measured = experiment.run_times[name].measured
    smallest, largest = measured[0].batch_size, measured[-1].batch_size
    if smallest == largest:
        return f"the one size that was measured, {largest}. A larger batch is taken to last longer in proportion"
    return f"the sizes that were measured, {smallest} to {largest}. Their times are extrapolated"
