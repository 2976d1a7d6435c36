"""The rate limiter goes by rank: an instance's executions so far, times its priority."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    Granting,
    Loading,
    Releasing,
    Staging,
    TakingTheTop,
)
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot


def _on_staging(staging: Staging) -> str | None:
    for other in staging.available:
        if other.rank < staging.staged.rank:
            return f"{staging.staged.name} is staged, though {other.name} is available and ranks better"
    return None


def _on_new_top(top: TakingTheTop) -> str | None:
    for other in top.others:
        if other.rank <= top.staged.rank:
            return f"{top.staged.name} is staged ahead of {other.name}, which came first and ranks no worse"
    return None


def _on_grant(grant: Granting) -> str | None:
    for other in grant.still_staged:
        if other.rank < grant.granted.rank and all(count <= grant.free[pool] for pool, count in other.needs):
            return f"{grant.granted.name} is granted, though {other.name} fits and ranks better"
    return None


def _on_release(release: Releasing) -> str | None:
    due = release.rank_before + max(1, release.config.priority)
    return (
        None if release.rank_after == due else f"{release.name} now ranks {release.rank_after}, and should rank {due}"
    )


def _on_loading(loading: Loading) -> str | None:
    due = tuple(2 * max(1, instance.priority) for served in loading.threads for instance in served)
    if loading.ranks not in (None, due):
        return f"the instances of {loading.model} should start with the rank of their two start-up executions"
    return None


def _broken(snapshot: Snapshot) -> str | None:
    return next((f"{name} is available, and a payload waits for it" for name in snapshot.overlooked), None)


PROPERTY = Property(
    Entry(
        "grant-order",
        None,
        "A waiting payload stages the best available instance at once, and none is granted while a better one fits.",
        cause="The rate limiter breaks it by counting an instance's executions wrongly, or by reading its heaps in "
        "the wrong order. Fair allocation and your own allocators may grant in any order.",
        symptom="Instances' priorities do nothing, or one model gets more turns than its share.",
        cure="Rank an instance by its executions times its priority, and always try the lowest rank first.",
    ),
    speaks_of=(Situation.CONTENTION,),
    needs=Trait.LIMITER,
    broken=_broken,
    on={
        Staging: _on_staging,
        TakingTheTop: _on_new_top,
        Granting: _on_grant,
        Releasing: _on_release,
        Loading: _on_loading,
    },
)
