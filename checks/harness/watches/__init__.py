"""The witness's books on each sequence model and ensemble, whose rules reach further back than one step."""
