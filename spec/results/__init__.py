"""The records that checks make, and reports show."""
