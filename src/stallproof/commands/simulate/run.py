"""Plays a scenario file, with the patches and the release that the user chose."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stallproof.checks.harness import simulator
from stallproof.readers.scenario import read_scenario
from stallproof.spec.errors import InputError
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import parse_patches
from stallproof.spec.triton.releases import parse_release


def run_simulate(file: Path, patches: Sequence[str] | None, triton_version: str | None) -> Run:
    scenario = read_scenario(file)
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
