"""What the source of a Python model shows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    """One place that calls another model. A place with several possible callees gives one Call for each."""

    callee: str | None  # None where it cannot be resolved; it may hold a `${NAME}` from a config parameter
    file: str
    line: int
    holds: bool | None = True  # whether `execute` waits for it; None where the source leaves that unclear
    version: int | None = None  # the callee's, where the call names one
    concurrent: bool = False  # one execution can have several of these in flight, or send a batch of unknown size
    why_unknown: str = ""  # why the callee, or else `holds`, is not known


@dataclass(frozen=True)
class ModelCode:
    calls: tuple[Call, ...] = ()  # in the order in which an execution makes them
    auto_max_batch_size: int | None = None  # what `auto_complete_config` sets, where the source shows it
    auto_dynamic_batching: bool = False
    auto_unknown: bool = False  # it sets one of the two in a way that the source does not show
    problems: tuple[str, ...] = ()  # "FILE:LINE: cause" for each file that could not be read to its end
