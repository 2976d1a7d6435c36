"""`stallproof replay`: runs a scenario on a real Triton."""
