"""Finds the packages and their data. Four trees stand outside src/, and the build does not use the links to them."""

from setuptools import find_namespace_packages, setup

TREES = ["spec", "impl", "checks", "reports"]
CACHES = ["*__pycache__"]

inside = find_namespace_packages("src", include=["stallproof", "stallproof.*"], exclude=CACHES)
outside = [
    f"stallproof.{name}"
    for tree in TREES
    for name in (tree, *(f"{tree}.{part}" for part in find_namespace_packages(tree, exclude=CACHES)))
]
setup(
    packages=sorted({*inside, *outside}),
    package_dir={"stallproof": "src/stallproof", **{f"stallproof.{tree}": tree for tree in TREES}},
    package_data={"": ["*"]},
    # Where git cannot make links, it writes each as a small file.
    exclude_package_data={"stallproof": TREES},
)
