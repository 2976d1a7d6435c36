"""What several commands share: their options, where their jobs run, and where their report goes."""
