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
    BACKLOG = "a sequence in the backlog"
    BACKLOG_TIMEOUT = "a timeout in the backlog"
    REAPED = "a reaped sequence"
    SEQUENCE_REFUSED = "a sequence error"
    NULL_REQUEST = "a null request"
    HAND_OVER = "a hand-over to Oldest's batcher"
    STEP = "a step of an ensemble"
    STEP_REFUSED = "a refused step"
    STEP_FAILED = "a failed step"
    STEP_CAP = "an offer blocked by max_inflight_requests"
