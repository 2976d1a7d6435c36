"""Decides the claims made in upstream reports and their reviews."""
