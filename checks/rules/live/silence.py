"""Whether a model has been silent for longer than its history explains.

A model is *silent* while requests are pending and no execution ends. What *explains* a silence is the longest that a
healthy server could make a request wait: the model's usual execution, its batching delay, a sequence's idle timeout,
the present wait of the models that it may call, and the usual execution of a callee or of a model that can hold it up
in the rate limiter. Executions vary, so a silence is a stall only at three times that, and never under a few seconds.
In between, and wherever one of those models has no history, a longer watch must decide.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.server import LiveServer

NO_HISTORY_S = 60  # a model that has never answered is given this long
SHORTEST_STALL_S = 1.5  # the batcher can oversleep by 0.5 s, and samples are apart
SURE_STALL_S = 5  # a pause for compiling or for garbage collection is shorter
_MARGIN = 3


class SilenceVerdict(Enum):
    NONE = auto()
    EXPLAINED = auto()
    STARVED = auto()  # by models that share the limiter, and that do get through
    UNDECIDED = auto()
    STALLED = auto()


@dataclass(frozen=True)
class Silence:
    verdict: SilenceVerdict
    stall_s: float  # from which it counts as a stall
    without_history: tuple[str, ...] = ()

    @property
    def seconds_to_settle(self) -> int:
        return 5 * math.ceil((self.stall_s + 1) / 5)


def silence_of(activity: Activity, server: LiveServer) -> Silence:
    silent, watched = activity.silence_s, activity.whole.seconds
    if not silent or silent < min(SHORTEST_STALL_S, watched):
        return Silence(SilenceVerdict.NONE, SURE_STALL_S)
    if activity.rejected and server.latent_finding("timeout-below-delay", activity.key.name):
        return Silence(SilenceVerdict.NONE, SURE_STALL_S)  # its requests time out while they are held for a batch
    others = [each for each in server.holders if each is not activity]
    reached = server.system.reached_from(activity.key.name)
    callees = [each for each in server.activities if each is not activity and each.key.name in reached]
    in_the_way = list(dict.fromkeys([activity, *others, *callees]))
    unknown = tuple(each.name for each in in_the_way if each.usual_execution_s is None)
    usual = max(each.usual_execution_s or 0 for each in in_the_way) + _callees_wait_s(activity, callees, server)
    sequences = activity.config.sequences
    configured = activity.delay_s + (sequences.idle_us / 1e6 if sequences else 0)
    stall_s = max(
        configured + max(_MARGIN * usual, 1.25 * _largest_batch_s(activity), NO_HISTORY_S if unknown else 0),
        min(SURE_STALL_S, 0.8 * watched),
        configured + SHORTEST_STALL_S,
    )
    if silent <= 1.25 * usual + configured + (1 if configured > 1 else 0):
        verdict = SilenceVerdict.EXPLAINED
    elif any(each.last_end_s > each.samples[-1].at_s - silent / 2 for each in others):
        verdict = SilenceVerdict.STARVED
    else:
        verdict = SilenceVerdict.STALLED if silent >= stall_s else SilenceVerdict.UNDECIDED
    return Silence(verdict, stall_s if verdict is SilenceVerdict.STALLED else max(stall_s, SURE_STALL_S), unknown)


def _largest_batch_s(activity: Activity) -> float:
    """A batch that is larger than any so far is taken to cost in proportion."""
    sizes = activity.stats.by_batch_size
    if not sizes or not (activity.config.batching or activity.config.sequences):
        return 0
    return sizes[max(sizes)].mean_s * max(1, activity.config.max_batch_size / max(*sizes, 1))


def _callees_wait_s(activity: Activity, callees: Sequence[Activity], server: LiveServer) -> float:
    """Without its code, a Python model may call any other."""
    may_call_any = activity.key.name in server.without_code or activity.model.unresolved
    return max(
        (each.whole.wait_s or 0 for each in (server.activities if may_call_any else callees) if each is not activity),
        default=0,
    )
