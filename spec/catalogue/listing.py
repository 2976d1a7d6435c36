"""Finds rules and properties by listing their folder, so that adding one means adding a file."""

import pkgutil
from importlib import import_module
from typing import TypeVar

Defined = TypeVar("Defined")


def defined_in(package: str, name: str, kind: type[Defined]) -> tuple[Defined, ...]:
    """The constant `name` of every module of a package, in the order of their file names.

    A module without it is an error, so that a slip cannot turn a check off in silence. Shared code belongs outside
    the package, or in a module whose name starts with an underscore.
    """
    found = []
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        if module.name.rpartition(".")[2].startswith("_"):
            continue
        constant = getattr(import_module(module.name), name, None)
        if not isinstance(constant, kind):
            raise TypeError(f"{module.name} must define {name}, a {kind.__name__}")
        found.append(constant)
    return tuple(found)
