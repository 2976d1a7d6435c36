"""An interpreter for the Python of `impl/`, on values that stand for all values. It knows nothing of schedulers."""
