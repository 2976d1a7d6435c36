"""z3 proofs, made by running the implementation on symbolic values."""
