"""Predicts a model under load, by running the reference scheduler on drawn traffic."""
