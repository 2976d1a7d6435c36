"""The schedulers that a model can have: one folder each, behind `interface.py`."""
