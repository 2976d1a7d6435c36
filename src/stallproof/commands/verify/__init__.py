"""`stallproof verify`: checks the reference scheduler's properties."""
