"""Finds the subpackages, four trees of which stand outside src/."""

from setuptools import find_packages, setup

TREES = ("spec", "impl", "checks", "reports")
outside = [f"stallproof.{name}" for name in find_packages(include=[f"{tree}*" for tree in TREES])]
setup(packages=sorted({*find_packages("src"), *outside}))
