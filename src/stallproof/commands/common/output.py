"""Sends a report to standard output or a file, in the chosen format."""

import importlib
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from stallproof.commands.common.destinations import destinations
from stallproof.reports.document.view import View
from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.settings import Settings

if TYPE_CHECKING:
    from stallproof.reports.formats.text.layout import Line

USUAL_WIDTH = 100
NARROWEST, WIDEST = 40, 120
ASCII_SPELLINGS = str.maketrans({"\u00b5": "u", "\u2212": "-", "\u00d7": "x", "\u2192": "->", "\u2026": "..."})


def finish(view: View, settings: Settings) -> NoReturn:
    emit(view, settings)
    sys.exit(view.exit_code)


def emit(view: View, settings: Settings) -> None:
    output = Path(settings.output) if settings.output else None
    saved, obligations = None, []
    if settings.save:
        from stallproof.reports.saved import save_counterexamples, save_obligations

        saved = save_counterexamples(view, Path(settings.save), destinations().is_taken)
        obligations = save_obligations(view, Path(settings.save), destinations().is_taken)
    if settings.report_format in (None, "text"):
        from stallproof.reports.formats.text.terminal import report_lines

        advice = list(_saving_advice(view, saved))
        if obligations:
            advice.append(f"Saved {len(obligations)} proof obligations in {obligations[0].parent}, for any SMT solver.")
        deliver_lines(report_lines(view, text_width(), advice, settings.verbose), output)
    else:
        module = importlib.import_module(f"stallproof.reports.formats.{settings.report_format}")
        deliver(module.render(view), output)


def _saving_advice(view: View, saved: Sequence[Path] | None) -> Iterator[str]:
    if saved:
        runner = "stallproof simulate" if saved[0].suffix == ".json" else "promtool test rules"
        first = os.path.join(".", saved[0]) if str(saved[0]).startswith("-") else str(saved[0])  # noqa: PTH118
        count = "the counterexample" if len(saved) == 1 else f"{len(saved):,} counterexamples"
        yield f"Saved {count}: try `{runner} {shlex.quote(first)}`."
    elif saved is not None:
        yield "There was no counterexample to save."
    elif any(view.counterexamples()):
        yield "--save DIR writes each counterexample as a file that you can run."


def text_width() -> int:
    with suppress(ValueError):
        return max(NARROWEST, int(os.environ.get("COLUMNS", "")))
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            return max(NARROWEST, min(WIDEST, os.get_terminal_size(stream.fileno()).columns or USUAL_WIDTH))
    return USUAL_WIDTH


def deliver(text: str | bytes, output: Path | None) -> None:
    """A document is UTF-8, whatever the terminal is."""
    if output is not None:
        write_atomically(output, text)
        return
    with _standard_output():
        sys.stdout.flush()
        sys.stdout.buffer.write(text if isinstance(text, bytes) else text.encode(errors="backslashreplace"))


def deliver_lines(lines: Sequence["Line"], output: Path | None) -> None:
    from stallproof.reports.formats.text.terminal import plain

    if output is not None:
        write_atomically(output, plain(lines))
        return
    with _standard_output():
        if not (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")):
            sys.stdout.write(_printable(plain(lines)))
            return
        from rich.console import Console
        from rich.text import Text

        console = Console()
        with console.capture() as captured:
            for line in lines:
                styled = Text.assemble(*((_printable(text), style.strip()) for text, style in line))
                styled.rstrip()
                console.print(styled, soft_wrap=True)
        sys.stdout.write(captured.get())


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(ASCII_SPELLINGS)
    return text.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def _standard_output() -> Iterator[None]:
    """A reader that leaves early, as `head` does, changes nothing: the exit code stays the report's."""
    if sys.stdout is None:
        raise InputError("standard output is closed: name a file with --output")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        # Python flushes again as it exits, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write the report to standard output: {error.strerror}") from None
