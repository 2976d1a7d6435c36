"""The syntax of config.pbtxt, read as Triton reads it."""
