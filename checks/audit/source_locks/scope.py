"""Which of Triton core's files are its scheduler."""

from pathlib import PurePosixPath

SCHEDULER_PARTS = ("rate_limiter", "instance_queue", "payload", "dynamic_batch_scheduler", "scheduler_utils")


def is_scheduler_file(file: str) -> bool:
    return PurePosixPath(file).stem in SCHEDULER_PARTS
