"""Loads a user's allocator. This is the one place where a user's code is imported, and only at their request."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from stallproof.checks.harness.crashes import EndlessStep
from stallproof.spec.errors import InputError
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.triton.allocator import Allocator, Resources, StagedInstance, traits_of
from stallproof.spec.triton.allocator_memory import frozen


class UserAllocator:
    """Turns whatever a policy raises into an error that names its line."""

    def __init__(self, source: str | Allocator) -> None:
        self.source = source
        self.name = source if isinstance(source, str) else getattr(source, "__qualname__", repr(source))
        self.policy = _load(source) if isinstance(source, str) else source
        self.traits = traits_of(self.policy)
        known = [each.id for each in PROPERTIES.values() if each.of_allocators]
        if unknown := [name for name in self.traits.trade_offs if name not in known]:
            raise InputError(
                f"{self.name} declares an unknown trade-off {unknown[0]!r}: choose from {', '.join(known)}"
            )

    def __reduce__(self) -> tuple[type["UserAllocator"], tuple[str | Allocator]]:
        return UserAllocator, (self.source,)

    def __call__(self, staged: Sequence[StagedInstance], resources: Resources) -> None:
        try:
            returned: object = self.policy(tuple(staged), resources)
            frozen(resources.memory)
        except (Exception, SystemExit) as error:
            given = ", ".join(instance.name for instance in staged)
            raise _blamed(f"the allocator {self.name} failed with {given} staged", error) from None
        if returned is not None:
            raise InputError(
                f"the allocator {self.name} returned a value; it must call resources.grant(instance) instead"
            )


def _blamed(what: str, error: BaseException) -> InputError:
    ours = Path(__file__).resolve().parents[3]
    frames = traceback.extract_tb(error.__traceback__)
    inside = (ours / "checks", ours / "impl", ours / "spec")
    theirs = [
        f
        for f in frames
        if Path(f.filename).is_file() and not any(map(Path(f.filename).resolve().is_relative_to, inside))
    ]
    place = next(
        ((frame.filename, frame.lineno) for frame in reversed(theirs) if "importlib" not in frame.filename), ()
    )
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    if isinstance(error, EndlessStep):
        cause = "it does not return"
    elif isinstance(error, AttributeError):
        cause += ". An allocator's own state belongs in resources.memory"
    return InputError(f"{what}: {cause}", *place)


def _load(source: str) -> Allocator:
    module, _, function = source.rpartition(":")
    if not module or not function:
        raise InputError(f"--allocator takes MODULE:FUNCTION or FILE.py:FUNCTION, not {source!r}")
    # As with `python -m`, the working directory is searched first. No bytecode is left in it.
    sys.path.insert(0, str(Path.cwd()))
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        names = runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise _blamed(f"cannot import {module} for --allocator", error) from None
    finally:
        sys.path.remove(str(Path.cwd()))
        sys.dont_write_bytecode = wrote_bytecode
    policy: Allocator | None = names.get(function)
    if not callable(policy):
        raise InputError(f"{module} has no function {function!r}, which --allocator names")
    return policy
