import msgspec
import pytest

from stallproof import simulate
from stallproof.reports.document.short_names import short_names
from stallproof.reports.document.step_words import step_text
from stallproof.spec import events
from tests.support import DATA


def example(kind):
    """A value of a type that events hold."""
    match kind:
        case msgspec.inspect.StructType() if kind.cls is events.Effect:
            return events.QueueFull()
        case msgspec.inspect.StructType():
            return kind.cls(*(example(field.type) for field in kind.fields if field.required))
        case msgspec.inspect.EnumType():
            return next(iter(kind.cls))
        case msgspec.inspect.VarTupleType():
            return (example(kind.item_type),)
        case msgspec.inspect.StrType():
            return "x"
    return 1


@pytest.mark.parametrize("kind", events.Event.__subclasses__())
def test_every_event_has_words(kind):
    assert step_text(example(msgspec.inspect.type_info(kind)))


@pytest.mark.parametrize("kind", events.Effect.__subclasses__())
def test_every_effect_has_words(kind):
    assert step_text(events.Called("m", example(msgspec.inspect.type_info(kind)))).startswith("calls m; ")


def test_a_long_model_name_is_cut_but_a_request_of_that_name_is_not():
    name = "a_long_name_for_a_model"
    event = events.Sent(name, 1, name, events.Staged(f"{name}/0", False))
    assert step_text(event, short_names([name], 10)) == f"sends {name} to a_lo..odel; a_lo..odel/0 is staged"


def test_a_step_still_gives_its_words_to_users_of_the_api():
    run = simulate(DATA / "recordings" / "hang-head-of-line.json")
    assert run.trace[0].text == "sends r1 to b; b/0 is granted"
