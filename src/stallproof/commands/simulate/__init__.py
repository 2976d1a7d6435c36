"""`stallproof simulate`: runs a scenario on the reference scheduler."""
