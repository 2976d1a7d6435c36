"""Reads a running scheduler's state from its objects' own fields, knowing nothing of what they mean."""
