"""Parses a `config.pbtxt` as Triton does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from google.protobuf import text_format

from stallproof.readers.pbtxt.schema import ConfigMessage, Message
from stallproof.readers.pbtxt.statements import ConfigOutline, Placeholder, Statement, outline
from stallproof.readers.pbtxt.tokens import Refused, tokens
from stallproof.spec.triton.releases import NEWEST_KNOWN, Release


@dataclass(frozen=True)
class ParsedConfig:
    message: Message  # with a stand-in for each placeholder
    outline: ConfigOutline

    @property
    def lines(self) -> dict[str, int]:
        """Each field's path to its line, in the file's order."""
        return {each.path: each.line for each in self.outline.statements}

    def filled(self, values: Mapping[Placeholder, str]) -> Message:
        """A copy of the message with these values. Only the top-level fields that hold them are parsed again."""
        message = ConfigMessage()
        message.CopyFrom(self.message)
        if values:
            tops = {hole.path.partition(".")[0] for hole in values}
            statements = list(self.outline.statements)
            for hole, value in values.items():
                statements[hole.statement] = statements[hole.statement]._replace(value=value)
            for top in tops:
                message.ClearField(top)
            _merge([each for each in statements if each.path.partition(".")[0] in tops], message)
        return message


def parse_config(text: str, file: str, release: Release = NEWEST_KNOWN, placeholders: bool = False) -> ParsedConfig:
    """Raises Refused where Triton's reader would fail."""
    found = outline(tokens(text, file), release, placeholders)
    message = ConfigMessage()
    _merge(found.statements, message)
    return ParsedConfig(message, found)


def _merge(statements: Sequence[Statement], message: Message) -> None:
    try:
        text_format.Parse("\n".join(statement.text for statement in statements), message)
    except text_format.ParseError as error:
        *earlier, refused = statements[: error.GetLine() or 1]
        raise _why_refused(refused, earlier) from None


def _why_refused(statement: Statement, earlier: Sequence[Statement]) -> Refused:
    """Names and types have been checked, which leaves a field set twice, two rival fields, or a value too large."""
    name, choice = statement.field.name, statement.field.containing_oneof
    block = statement.path.removesuffix(name)
    set_before = {each.path for each in earlier}
    if choice and any(block + rival.name in set_before for rival in choice.fields if rival.name != name):
        one = "one scheduler" if choice.name == "scheduling_choice" else "one of these choices"
        return Refused(f"`{name}` conflicts with an earlier field: a model has {one}", "Keep one.", statement.line)
    if statement.path in set_before:
        return Refused(f"`{name}` is set twice", "Merge the two, or remove one.", statement.line)
    return Refused(f"`{statement.text}` is out of range", "Write a value that the field can hold.", statement.line)
