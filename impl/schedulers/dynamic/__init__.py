"""The dynamic batcher: `dynamic_batching` in a config."""
