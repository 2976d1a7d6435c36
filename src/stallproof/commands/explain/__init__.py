"""`stallproof explain`: explains a rule or a property."""
