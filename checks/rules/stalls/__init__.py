"""What the rules over sequences and ensembles share. Their conditions, traffic and cures are in `definitions/`.

Such a rule works in three stages. It reads the configuration for *suspects*: places that have the shape of its fault.
For each it plays some *trials*, traffic made to provoke that fault, on the reference scheduler, and only a suspect
whose run shows the fault is reported. Each *cure* is then applied to the system, and is offered only if the suspect is
gone and the same traffic comes to no harm.
"""
