"""A pooled mean that counts an ensemble's requests."""

from dataclasses import replace

from stallproof.checks.queries.promql.syntax import selectors
from stallproof.checks.queries.rules._examples import POOLED_WAIT, scaled_object
from stallproof.checks.queries.rules._rule import QueryRule
from stallproof.checks.queries.trials.calibration import Measures
from stallproof.checks.queries.trials.measured import MeasuredWait, Misreading
from stallproof.checks.queries.trials.traffic import BUSY, Stream, Traffic
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.results.findings import Level

ENTRY = Entry(
    "ensemble-dilution",
    Level.ERROR,
    summary="A pooled mean includes an ensemble.",
    cause="An ensemble's requests count, but they wait in its steps' queues and hardly at all in its own.",
    symptom="An ensemble of one step halves the value. With no model repository to look at, this is a note.",
    cure="Leave the ensembles out with a `model` matcher, or take the worst model.",
    example=Example(
        files={
            "models/pipeline/config.pbtxt": """
                platform: "ensemble"
                input { name: "TEXT" data_type: TYPE_STRING dims: 1 }
                output { name: "SCORE" data_type: TYPE_FP32 dims: 1 }
                ensemble_scheduling {
                  step {
                    model_name: "ranker"
                    model_version: -1
                    input_map { key: "TEXT" value: "TEXT" }
                    output_map { key: "SCORE" value: "SCORE" }
                  }
                }
            """,
            "models/ranker/config.pbtxt": """
                backend: "onnxruntime"
                input { name: "TEXT" data_type: TYPE_STRING dims: 1 }
                output { name: "SCORE" data_type: TYPE_FP32 dims: 1 }
            """,
            **scaled_object(POOLED_WAIT),
        },
        cure=scaled_object(
            'sum(increase(nv_inference_queue_duration_us{model!="pipeline"}[1m]))\n'
            '/ clamp_min(sum(increase(nv_inference_request_success{model!="pipeline"}[1m])), 1)'
        ),
    ),
)

_CAUSE = "An ensemble's requests count in the mean, but they wait in its steps' queues."
_SHARE_OF_ITS_STEPS_WAIT = 0.002


def _diluted(wait: MeasuredWait) -> Misreading | None:
    if not all(miss.only_weighs_pods_alike for miss in wait.mixture_misses):
        return None  # it is wrong on any second model
    if wait.use.ensembles is not None:
        return _with_one_of(wait.use.ensembles, wait)
    # With no repository to look at, an ensemble is supposed, unless the query already picks its models.
    matchers = (matcher for selector in selectors(wait.expr) for matcher in selector.matchers)
    picks_models = any(matcher.label == "model" and matcher.value not in (".*", ".+", "") for matcher in matchers)
    found = None if picks_models else _with_one_of(("ensemble",), wait)
    if found is None:
        return None
    doubt = "If the server has no ensemble, nothing is wrong: check its model repository alongside to settle that."
    return replace(found, cause=f"{_CAUSE} {doubt}", level=Level.NOTE, cures=wait.cures(worst_model=True))


def _with_one_of(ensembles: tuple[str, ...], wait: MeasuredWait) -> Misreading | None:
    labelling = wait.runner.labelling
    step = labelling.labels(part=0, pod=0, model=0)["model"]
    name = next((name for name in ensembles if name != step and labelling.covers("model", name)), None)
    if name is None:
        return None
    labels = tuple((label, name) for label in labelling.names_of("model"))
    ensemble = Stream(
        wait=_SHARE_OF_ITS_STEPS_WAIT, labels=labels, counted=False, note=f"an ensemble that calls {step}"
    )
    return wait.first_misreading([("an ensemble of one step", Traffic((BUSY, ensemble)))], _CAUSE)


RULE = QueryRule(ENTRY, in_trials={Measures.MEAN: _diluted})
