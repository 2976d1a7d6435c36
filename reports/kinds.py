"""The records that a command can end with."""

from stallproof.spec.findings import CheckReport
from stallproof.spec.replay import ReplayReport
from stallproof.spec.run import Run
from stallproof.spec.traffic import QueryCounterexample
from stallproof.spec.verdicts import AuditReport, VerifyReport

Report = CheckReport | VerifyReport | Run | ReplayReport | AuditReport
Counterexample = Run | QueryCounterexample
