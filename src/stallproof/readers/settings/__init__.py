"""The settings file and the baseline."""
