"""An ensemble runs each step once, when its inputs exist, and answers for them all."""

from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.properties._definition import Property, Trait
from stallproof.spec.scheduler_happenings import AtEnsemble, Blocking, EnsembleRest, Offering
from stallproof.spec.situations import Situation
from stallproof.spec.triton.config import SHARED_THREADS
from stallproof.spec.triton.releases import ReleaseTrait


def _ready(at: AtEnsemble) -> list[int]:
    steps = enumerate(at.ensemble.steps)
    return [n for n, step in steps if at.steps[n] is None and all(at.steps[each] is Outcome.OK for each in step.after)]


def _errors(at: AtEnsemble) -> set[Outcome]:
    return {outcome for outcome in at.steps if outcome and outcome not in (Outcome.OK, Outcome.PENDING)}


def _on_offer(offer: Offering) -> str | None:
    what, ready = f"{offer.name} offers step {offer.step} of {offer.request.id}", _ready(offer)
    if offer.step not in ready:
        return f"{what} {'again' if offer.steps[offer.step] else 'before its inputs exist'}"
    if not offer.blocking and (_errors(offer) or offer.step != ready[0]):
        return f"{what} {'after an error' if _errors(offer) else f'before step {ready[0]}'}"
    capped = ReleaseTrait.SHARED_INFLIGHT_CAP.is_in(offer.release) and not offer.gave_up
    if capped and 0 < offer.ensemble.max_inflight <= offer.under_way:
        return f"{what} past its max_inflight_requests"
    if offer.model != offer.ensemble.steps[offer.step].model or not _as_sent(offer):
        return f"{what} to the wrong model, or not as the request was sent"
    return None


def _as_sent(offer: Offering) -> bool:
    sent, got, config = offer.request, offer.offered, offer.config
    return (
        all(
            getattr(got, name) == getattr(sent, name) for name in ("priority", "timeout_us", "sequence", "start", "end")
        )
        and got.arrived == offer.now
        and got.batch == (sent.batch if config.max_batch_size or config.ensemble else 1)
        and got.shape == (sent.shape if config.variable_shape or config.ensemble else 0)
        and got.run_ns == dict(sent.step_run_ns).get(offer.model, sent.run_ns)
        and got.step_run_ns == sent.step_run_ns
    )


def _on_rest(rest: EnsembleRest) -> str | None:
    name, errors, under_way = rest.request.id, _errors(rest), Outcome.PENDING in rest.steps
    answers_at_once = ReleaseTrait.ENSEMBLE_HANG.is_in(rest.release)
    if errors:
        due = Outcome.FAILED if answers_at_once or not under_way else None
    else:
        due = None if under_way or None in rest.steps else Outcome.OK
    if rest.answer:
        should = f"answer `{due}`" if due else "wait for its steps"
        return None if rest.answer is due else f"{rest.name} answers {name} `{rest.answer}`, and should {should}"
    if rest.blocking or (answers_at_once and errors & {Outcome.QUEUE_FULL, Outcome.REFUSED}):
        return None  # whether it ever answers is for `deadlock-freedom` to say
    if due:
        return f"{rest.name} should answer {name} now"
    return f"{rest.name} should offer step {_ready(rest)[0]} of {name}" if _ready(rest) and not errors else None


def _on_blocking(blocking: Blocking) -> str | None:
    """With all the shared threads blocked, an answer may go unheard, and so make no room."""
    if max(blocking.under_way) < blocking.ensemble.max_inflight and blocking.unoffered < SHARED_THREADS:
        return f"{blocking.name} keeps a thread blocked, though no step is at its max_inflight_requests"
    return None


PROPERTY = Property(
    Entry(
        "ensemble-steps",
        None,
        "An ensemble offers each step once, as soon as its inputs exist, and answers when all have answered.",
        cause="The ensemble scheduler breaks it by offering a step early, twice, out of the config's order or past "
        "`max_inflight_requests`, by going on after an error, or by dropping the request's priority, timeout or "
        "sequence. An error is passed on at once before 26.02, and from then on when no step is under way.",
        symptom="A step reads a tensor that does not exist, or a client hears of success though a step failed.",
        cure="Count each step's missing inputs, and the steps that are under way.",
    ),
    speaks_of=(Situation.STEP,),
    needs=Trait.ENSEMBLES,
    on={Offering: _on_offer, EnsembleRest: _on_rest, Blocking: _on_blocking},
)
