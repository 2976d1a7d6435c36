"""The entry point of the command line. Each command is a folder in `commands`."""
