"""What the source of a Python model shows."""

from dataclasses import dataclass
from enum import Enum, auto


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int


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
    # What it surely lacks, on a path to which the code has no alternative that passes it:
    sent_without_stream: SourceLine | None = None  # the `exec` that is not given `decoupled=True`
    lacks_sequence_id: bool = False
    may_start_sequence: bool = True
    leaves_sequence_open: bool = False  # it has a sequence id, and an execution can end without having sent END


class Phase(Enum):
    """The part of a model's life in which some code runs."""

    INITIALIZE = auto()  # and all that comes before it: the import, `auto_complete_config` and `__init__`
    EXECUTE = auto()  # a warm-up too
    FINALIZE = auto()


class ServerFunction(Enum):
    """What a Python model can ask of the server."""

    EXEC = "exec"
    LOAD = "load_model"
    UNLOAD = "unload_model"
    IS_READY = "is_model_ready"


@dataclass(frozen=True)
class ServerUse:
    function: ServerFunction
    model: str | None  # None where its name is not known
    place: SourceLine
    phase: Phase
    waited_for: bool = True  # the phase cannot end before the server has answered


class AnswerSlip(Enum):
    """The ways in which `execute` fails to answer."""

    RETURNS_RESPONSES = auto()  # it is decoupled, and returns a value
    RETURNS_AFTER_SENDING = auto()  # the same, but the requests have had their answers by then
    NO_FINAL_FLAG = auto()
    RETURNS_NOTHING = auto()  # it is not decoupled, builds responses, and neither returns nor sends them
    # These need a batch of two or more requests:
    LEAVES_LOOP = auto()
    MAY_LEAVE_LOOP = auto()  # only on a branch that the source leaves open
    ANSWERS_ONE = auto()


@dataclass(frozen=True)
class AnswerFault:
    slip: AnswerSlip
    place: SourceLine


class Unjudged(Enum):
    """What the reader could not follow far enough to judge."""

    ANSWERS = auto()
    START_UP = auto()  # it may use the server while it loads, and whether that fails the load is not certain
    SEARCH_PATH = auto()  # it adds a folder to `sys.path` that is not known, or is not here


@dataclass(frozen=True)
class ModelCode:
    calls: tuple[Call, ...] = ()  # in the order in which an execution makes them
    auto_max_batch_size: int | None = None  # what `auto_complete_config` sets, where the source shows it
    auto_dynamic_batching: bool = False
    auto_unknown: bool = False  # it sets one of the two in a way that the source does not show
    problems: tuple[str, ...] = ()  # "FILE:LINE: cause" for each file that could not be read to its end
    decoupled: bool | None = None  # once `auto_complete_config` has had its say; None where that is not known
    is_async: bool = False
    uses_cancellation: bool = False  # it asks whether a request is cancelled, or cancels a call
    answer_fault: AnswerFault | None = None
    loads: tuple[ServerUse, ...] = ()  # each `load_model` and `unload_model`
    # The use whose error surely fails the model's load: while the server starts, and when a client loads it later.
    fails_at_start_up: ServerUse | None = None
    fails_at_any_time: ServerUse | None = None
    unjudged: tuple[Unjudged, ...] = ()
