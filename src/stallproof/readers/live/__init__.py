"""Reads a running Triton over HTTP, and what was recorded of one. It only ever sends GET."""
