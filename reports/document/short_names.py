"""Shortens long names, which would leave no room for the words beside them."""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import zip_longest

from stallproof.reports.document.step_words import Spelling


def short_names(models: Collection[str], longest: int) -> Spelling:
    """A name loses its middle. Names that would then look alike keep the part where they differ, or else stay whole."""
    half, third = (longest - 2) // 2, (longest - 4) // 3
    alike: dict[str, list[str]] = defaultdict(list)
    for name in models:
        if len(name) > longest:
            alike[f"{name[:half]}..{name[-half:]}"].append(name)
    cut = {}
    for short, names in alike.items():
        differing = (at for at, letters in enumerate(zip_longest(*names)) if len(set(letters)) > 1)
        start = max(third, next(differing, 0) - third // 3)
        for name in names:
            cut[name] = short if len(names) == 1 else f"{name[:third]}..{name[start : start + third]}..{name[-third:]}"
    uses = Counter([*cut.values(), *models])
    cut = {name: short for name, short in cut.items() if uses[short] == 1}

    def spell(name: str) -> str:
        model, slash, part = (name, "", "") if name in models else name.rpartition("/")
        return cut.get(model, model) + slash + part

    return spell
