"""z3's connectives, with Python's own True and False folded away, so that a settled test prunes its branch."""

from typing import Any

import z3

Term = Any  # z3 has no type annotations. A truth may also be Python's True or False.


class Unsupported(Exception):
    """The code does something that the proof cannot follow. The message names it."""


def all_of(*truths: Term) -> Term:
    if any(each is False for each in truths):
        return False
    terms = [each for each in truths if each is not True]
    return z3.And(terms) if len(terms) > 1 else terms[0] if terms else True


def any_of(*truths: Term) -> Term:
    if any(each is True for each in truths):
        return True
    terms = [each for each in truths if each is not False]
    return z3.Or(terms) if len(terms) > 1 else terms[0] if terms else False


def negated(truth: Term) -> Term:
    return not truth if isinstance(truth, bool) else z3.Not(truth)


def implies(condition: Term, truth: Term) -> Term:
    return any_of(negated(condition), truth)


def choose(condition: Term, if_true: Term, if_false: Term) -> Term:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return z3.If(condition, if_true, if_false)


def replaced(term: Term, old: Term, new: Term) -> Term:
    return z3.substitute(term, (old, new)) if z3.is_expr(term) else term
