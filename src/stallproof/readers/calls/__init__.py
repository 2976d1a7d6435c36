"""Finds the calls between models in Python source, without importing it.

The reader is an abstract interpreter: it walks the syntax tree as Python would run it, but on descriptions of values.
An *atom* is one thing that an expression may be: a constant, an object of the user's, a name from a library, or an
unknown. A *value* is a tuple of atoms, all that the expression may be (`values`). Where the source leaves a test open,
both branches run from the same state, and each variable then holds what either left in it (`machine`, `heap`). So the
reader may see a call that no real run makes. It misses one only in code that it cannot follow, and then it says so.

`model` is the way in. `lifecycle` drives a model as Triton does. `statements`, `expressions`, `objects` and `imports`
cover the language, `triton_api` Triton's module, and `library` whatever else the user's source does not define.
`summary` turns what was seen into calls, and `answer_faults` into requests that get no answer.
"""
