"""What the rules on Python code share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from stallproof.checks.rules.rule import Result
from stallproof.spec.inputs.calls import SourceLine
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.results.findings import Finding


def shown_at(place: SourceLine, results: Iterable[Result]) -> Iterator[Result]:
    """Moves findings from the config, on whose variants they were decided, to the line of code."""
    for result in results:
        yield replace(result, file=place.file, line=place.line) if isinstance(result, Finding) else result


def with_steps(repository: Repository, names: Iterable[str]) -> list[Model]:
    """These models and, for each ensemble among them, its steps at any depth."""
    found = list(dict.fromkeys(name for name in names if name in repository.models))
    seen = set(found)
    for name in found:
        for step in repository.models[name].steps or ():
            if step.model in repository.models and step.model not in seen:
                seen.add(step.model)
                found.append(step.model)
    return [repository.models[name] for name in found]


def first_within(repository: Repository, name: str, test: Callable[[Model], bool]) -> Model | None:
    """The model itself, or a step of it, that passes the test."""
    return next(filter(test, with_steps(repository, [name])), None)


def loaded_at_start_up(repository: Repository) -> frozenset[str]:
    control = repository.control
    if not control.explicit or "*" in control.listed:
        return frozenset(repository.models)
    return frozenset(model.name for model in with_steps(repository, control.listed))
