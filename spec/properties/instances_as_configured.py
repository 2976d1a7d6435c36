"""Loading and reloading leave a model with the instances that its config asks for."""

from collections import Counter

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    Loading,
)
from stallproof.spec.properties._definition import EndlessWait, Property
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Snapshot


def _on_loading(loading: Loading) -> str | None:
    loaded = [instance for served in loading.threads for instance in served]
    if Counter(loaded) != Counter(loading.wanted):
        return (
            f"{loading.model} is left with {len(loaded)} instances, which are not the {len(loading.wanted)} asked for"
        )
    shared = [each.gpu for each in loaded if loading.config.device_blocking and each.gpu is not None]
    if len(loading.threads) != (due := len(loaded) - len(shared) + len(set(shared))):
        return f"{loading.model} has {len(loading.threads)} threads for its instances, and should have {due}"
    if loading.not_started:
        return f"{loading.not_started[0]} has not run its start-up payloads when its model has loaded"
    return None


def _leaving(snapshot: Snapshot) -> tuple[str, ...]:
    """One that cannot exit because requests hang, or the limiter has stalled, is for other properties to report."""
    return () if snapshot.leaving and (snapshot.awaited or snapshot.limiter.staged) else snapshot.leaving


_LEAVING = EndlessWait(
    waiting=_leaving,
    message=lambda threads: f"{threads[0]} is no longer wanted, and never exits",
    fairness="For instances-as-configured, time passes and clients may stop.",
    clients_stop=True,
)


PROPERTY = Property(
    Entry(
        "instances-as-configured",
        None,
        "After a load or a reload a model has the instances that its config asks for, and the others exit.",
        cause="A reload breaks it by keeping an instance that is no longer wanted, or by not making one that is.",
        symptom="A model runs with more or fewer instances than its config says.",
        cure="Keep each instance that is still wanted, start the missing ones, and send the others an exit payload.",
    ),
    speaks_of=(Situation.RELOAD,),
    on={Loading: _on_loading},
    wait=_LEAVING,
)
