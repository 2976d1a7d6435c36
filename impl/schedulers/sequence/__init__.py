"""The sequence batcher: `sequence_batching` in a config.

A *sequence* is the requests that bear one id, from one flagged START to one flagged END. The model keeps state for it,
so all of them must run in order on one instance. Each instance has a fixed number of *slots*, and a sequence keeps its
slot from start to end. One that finds no free slot waits in the *backlog*. The *reaper* takes the slot away from a
sequence that has sent nothing for too long. A *strategy*, Direct or Oldest, forms an instance's batches from its slots.
"""
