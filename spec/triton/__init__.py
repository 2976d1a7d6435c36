"""Triton's own terms: configs, releases, patches and the allocator's types."""
