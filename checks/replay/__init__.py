"""Runs scenarios on a real Triton."""
