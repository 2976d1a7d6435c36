"""The rate limiter's pools of resources."""

from stallproof.impl import locks
from stallproof.impl.context import Context
from stallproof.spec.snapshot import Needs
from stallproof.spec.triton.config import Pool


class ResourcePools:
    def __init__(self, context: Context) -> None:
        self.needs_lock = context.lock(locks.NEEDS)
        self.used_lock = context.lock(locks.USED)
        self.totals_lock = context.lock(locks.TOTALS)
        self.used: dict[Pool, int] = {}
        self.totals: dict[Pool, int] = {}
        self.capacity: dict[Pool, int] = {}

    def resize(self, totals: dict[Pool, int]) -> None:
        with self.needs_lock, self.totals_lock:
            self.totals = totals
            for pool, total in totals.items():
                self.used.setdefault(pool, 0)
                self.capacity[pool] = max(total, self.capacity.get(pool, 0))

    def fits(self, needs: Needs) -> bool:
        with self.needs_lock, self.used_lock, self.totals_lock:
            for pool, count in needs:
                if self.used[pool] + count > self.totals[pool]:
                    return False
        return True

    def free(self, pool: Pool) -> int:
        with self.used_lock, self.totals_lock:
            return self.totals[pool] - self.used[pool]

    def take(self, needs: Needs) -> None:
        with self.needs_lock, self.used_lock:
            for pool, count in needs:
                self.used[pool] += count

    def give_back(self, needs: Needs) -> None:
        with self.needs_lock, self.used_lock:
            for pool, count in needs:
                self.used[pool] -= count
