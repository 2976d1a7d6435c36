"""`audit`: what the upstream reports and their reviews claim. No verdict is written here.

Each claim has a function that runs the reference scheduler, an engine or a query, and returns its evidence. The claim
*holds* or is *refuted* by what that run shows. It is *undecided* if the run was cut short, or never reached the
situation that the claim speaks of.
"""

from pathlib import Path

from stallproof.checks.audit.count_claims import COUNT_CLAIMS
from stallproof.checks.audit.limiter_claims import LIMITER_CLAIMS
from stallproof.checks.audit.query_claims import QUERY_CLAIMS
from stallproof.checks.engines.lock_order import reference_lock_graph
from stallproof.jobs.executor import Executor
from stallproof.spec.results.verdicts import AuditReport, Claim, Evidence
from stallproof.spec.triton.behaviour import RELEASED

# Each claim's source, and what it says.
CLAIMS = {
    "merge-leaks": ("server#8870", "After a merge the consumer count stays low, even once the model is idle."),
    "extra-k-leaks-k-minus-1": ("server#8870, core#509", "Absorbing k further payloads loses k - 1."),
    "total-k-leaks-k-minus-1": ("core#509 review", "A merge of k payloads in all loses k - 1."),
    "needs-two-instances": ("server#8870", "The leak needs two instances, and no more."),
    "load-alone-stalls": ("server#8870", "Traffic by itself can bring the model to a complete stall."),
    "scale-down-stalls": ("stallproof", "An in-place reload to fewer instances, after a leak, can stall the model."),
    "zero-timeout-is-enough": ("server#8870", "With a default timeout of 0, no instance is lost."),
    "credit-restores-count": ("core#509", "The credit makes a per-model batcher's count exact."),
    "no-over-credit": ("core#509 review", "With the credit, no count exceeds its parked instances."),
    "credit-keeps-lock-order": ("core#509 review", "The credit brings no cycle into the order of locks."),
    "residual-drift": ("core#509 review", "Merges of instance-bound payloads still lower the shared count."),
    "both-queues-balance": ("core#509 review", "A credit to both queues ends that drift."),
    "top-only-deadlocks": ("core#448", "Two models that share a resource and call a third can deadlock."),
    "greedy-cures-example": ("core#448", "Under greedy allocation those three cannot."),
    "greedy-leaves-none-that-fits": ("core#448", "Greedy allocation leaves no staged instance that fits, at any size."),
    "greedy-keeps-priority": ("core#448", "Greedy allocation grants the top instance first, if it fits."),
    "greedy-prevents-all-deadlock": ("a natural reading of core#448", "Greedy allocation rules out every deadlock."),
    "greedy-never-starves": ("a natural reading of core#448", "Under greedy allocation each staged instance runs."),
    "idle-models-dilute": ("server#8979", "A wait of 1000 us reads 495.05 beside one idle model, 330.03 beside two."),
    "offset-two-thirds": ("server#8979", "With two requests in the window, the query reads 2/3 of the wait."),
    "fixes-read-true-wait": ("server#8979", "On the report's input, both of its corrected queries read 1000."),
    "delta-breaks-on-restart": ("server#8979, untested there", "Across a restart, `delta` gives a wrong value."),
    "pooled-exact-with-ensembles": ("a natural reading of server#8979", "The pooled query is right with an ensemble."),
}


def decide(claim_id: str) -> Evidence:
    return {**COUNT_CLAIMS, **LIMITER_CLAIMS, **QUERY_CLAIMS}[claim_id]()


def run_audit(executor: Executor, source: Path | None) -> AuditReport:
    reference = reference_lock_graph(RELEASED)
    source_locks = None
    if source is not None:  # first, so that a wrong folder fails at once
        from stallproof.checks.audit.source_locks.compare import audit_source

        source_locks = audit_source(source, reference)
    evidence = dict(executor.map(decide, list(CLAIMS), "Auditing"))
    claims = (Claim(name, *said, evidence[index]) for index, (name, said) in enumerate(CLAIMS.items()))
    return AuditReport(tuple(claims), reference, source_locks)
