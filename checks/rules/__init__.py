"""The rules that `check` applies to a deployment.

The chain: `run` hands a `Deployment` to each rule of `definitions/`. A rule gives findings, and questions that an
unknown leaves open, most often through `variants`. `undecided` then groups the open questions by their unknown.
"""
