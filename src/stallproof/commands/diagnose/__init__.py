"""`stallproof diagnose`: what is wrong with a running server."""
