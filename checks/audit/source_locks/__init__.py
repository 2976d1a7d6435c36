"""The lock-order graph of a Triton core checkout."""
