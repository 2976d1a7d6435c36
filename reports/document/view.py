"""What a command hands to the formats."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from stallproof.reports.document.blocks import LEAST_DETAIL, DetailLimits, Outline
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.fields import Counterexample, Json

NamedCounterexample = tuple[tuple[str, ...], Counterexample]  # with the words that tell it from the others


class View(ABC):
    """One result in its three shapes: an outline to read, fields for a program, and cases for a CI service.

    A command defines the first two and gets every format. Each shape is made only for a format that needs it.
    """

    command: ClassVar[str]
    fits_two_screens: ClassVar[bool] = False  # a terminal then shows less and less detail until it does

    @property
    def exit_code(self) -> int:
        return 0

    @abstractmethod
    def outline(self, limits: DetailLimits) -> Outline:
        """For text, Markdown and HTML."""

    @abstractmethod
    def fields(self) -> Json:
        """For JSON. Each field is a promise, and docs/reference/reports.md lists it."""

    def suite(self) -> Suite:
        """For SARIF, JUnit and GitHub. Unless a command has finer cases, the outline's result is the only one."""
        outline = self.outline(LEAST_DETAIL)
        standing = {0: Standing.HOLDS, 1: Standing.FAULT}.get(self.exit_code, Standing.UNDECIDED)
        message = outline.result.text if outline.result else outline.title
        return Suite("", (Case(self.command, "conclusion", standing, message, fails=self.exit_code != 0),))

    def counterexamples(self) -> Iterable[NamedCounterexample]:
        """For `--save`."""
        return ()

    def proof_obligations(self) -> Iterable[tuple[tuple[str, ...], str]]:
        """For `--save`: the words that name each, and its SMT-LIB."""
        return ()
