"""The engines that check properties: the explorer, proofs, sampling and the lock graph."""
