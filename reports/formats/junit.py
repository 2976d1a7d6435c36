"""JUnit XML. It holds a failure or an error exactly when the exit code is not 0."""

from collections import Counter
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from stallproof.reports.document.blocks import Paragraph, Quote, prose
from stallproof.reports.document.cases import Case, Standing
from stallproof.reports.document.view import View
from stallproof.reports.document.words import place, visible, visible_lines
from stallproof.reports.formats.json import FORMAT_VERSION
from stallproof.reports.formats.text.terminal import blocks_text


def render(view: View) -> str:
    judged = view.suite()
    outcomes = Counter(map(_outcome, judged.cases))
    totals = {
        "name": f"stallproof {view.command}",
        "tests": str(len(judged.cases)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "time": f"{sum(case.seconds for case in judged.cases):.3f}",
    }
    root = Element("testsuites", totals)
    element = SubElement(root, "testsuite", totals, skipped=str(outcomes["skipped"]))
    properties = SubElement(element, "properties")
    for name, value in (("format_version", str(FORMAT_VERSION)), ("assumed", judged.assumed)):
        SubElement(properties, "property", name=name, value=visible(value))
    # CI services fold cases of one name into one.
    uses: Counter[tuple[str, str]] = Counter()
    for case in judged.cases:
        uses[key := (case.id, case.name)] += 1
        name = f"{case.id}: {case.name}" + (f" ({uses[key]})" if uses[key] > 1 else "")
        element.append(_test_case(case, f"stallproof.{view.command}", name))
    if judged.warnings:
        SubElement(element, "system-err").text = visible_lines("\n".join(judged.warnings))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _outcome(case: Case) -> str | None:
    if case.fails:
        return "error" if case.status is Standing.UNDECIDED else "failure"
    if case.suppressed is not None or case.status in (Standing.UNDECIDED, Standing.NOT_MODELLED):
        return "skipped"
    return None


def _test_case(case: Case, group: str, name: str) -> Element:
    element = Element("testcase", classname=group, name=visible(name), time=f"{case.seconds:.3f}")
    if case.file:
        element.set("file", visible(case.file))
    if case.line:
        element.set("line", str(case.line))
    where = [Paragraph(f"`{place(case.file, case.line)}`", case.level)] if case.file else []
    quoted = [Quote(case.line, case.quote)] if case.line and case.quote else []
    fix = prose(case.fix, case.fix_label)
    body = blocks_text([*where, *quoted, *prose(case.message), *case.evidence, *fix])
    match outcome := _outcome(case):
        case "failure" | "error":
            SubElement(element, outcome, message=visible(case.headline), type=case.id).text = body
            return element
        case "skipped":
            why = case.headline if case.suppressed is None else f"Suppressed: {case.suppressed}"
            SubElement(element, outcome, message=visible(why))
    SubElement(element, "system-out").text = body
    return element
