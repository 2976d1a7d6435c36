"""Gathers how a model deals with the server, from its config and its code."""

from collections.abc import Mapping
from dataclasses import replace

from stallproof.readers.models.draft import ModelDraft
from stallproof.spec.inputs.calls import ModelCode, Unjudged
from stallproof.spec.inputs.conduct import Conduct

_UNJUDGED = {
    Unjudged.ANSWERS: "Taken to answer every request, as a placeholder or unfollowed code leaves that open",
    Unjudged.START_UP: "Taken to load, though they may use the server while it still refuses that",
    Unjudged.SEARCH_PATH: "Taken to make no calls from the folders that they add to sys.path and that are not here",
}


def conduct_of(draft: ModelDraft, aliases: Mapping[str, str]) -> Conduct:
    config = draft.config
    # Where the backend is left open, the source may never run.
    code = tuple(_aliased(each, aliases) for each in draft.code.values()) if config.backend == "python" else ()
    completed = config.backend == "vllm" and draft.reading.flags.auto_complete
    # An iterative sequence is given its id by the server.
    iterative = config.sequence_batching.iterative_sequence or draft.is_open("sequence_batching.iterative_sequence")
    return Conduct(
        code=code,
        decoupled=draft.is_decoupled or completed or (bool(code) and all(each.decoupled for each in code)),
        needs_sequence_id=config.HasField("sequence_batching") and not iterative,
        has_warm_up=bool(config.model_warmup),
        may_cap_steps=config.ensemble_scheduling.max_inflight_requests > 0,
    )


def _aliased(code: ModelCode, aliases: Mapping[str, str]) -> ModelCode:
    return replace(code, loads=tuple(replace(use, model=aliases.get(use.model or "", use.model)) for use in code.loads))


def note_what_is_unjudged(draft: ModelDraft) -> None:
    for what in dict.fromkeys(what for code in draft.code.values() for what in code.unjudged):
        draft.reading.assume(_UNJUDGED[what], draft.name)
