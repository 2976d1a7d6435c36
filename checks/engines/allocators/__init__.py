"""Whether an allocator can hang or starve, judged over families of small systems, and a user's own allocator."""
