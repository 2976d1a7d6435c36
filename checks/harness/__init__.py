"""Drives the reference scheduler, and records what it does."""
