"""Turns a query as written into one over Triton's own metrics."""
