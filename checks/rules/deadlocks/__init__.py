"""Finds the deadlocks of a deployment, and cures for them."""
