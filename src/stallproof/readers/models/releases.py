"""The releases on which a repository is checked, and what in a config only some releases accept."""

from collections.abc import Iterator, Mapping

from stallproof.readers.models.draft import ModelDraft, ReadContext
from stallproof.readers.pbtxt.schema import DataType, Message, first_release_with
from stallproof.spec.triton.releases import OLDEST_TRIED, Release, ReleaseTrait, releases_from


def releases_to_try(drafts: Mapping[str, ModelDraft], reading: ReadContext) -> tuple[Release, ...]:
    """The one that is stated, or else all recent ones. A config that uses a new field rules out those that lack it."""
    if reading.release:
        return (reading.release,)
    needs = ((since, what, name) for name, draft in drafts.items() for since, what in _needs(draft))
    since, what, model = max(needs, default=(OLDEST_TRIED, "", ""))
    if since > OLDEST_TRIED:
        reading.assume(f"The server is {since} or later, as this config uses {what}", model)
    return releases_from(max(since, OLDEST_TRIED))


def _needs(draft: ModelDraft) -> Iterator[tuple[Release, str]]:
    for statement in draft.parsed.outline.statements:
        if since := first_release_with(statement.field):
            yield since, statement.field.name
    if draft.config.platform == "torch_aoti" and ReleaseTrait.TORCH_AOTI.since:
        yield ReleaseTrait.TORCH_AOTI.since, "torch_aoti"


def warms_up_with_string_ids(config: Message) -> bool:
    """A warm-up with a batch of 0 is skipped."""
    controls = (control for each in config.sequence_batching.control_input for control in each.control)
    return any(warmup.batch_size for warmup in config.model_warmup) and any(
        control.kind == control.CONTROL_SEQUENCE_CORRID and control.data_type == DataType.Value("TYPE_STRING")
        for control in controls
    )
