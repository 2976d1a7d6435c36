"""Hypothesis state machines over the reference scheduler."""
