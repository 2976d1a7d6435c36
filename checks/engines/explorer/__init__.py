"""Exhaustive search over the implementation and the protocols."""
