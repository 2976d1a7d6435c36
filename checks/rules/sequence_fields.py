"""The sequence batcher's fields, as several rules name and change them."""

from dataclasses import replace

from stallproof.checks.rules.queue_policies import DELAY
from stallproof.checks.rules.subsystems import with_model
from stallproof.spec.triton.config import ModelConfig, Oldest, System

IDLE = "sequence_batching.max_sequence_idle_microseconds"
CANDIDATES = "sequence_batching.oldest.max_candidate_sequences"
UTILIZATION = "sequence_batching.direct.minimum_slot_utilization"


def delay_field(config: ModelConfig) -> str:
    """Each scheduler keeps its batching delay in a block of its own."""
    if not config.sequences:
        return DELAY
    block = "oldest" if isinstance(config.sequences.strategy, Oldest) else "direct"
    return f"sequence_batching.{block}.max_queue_delay_microseconds"


def with_idle(name: str, idle_us: int, system: System) -> System:
    sequences = system.models[name].sequences
    assert sequences
    return with_model(system, name, sequences=replace(sequences, idle_us=idle_us))
