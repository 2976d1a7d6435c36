"""Draws mutants, and prints what became of each. Exits 1 if more than one in ten that change a recording survive."""

import argparse
import multiprocessing
import random
import sys
from collections import Counter
from concurrent.futures import TimeoutError as TimedOut

from pebble import ProcessExpired, ProcessPool

from stallproof.readers.scenario import read_scenario
from tools.mutation.mutants import ROOT, all_mutants
from tools.mutation.trial import Fate, Trial, simulated, try_mutant

MOST_SECONDS = 1_800  # for one mutant
MOST_SURVIVING = 0.1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.mutation", description=__doc__)
    parser.add_argument("--mutants", type=int, default=100, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", default="**/*.py", metavar="GLOB", help="within impl/")
    parser.add_argument("--all", action="store_true", help="also try those that change no recording")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    args = parser.parse_args()
    every = list(all_mutants(args.files))
    drawn = random.Random(args.seed).sample(every, min(args.mutants, len(every)))
    scenarios = [read_scenario(path) for path in sorted((ROOT / "tests" / "data").glob("*recordings/*.json"))]
    fates: Counter[Fate] = Counter()
    # Each task gets a new process, forked from this one, which never imports impl/.
    with ProcessPool(args.jobs, max_tasks=1, context=multiprocessing.get_context("fork")) as pool:
        recordings = list(zip(scenarios, pool.schedule(simulated, [scenarios]).result(), strict=True))
        trials = [pool.schedule(try_mutant, [each, recordings, not args.all], timeout=MOST_SECONDS) for each in drawn]
        for mutant, future in zip(drawn, trials, strict=True):
            try:
                trial = future.result()
            except (TimedOut, ProcessExpired) as error:
                trial = Trial(Fate.SURVIVED, f"verify gave no answer: {error!r}")
            fates[trial.fate] += 1
            print(f"{trial.fate}{f' ({trial.by})' if trial.by else ''}: {mutant}", flush=True)
    tried = len(drawn) - fates[Fate.UNSEEN]
    print(f"Of {len(every):,} mutants, {len(drawn)} were drawn and {tried} tried: ", end="")
    print(", ".join(f"{fates[fate]} {fate.lower()}" for fate in Fate if fate is not Fate.UNSEEN))
    return int(fates[Fate.SURVIVED] > MOST_SURVIVING * tried)


if __name__ == "__main__":
    sys.exit(main())
