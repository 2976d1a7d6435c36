"""Parses a `config.pbtxt` as Triton does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from google.protobuf import text_format

from stallproof.readers.pbtxt.schema import ConfigMessage, Message
from stallproof.readers.pbtxt.statements import Hole, Outline, Statement, outline
from stallproof.readers.pbtxt.tokens import Refused, tokens
from stallproof.spec.triton.behaviour import NEWEST_KNOWN, Release


@dataclass(frozen=True)
class Parsed:
    message: Message  # with a stand-in for each placeholder
    outline: Outline

    @property
    def lines(self) -> dict[str, int]:
        """Each field's path to its line, in the file's order."""
        return {path: line for path, _, line in self.outline.statements}

    def filled(self, values: Mapping[Hole, str]) -> Message:
        """A copy of the message with these values. Only the top-level fields that hold them are parsed again."""
        message = ConfigMessage()
        message.CopyFrom(self.message)
        if values:
            tops = {hole.path.partition(".")[0] for hole in values}
            statements = list(self.outline.statements)
            for hole, value in values.items():
                old = statements[hole.statement]
                statements[hole.statement] = old._replace(text=f"{old.text.partition(':')[0]}: {value}")
            for top in tops:
                message.ClearField(top)
            _merge([each for each in statements if each.path.partition(".")[0] in tops], message)
        return message


def parse_config(text: str, file: str, release: Release = NEWEST_KNOWN, placeholders: bool = False) -> Parsed:
    """Raises Refused where Triton's reader would fail."""
    found = outline(tokens(text, file), release, placeholders)
    message = ConfigMessage()
    _merge(found.statements, message)
    return Parsed(message, found)


def _merge(statements: Sequence[Statement], message: Message) -> None:
    try:
        text_format.Parse("\n".join(statement.text for statement in statements), message)
    except text_format.ParseError as error:
        raise _reworded(str(error), statements[min(error.GetLine() or 1, len(statements)) - 1]) from None


def _reworded(error: str, statement: Statement) -> Refused:
    name = statement.text.split()[0].rstrip(":")
    if "oneof" in error:
        choice = "one scheduler" if "scheduling_choice" in error else "one of these choices"
        return Refused(f"`{name}` conflicts with an earlier field: a model has {choice}", "Keep one.", statement.line)
    if "multiple" in error:
        return Refused(f"`{name}` is set twice", "Merge the two, or remove one.", statement.line)
    return Refused(f"`{statement.text}` is out of range", "Write a value that the field can hold.", statement.line)
