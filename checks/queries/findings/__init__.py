"""Turns what the rules return into findings: counterexamples, messages and fixes."""
