"""Locks that record the order in which they are taken. Steps never overlap, so none has to block."""

# Locks bear the names of Triton's members, so that the graph can be laid beside the one read from its source.
BATCHER = "DynamicBatchScheduler::mu_"
PAYLOAD = "Payload::exec_mu_"
PAYLOAD_QUEUES = "PayloadQueue::mu_"
CONSUMER_COUNT = "InstanceQueue::waiting_consumer_mu_"
MODELS = "RateLimiter::model_ctx_mtx_"
STAGED = "RateLimiter::staged_instances_mtx_"
WAITING = "ModelContext::sched_request_queue_mtx_"
AVAILABLE = "ModelContext::avbl_instances_mtx_"
NEEDS = "ResourceManager::model_resources_mtx_"
USED = "ResourceManager::allocated_resources_mtx_"
TOTALS = "ResourceManager::max_resources_mtx_"
SEQUENCES = "SequenceBatchScheduler::mu_"
DIRECT = "DirectSequenceBatch::mu_"
OLDEST = "OldestSequenceBatch::mu_"
ENSEMBLE = "EnsembleContext::mutex_"
STEP_CAP = "StepInflightRequestLimiter::mutex_"

RECURSIVE = frozenset({STAGED, WAITING, AVAILABLE})


class LockLog:
    """Pairs of lock objects: the second was taken while the first was held."""

    def __init__(self) -> None:
        self.held: list[Lock] = []
        self.edges: set[tuple[Lock, Lock]] = set()


class Lock:
    def __init__(self, name: str, log: LockLog | None) -> None:
        self.name = name
        self.log = log

    def __enter__(self) -> None:
        if log := self.log:
            if not (self.name in RECURSIVE and self in log.held):
                log.edges.update((held, self) for held in log.held)
            log.held.append(self)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.log:
            self.log.held.pop()


class UnloggedLock(Lock):
    """Where no log is kept, taking a lock does nothing, and a builtin does nothing much faster than a method."""

    __enter__ = __exit__ = "".format  # type: ignore[assignment]


UNLOGGED = UnloggedLock("", None)
