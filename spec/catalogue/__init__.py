"""What `stallproof explain` and the rule pages say."""
