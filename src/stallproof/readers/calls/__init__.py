"""Finds the calls between models in Python source, without importing it."""
