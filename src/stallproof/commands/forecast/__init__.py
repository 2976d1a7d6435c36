"""`stallproof forecast`: predicts a model under load, and sizes it for a latency objective."""
