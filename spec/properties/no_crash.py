"""The scheduler's code runs to its end, whatever the order of the steps."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.happenings import (
    Crashing,
)
from stallproof.spec.properties._definition import Property
from stallproof.spec.situations import Situation

PROPERTY = Property(
    Entry(
        "no-crash",
        None,
        "No step raises, and each ends.",
        cause="Any step breaks it by raising an exception, or by running for over a second of processor time. Loading "
        "the models counts as a step. So does a step in which Triton itself would crash, as an ensemble can before "
        "26.05.",
        symptom="The server dies, or one of its threads spins for ever.",
        cure="Mend the line that the counterexample names.",
    ),
    speaks_of=tuple(Situation),
    broken=lambda snapshot: "the server uses a request that it has freed" if snapshot.crashed else None,
    on={Crashing: lambda crash: f"{crash.what}, at {crash.where}"},
)
