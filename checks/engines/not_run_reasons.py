"""Why `verify` with no flags leaves some of the reference scheduler unrun. A test fails on a gap that is not here."""

# A function, how the line starts ("" for any line of it), and the reason.
REASONS: tuple[tuple[str, str, str], ...] = ()
