"""Situations: the things that a run must meet for its pass to mean something."""

from enum import StrEnum


class Situation(StrEnum):
    MERGE = "a merge"
    BATCH = "a batch of several requests"
    TIMEOUT = "a timeout"
    FULL_QUEUE = "a full queue"
    CLOSED_GATE = "a sleep at a closed gate"
    CONTENTION = "an instance left staged"
    SKIP = "a skipped instance"
    CALL = "a call"
