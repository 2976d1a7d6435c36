- id: stallproof
  name: stallproof
  description: Checks Triton model repositories and autoscaling queries for stalls, deadlocks and misleading metrics.
  language: python
  entry: stallproof check
  args: [.]
  # A change to one model can hang another, so the whole repository is checked and not just the staged files.
  pass_filenames: false
  # A pattern would miss a deleted callee, which pre-commit never lists, and a launcher, which can have any name.
  always_run: true
