"""One folder a command: cli.py reads its flags, run.py does its work, and view.py says what came of it.

A folder that has a cli.py is a command, and is named after it. `common` holds what several commands share.
"""
