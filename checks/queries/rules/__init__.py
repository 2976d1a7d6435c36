"""One file a query rule. Each defines `RULE`, a `QueryRule`, and is found by listing this folder."""
