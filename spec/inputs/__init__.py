"""The records that readers make from users' files."""
