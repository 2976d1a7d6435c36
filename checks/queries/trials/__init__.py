"""Runs a query on traffic whose true figures are known."""
