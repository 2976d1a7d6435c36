"""Turns each command's result into a document."""
