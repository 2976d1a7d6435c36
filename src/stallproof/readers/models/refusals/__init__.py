"""The configurations that Triton refuses to load."""
