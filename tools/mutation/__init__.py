"""`make mutate`: measures how many mechanical mutants of impl/ get past `verify --patch all`."""
