"""Workflow commands, which GitHub Actions shows as annotations on a pull request's lines."""

from stallproof.reports.document.blocks import LEAST_DETAIL
from stallproof.reports.document.cases import Case
from stallproof.reports.document.view import View
from stallproof.reports.document.words import visible, visible_lines
from stallproof.spec.results.findings import Level

COMMANDS = {Level.ERROR: "error", Level.WARNING: "warning", Level.NOTE: "notice"}
MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render(view: View) -> str:
    suite, outline = view.suite(), view.outline(LEAST_DETAIL)
    # GitHub shows only the first ten annotations of each kind, so what fails the run comes first.
    cases = sorted((case for case in suite.cases if case.needs_action), key=lambda case: not case.fails)
    lines = [*map(_annotation, cases), *(_command("warning", text, title="stallproof") for text in suite.warnings)]
    summary = [f"stallproof {view.command}: {outline.result.text if outline.result else outline.title}"]
    summary += [f"Assumed: {suite.assumed}"] if suite.assumed else []
    # The runner also obeys its older `##[command]` in the middle of a plain line.
    return "".join(f"{line}\n" for line in (*lines, *(visible(text).replace("##[", "## [") for text in summary)))


def _annotation(case: Case) -> str:
    level = Level.ERROR if case.fails else Level.NOTE if case.level is Level.NOTE else Level.WARNING
    place = {"file": case.file, "line": str(case.line or 1)} if case.file else {}
    message = "\n".join(filter(None, (case.message, case.fix and f"{case.fix_label}: {case.fix}")))
    return _command(COMMANDS[level], message, **place, title=f"stallproof {case.id}")


def _command(name: str, message: str, **properties: str) -> str:
    listed = ",".join(f"{key}={visible(value).translate(PROPERTY_ESCAPES)}" for key, value in properties.items())
    return f"::{name} {listed}::{visible_lines(message).translate(MESSAGE_ESCAPES)}"
