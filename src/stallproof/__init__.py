"""Finds stalls, deadlocks and misleading queue metrics in Triton deployments.

The names in `__all__` are the public API. Every module beneath them is internal.
"""

from stallproof.api import assert_clean, check, diagnose, forecast, simulate, verify
from stallproof.reports.document.step_words import step_text
from stallproof.spec.errors import InputError
from stallproof.spec.results.run import TraceStep
from stallproof.spec.triton.allocator import Allocator, Resources, StagedInstance, allocator

TraceStep.wording = step_text

__all__ = [
    "Allocator",
    "InputError",
    "Resources",
    "StagedInstance",
    "allocator",
    "assert_clean",
    "check",
    "diagnose",
    "forecast",
    "simulate",
    "verify",
]
