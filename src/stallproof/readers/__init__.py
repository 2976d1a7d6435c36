"""Turns users' files into the records of the spec."""
