"""Reads model repositories as Triton does."""
