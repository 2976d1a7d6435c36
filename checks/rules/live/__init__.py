"""What the live rules (`stalled`, `lost-capacity` and `overloaded`) are written on, and how they are applied.

`activity` turns one model's `samples` into figures, and `server` sets the models beside each other. `silence` decides
whether a time without answers is too long, and `cycle` looks for a deadlock that explains it. `run` applies all the
rules, and `doubts` says what they leave open.
"""
