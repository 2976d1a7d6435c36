"""The functions of the public API. Each imports what it needs when it is called."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from stallproof.spec.behaviour import parse_patches, parse_release
from stallproof.spec.errors import InputError
from stallproof.spec.run import Run

StrPath = str | os.PathLike[str]


def simulate(file: StrPath, *, patches: Iterable[str] | None = None, triton_version: str | None = None) -> Run:
    """Runs a scenario file. `patches` and `triton_version` replace the file's own."""
    from stallproof.impl import simulator
    from stallproof.readers.scenario import read_scenario

    scenario = read_scenario(Path(file))
    behaviour = scenario.behaviour
    if patches is not None:
        behaviour = replace(behaviour, patches=parse_patches(patches))
    if triton_version is not None:
        behaviour = replace(behaviour, release=parse_release(triton_version))
    try:
        if behaviour == scenario.behaviour:
            return simulator.simulate(scenario)
        return simulator.simulate_as_far_as_it_fits(replace(scenario, behaviour=behaviour))
    except InputError as error:
        raise InputError(error.cause, str(file)) from None
