"""Judges PromQL over Triton's queue counters by evaluating it."""
