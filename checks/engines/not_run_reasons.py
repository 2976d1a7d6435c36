"""Why `verify` with no flags leaves some of the reference scheduler unrun. A test fails on a gap that is not here."""

_OLD_ENSEMBLES = "only releases before 26.05 hang or crash: try --triton-version 25.10"
_OTHER_ALLOCATORS = "only fair allocation or your own allocator runs it: try --patch fair-allocation"
_BAD_INPUT = "it refuses input that no bench gives"
_BROKEN_SCHEDULER = "only a broken scheduler answers a request twice"
_ALWAYS_LOGGED = "a lock with no log is an `UnloggedLock`"
_FULL_POOL = "all 8 threads that ensembles share must be blocked at once, which only some seeds bring about"

# A function, how the line starts ("" for any line of it), and the reason.
REASONS: tuple[tuple[str, str, str], ...] = (
    ("EnsembleScheduler._hear", "return None  # the answer is dropped", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "spare =", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "if progress.to_offer > spare", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "self.context.crashed", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "crash = events", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "return crash or events", _OLD_ENSEMBLES),
    ("Batcher.time_out", "if ReleaseTrait.TIMEOUT_SWEEP", "only releases before 24.03 do not sweep"),
    ("allocator_for", "return fair", _OTHER_ALLOCATORS),
    ("fair", "", _OTHER_ALLOCATORS),
    ("_grant_one", "", _OTHER_ALLOCATORS),
    ("_takes_from", "", _OTHER_ALLOCATORS),
    ("ModelInstance.awaited", "", _OTHER_ALLOCATORS),
    ("LoadedModel.has_queued_call", "", _OTHER_ALLOCATORS),
    ("RateLimiter.attempt_for_queued_call", "self.attempt()", _OTHER_ALLOCATORS),
    ("RateLimiter.is_safe", "", _OTHER_ALLOCATORS),
    ("RateLimiter.grant", "raise", "only a faulty allocator grants an instance that is not staged"),
    ("Scheduler.send", "raise", _BAD_INPUT),
    ("Scheduler._load", "raise", _BAD_INPUT),
    ("Context.answer", "self.answered_again", _BROKEN_SCHEDULER),
    ("Context.answer", "return None", _BROKEN_SCHEDULER),
    ("Lock.__enter__", "if log :=", _ALWAYS_LOGGED),
    ("Lock.__exit__", "if self.log", _ALWAYS_LOGGED),
    ("Lock.__enter__", "if not (self.name in RECURSIVE", "no step takes a recursive lock that it already holds"),
    ("Carriers.carry_answer", "", _FULL_POOL),
    ("Carriers.resume", "", _FULL_POOL),
    ("SchedulerThread.open_payload", "", "only a dynamic batcher is asked, and it has its own"),
    ("Batcher.next_useful_timer", "return self.sleep_ends", "one timed sleep must follow another by the clock"),
)
