"""Why `verify` with no flags leaves some of the reference scheduler unrun. A test fails on a gap that is not here."""

_OLD_ENSEMBLES = "only releases before 26.05 hang or crash: try --triton-version 25.10"

# A function, how the line starts ("" for any line of it), and the reason.
REASONS: tuple[tuple[str, str, str], ...] = (
    ("EnsembleScheduler._hear", "return None  # the answer is dropped", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "spare =", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "if progress.to_offer > spare", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "self.context.crashed", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "crash = events", _OLD_ENSEMBLES),
    ("EnsembleScheduler._go_wrong", "return crash or events", _OLD_ENSEMBLES),
)
