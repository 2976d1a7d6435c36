"""`stallproof alerts`: Prometheus rules for the states that `diagnose` tells apart."""
