"""Every rule and property: the one source of `stallproof explain` and of the pages under docs/rules."""

from stallproof.spec.catalogue.index import ENTRIES, FAMILIES

__all__ = ["ENTRIES", "FAMILIES"]
