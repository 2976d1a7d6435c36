"""`stallproof audit`: decides the claims of the upstream reports."""
