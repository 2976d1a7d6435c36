"""Finds stalls, deadlocks and misleading queue metrics in Triton deployments."""
