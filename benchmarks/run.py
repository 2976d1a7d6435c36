"""`make bench`: prints each row beside its peer from the same run, and exits 1 if a target is missed.

Each module of `rows/` gives some rows. Name modules as arguments to run only those.
"""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import HERE, Row, Stopwatch


def main(wanted: list[str]) -> int:
    known = [module.name for module in pkgutil.iter_modules([str(HERE / "rows")])]
    if unknown := set(wanted) - set(known):
        sys.exit(f"There are no rows for {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    print(Row.HEADER)
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        watch = Stopwatch(Path(folder))
        for name in wanted or known:
            for row in importlib.import_module(f"benchmarks.rows.{name}").rows(watch):
                print(row, flush=True)
                missed += not row.met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
