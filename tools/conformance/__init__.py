"""Compares the reference scheduler with a real Triton on drawn scenarios."""
