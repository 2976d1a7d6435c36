"""Reports of every kind. Their runs come from the simulator, and one model's name can be chosen."""

import math
from dataclasses import replace

from stallproof.checks.harness.simulator import simulate
from stallproof.spec import events
from stallproof.spec.inputs.scenario import Action, Observation, Outcome, Request, Scenario, ScheduledStep
from stallproof.spec.results.findings import (
    Assumed,
    CheckReport,
    Finding,
    Level,
    ModelSummary,
    NotModelled,
    Suppressed,
    Undecided,
)
from stallproof.spec.results.query_counterexample import Flow, QueryCounterexample, Replicas
from stallproof.spec.results.replay import LeakTrial, ReplayReport
from stallproof.spec.results.run import Reading, Run, TraceStep, Violation
from stallproof.spec.results.verdicts import (
    AuditReport,
    Claim,
    Engine,
    Evidence,
    LockEdge,
    LockGraph,
    Result,
    Ruling,
    SourceLocks,
    Subject,
    Verdict,
    VerifyReport,
)
from stallproof.spec.triton.behaviour import ALL_PATCHES
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, QueuePolicy, System

ASSUMED = Assumed("26.06", (), False, (1, 2, 8), ())
QUERY = (
    'sum by (pod) (rate(nv_inference_queue_duration_us{namespace="a  b"}[30s])) / '
    'sum by (pod) (rate(nv_inference_request_success{namespace="a  b"}[30s]))'
)
LONG_PATH = "deploy/clusters/production-west/inference/model repositories/ranking-and-retrieval/config.pbtxt"
LEAKING_STEP = 5


def hang(name="caption"):
    system = System({name: ModelConfig(), "tag": ModelConfig()}, {name: ("tag",), "tag": (name,)})
    return simulate(Scenario(system, (Request(f"{name}-1", 0, name, run_ms=100),), 1000, about=f"{name} calls back."))


def healthy(requests=3):
    system = System({"ranker": ModelConfig(4, (Instance(),) * 2, Batching(delay_us=1000))})
    traffic = tuple(Request(f"r{number}", 20 * number, "ranker", run_ms=10) for number in range(requests))
    return simulate(Scenario(system, traffic, 20 * requests + 1000))


def told(steps, violation, model="ranker", loop_from=None):
    """A run with just these steps: thread, action, event, idle, count and whether it is routine."""
    batching = Batching(delay_us=1000, default_policy=QueuePolicy(timeout_us=10**6))
    system = System({model: ModelConfig(8, (Instance(),) * 2, batching)})
    trace = tuple(
        TraceStep(index, thread, action, model, event, idle, count, (), routine, f"{model}/batcher")
        for index, (thread, action, event, idle, count, routine) in enumerate(steps)
    )
    schedule = tuple(ScheduledStep(step.at_ms, step.thread, step.action) for step in trace)
    scenario = Scenario(system, (Request("r1", 0, model),), 100, schedule=schedule, loop_from=loop_from)
    return Run(scenario, {"r1": Observation(Outcome.OK, 4, 6, 2)}, (violation,), trace, len(trace), (), ())


def leak(name="ranker"):
    batcher = f"{name}/batcher"
    steps = [
        ("client", Action.SEND, events.Sent("r1", 1, name), 2, 2, False),
        (batcher, Action.CHECK_GATE, events.CheckedGate(events.Found.OPEN_GATE), 2, 2, True),
        (batcher, Action.PUSH, events.Pushed(1), 1, 1, False),
        (batcher, Action.PUSH, events.Pushed(1), 0, 0, False),
        (f"{name}/0", Action.TAKE, events.Took(("r1", "r2"), 2), 1, 0, False),
        (f"{name}/0", Action.FINISH, events.Finished(("r1", "r2")), 1, 0, False),
        (f"{name}/0", Action.PARK, events.Parked(), 2, 1, False),
    ]
    return told(steps, Violation("consumer-count", f"the count of {name} is 0, not 1", 4, LEAKING_STEP - 1), name)


def lasso():
    steps = [("client", Action.SEND, events.Sent("r1", 1, "ranker"), 0, 0, False)]
    steps += [
        (f"ranker/{number}", Action.ALLOCATE, events.Attempted((f"ranker/{number}",)), 0, 0, False) for number in (0, 1)
    ]
    return told(steps, Violation("no-starvation", "big/0 never runs", 2, 2), loop_from=1)


def misread(name="ranker"):
    traffic = (Flow("triton-0", name, 100, 1000), Flow("triton-0", "idle", 0, 0, "idle"))
    test = {"tests": [{"interval": "15s", "promql_expr_test": [{"expr": QUERY, "eval_time": "5m"}]}]}
    replicas = Replicas(1, 1, 2, 500)
    return QueryCounterexample(QUERY, "One idle model", 30, traffic, "us", 1000, (495.05, math.nan), replicas, test)


def finding(name="ranker", rule="consumer-drift", level=Level.ERROR, example=None, **fields):
    message = f"{name} can decay.\nA timeout turns prefetching off."
    made = Finding(rule, level, (name,), f"models/{name}/config.pbtxt", 14, message, "Set the delay to 0.", example)
    return replace(made, **fields)


def undecided(name="ranker"):
    reason = f"{name} has an unfilled count"
    return Undecided(
        "placeholder:COUNT", f"{name}/config.pbtxt", reason, "--set COUNT=N", ("call-cycle",), Level.ERROR, (name,)
    )


def check_report(name="ranker"):
    query_fix = f"Use this query:\n  {QUERY}\nAlert on pending requests too."
    findings = (
        finding(name, example=leak(name), gpus=(2, 8)),
        finding(name, "call-cycle", example=hang(name), message=f"{name} and tag wait for each other."),
        finding(name, "idle-model-dilution", example=misread(name), file=LONG_PATH, fix=query_fix),
        finding(name, "shape-splits-batches", Level.NOTE),
    )
    return CheckReport(
        ASSUMED,
        {name: ModelSummary(f"models/{name}/config.pbtxt", 2, ("tag",), 1), "tag": ModelSummary("t", None, (name,), 0)},
        1,
        findings,
        (undecided(name),),
        (NotModelled((name,), "llm/config.pbtxt", "the engine keeps a queue of its own"),),
        (Suppressed(finding(name, "lost-wakeup", Level.NOTE), f"cores are reserved for {name}"),),
        (f"{name}/1/model.py cannot be read",),
    )


def locks(name="ranker", cyclic=False):
    edges = [
        LockEdge("queue_mu", "limiter_mu", "batcher.cc", 10),
        LockEdge("limiter_mu", name, "limiter.cc", 20, ("f",)),
    ]
    if not cyclic:
        return LockGraph(tuple(edges), ())
    return LockGraph((*edges, LockEdge(name, "limiter_mu", "limiter.cc", 90)), (("limiter_mu", name),))


def result(property_id, engine, verdict, patched=False, **fields):
    behaviour = ALL_PATCHES.patch_names if patched else ()
    return Result(property_id, engine, Subject.IMPLEMENTATION, behaviour, verdict, "2 instances", 0.5, **fields)


def verify_report(name="ranker"):
    results = (
        result("consumer-count", Engine.HYPOTHESIS, Verdict.VIOLATED, counterexample=leak("drawn")),
        result("consumer-count", Engine.EXPLORER, Verdict.VIOLATED, counterexample=leak(name)),
        result("consumer-count", Engine.HYPOTHESIS, Verdict.SAMPLED, True),
        result("consumer-count", Engine.Z3, Verdict.PROVED, True, assumptions=("steps are atomic",)),
        result("lock-order", Engine.LOCK_GRAPH, Verdict.EXHAUSTED, lock_graph=locks(name)),
        result("lock-order", Engine.LOCK_GRAPH, Verdict.UNKNOWN, True, detail="no merge was reached"),
        result("no-starvation", Engine.EXPLORER, Verdict.VIOLATED, True, counterexample=lasso(), trade_off=True),
    )
    return VerifyReport(results, 7, 0, "Each known fault is found, and gone with the patches", allocator=name)


def simulate_report(name="ranker"):
    readings = (Reading(0, None, None, 0), Reading(15_000, 495.0, 1000, 1), Reading(30_000, math.nan, None, 9))
    return replace(hang(name), query=QUERY, readings=readings)


def replay_report(name="ranker"):
    run = hang(name)
    observed = dict.fromkeys(run.observed, Observation(Outcome.OK, 1, 102, 1))
    return ReplayReport("2.51.0", run, observed, False, "They differ", tuple(observed), LeakTrial(name, 4, 1, 30, 2.5))


def audit_report(name="ranker"):
    claims = (
        Claim("merge-leaks", "server#8870", "A merge leaks", Evidence(Ruling.HOLDS, "A run shows it", (), leak(name))),
        Claim("pooled", "ours", "Pooling is right", Evidence(Ruling.REFUTED, "Half", ("old counters",), misread(name))),
        Claim("never-starves", "ours", "Nothing starves", Evidence(Ruling.UNDECIDED, "The search ran out")),
    )
    graph = locks(name, cyclic=True)
    return AuditReport(claims, locks(name), SourceLocks("core", graph, graph.edges[2:], (), ("a.cc:3: a callback",)))


REPORTS = (check_report, verify_report, simulate_report, replay_report, audit_report)
