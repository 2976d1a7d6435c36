"""Every request gets its answer."""

from collections.abc import Sequence

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.properties._definition import EndlessWait, Property, Trait
from stallproof.spec.situations import Situation
from stallproof.spec.triton.behaviour import Patch


def _never_answered(requests: Sequence[str]) -> str:
    more = f" and {len(requests) - 6} more" if len(requests) > 6 else ""
    return f"no answer ever comes for {', '.join(requests[:6])}{more}"


_UNANSWERED = EndlessWait(
    waiting=lambda snapshot: snapshot.awaited,
    message=_never_answered,
    fairness="For deadlock-freedom, time passes and clients may stop.",
    clients_stop=True,
)


PROPERTY = Property(
    Entry(
        "deadlock-freedom",
        None,
        "Every request ends.",
        cause="A caller keeps its instance and resources while it waits. If its callee is left in the rate limiter's "
        "queue, nothing is given back, and so the limiter never looks at that queue again. Before 26.02, an ensemble "
        "also never answers if one step is refused while another is under way.",
        symptom="Requests never get an answer, while readiness answers 200.",
        cure="`greedy-allocation`, where the graph of calls and resources has no cycle. No allocator cures a cycle, "
        "so `verify` checks only systems that have none. For an ensemble, upgrade to 26.02.",
    ),
    speaks_of=(Situation.CALL, Situation.CONTENTION, Situation.CLOSED_GATE),
    needs=Trait.TRUE_WAKE_UPS,
    wait=_UNANSWERED,
    cured_by=Patch.GREEDY_ALLOCATION,
    of_allocators=True,
)
