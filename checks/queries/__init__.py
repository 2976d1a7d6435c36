"""Checks PromQL over Triton's metrics by evaluating it on generated traffic.

A query goes through these steps, in this order. `all_queries` takes a deployment through them, and `one_query` a query.

1. `expand`: fill in its placeholders, put in the recording rules that it reads, and find the part that stands for
   the wait.
2. `trials`: run that part on steady traffic, to learn what it measures and in which unit.
3. `rules`: each changes one thing about that traffic, and returns a misreading if the result then leaves the truth.
4. `findings`: shrink the traffic of each misreading, and word it with a correction that passes the same rules.

`promql` is the language that all of them use: its syntax tree, parser and evaluator.
"""
