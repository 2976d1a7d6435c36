"""Reads how the user's own files start Triton: its release, flags, GPUs and repositories. It runs none of them."""
