"""`stallproof check`: checks a user's deployment."""
