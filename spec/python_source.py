"""Parses Python source, for the proofs and for the reader of users' models."""

import ast
import gc


def parse_python(source: str | bytes) -> ast.Module:
    """As `ast.parse`, with the garbage collector paused.

    On Python 3.11.7, a finalizer that runs in mid-parse and itself parses, as one that logs a traceback does, makes
    the first parse fail with a SystemError.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source)
    finally:
        if was_enabled:
            gc.enable()
