"""A report as a flat list of judged cases, which is how SARIF and JUnit see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from stallproof.reports.document.blocks import Block
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.results.edits import TextEdit
from stallproof.spec.results.findings import Level


class Standing(Enum):
    HOLDS = auto()
    FAULT = auto()
    UNDECIDED = auto()
    NOT_MODELLED = auto()
    REMARK = auto()  # true and worth reading, but no fault: a refuted claim, a fault that was meant to be found


@dataclass(frozen=True)
class Case:
    id: str  # a rule, a property or a claim
    name: str  # tells it from the other cases of that id
    status: Standing
    message: str
    level: Level = Level.ERROR
    fails: bool = False  # it is a reason for an exit code other than 0
    fix: str = ""
    file: str = ""
    line: int | None = None
    quote: str = ""  # the text of that line
    edits: tuple[TextEdit, ...] = ()
    edit_words: str = ""  # the one fix that they make
    models: tuple[str, ...] = ()
    subject: str = ""
    evidence: tuple[Block, ...] = ()
    suppressed: str | None = None  # the reason
    seconds: float = 0

    @property
    def needs_action(self) -> bool:
        return self.status in (Standing.FAULT, Standing.UNDECIDED) and self.suppressed is None

    @property
    def fix_label(self) -> str:
        return "To settle" if self.status is Standing.UNDECIDED else "Fix"

    @property
    def headline(self) -> str:
        """The message's first line, which stands alone."""
        return self.message.partition("\n")[0]


@dataclass(frozen=True)
class Suite:
    assumed: str
    cases: tuple[Case, ...]
    warnings: tuple[str, ...] = ()
    entries: Mapping[str, Entry] = field(default_factory=dict)  # what a case's id means
    opens_alerts: bool = False  # code scanning takes it, and makes an alert of each result whatever its kind
