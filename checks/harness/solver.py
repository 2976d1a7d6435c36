"""z3's state for one piece of work."""

from typing import Any

import z3


def new_solver_context() -> Any:
    """Earlier work cannot change what the solver finds in it.

    Python may free its objects from any thread, even while the solver runs, and z3 must be told so or it crashes.
    """
    context = z3.Context()
    z3.Z3_enable_concurrent_dec_ref(context.ref())
    return context
