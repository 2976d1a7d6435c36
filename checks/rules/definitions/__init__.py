"""One file a rule. Each defines `RULE`, and `registry` finds it by listing this folder."""
