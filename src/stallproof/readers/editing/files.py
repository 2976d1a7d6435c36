"""Makes a finding's changes to the text of each file, and gives the lines that differ."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import SequenceMatcher
from pathlib import Path

from stallproof.readers.editing.config import CannotEdit, with_field, with_item_last
from stallproof.readers.editing.slips import without_slips
from stallproof.readers.editing.strings import with_string
from stallproof.readers.files import read_bytes
from stallproof.spec.errors import InputError
from stallproof.spec.results.edits import Change, CopyModel, MendSlips, MoveLast, ReplaceText, SetField, TextEdit
from stallproof.spec.results.findings import Finding


def exact_text(file: str) -> str:
    """It encodes to the same bytes again, whatever they are."""
    try:
        return read_bytes(Path(file)).decode(errors="surrogateescape")
    except InputError:
        raise CannotEdit from None


def exact_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def lines_of(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def text_before(file: str, copies: Mapping[str, str]) -> str:
    """The config of a copy starts as that of its original."""
    return exact_text(copies.get(file, file))


def changed_files(finding: Finding) -> dict[str, str]:
    """The new text of each file that its changes alter, and of each copy's config. Raises CannotEdit."""
    texts = {change.file: text_before(change.file, finding.copies) for change in finding.changes}
    changed = dict(texts)
    for change in _in_order(finding.changes):
        if isinstance(change, ReplaceText):
            changed[change.file] = with_string(changed[change.file], change.line, change.old, change.new)
        elif not isinstance(change, CopyModel):
            changed[change.file] = _with_config_changed(changed[change.file], change, finding)
    return {file: text for file, text in changed.items() if text != texts[file] or file in finding.copies}


def _in_order(changes: Iterable[Change]) -> list[Change]:
    """Removals come last, and from the end of each list, so that they move no other change's index."""
    listed = list(dict.fromkeys(changes))
    removals = [change for change in listed if isinstance(change, SetField) and change.value is None]
    removals.sort(key=lambda change: [part.zfill(9) for part in change.path.split(".")], reverse=True)
    return [*(change for change in listed if change not in removals), *removals]


def _with_config_changed(text: str, change: SetField | MoveLast | MendSlips, finding: Finding) -> str:
    if ".pbtxt" in Path(change.file).name:
        return _config_with(text, change)
    # The config is a block of a YAML file: the one in which the finding stands, if it is about one model.
    lines = lines_of(text)
    openers = [index for index, line in enumerate(lines[: finding.line]) if re.search(r"[:-] +\|[-+\d]*\s*$", line)]
    if len(finding.models) != 1 or finding.file != change.file or not openers:
        raise CannotEdit
    start = openers[-1] + 1
    indent = next((line[: -len(line.lstrip())] for line in lines[start:] if line.strip()), "")
    outside = (
        index for index in range(start, len(lines)) if lines[index].strip() and not lines[index].startswith(indent)
    )
    end = next(outside, len(lines))
    return "".join([*lines[:start], _config_with("".join(lines[start:end]), change), *lines[end:]])


def _config_with(text: str, change: SetField | MoveLast | MendSlips) -> str:
    if isinstance(change, MendSlips):
        return without_slips(text, change.file, change.release)
    mark = "\ufeff" * text.startswith("\ufeff")
    if isinstance(change, MoveLast):
        return mark + with_item_last(text.removeprefix(mark), change.path)
    return mark + with_field(text.removeprefix(mark), change.path, change.value)


def edits_of(finding: Finding) -> tuple[TextEdit, ...]:
    """None where a file is not as the changes expect."""
    try:
        pairs = ((file, text_before(file, finding.copies), text) for file, text in changed_files(finding).items())
        return tuple(edit for pair in pairs for edit in _edits(*pair))
    except CannotEdit:
        return ()


def _edits(file: str, before: str, after: str) -> Iterator[TextEdit]:
    old, new = (lines_of(exact_bytes(text).decode(errors="replace")) for text in (before, after))
    same = next((index for index, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(old))
    start = max(0, min(same, len(new)) - 1)
    tail = next((n for n, pair in enumerate(zip(old[:same:-1], new[:same:-1], strict=False)) if pair[0] != pair[1]), 0)
    old, new = old[start : len(old) - tail], new[start : len(new) - tail]
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "insert" and old_from:  # an edit holds at least one old line
            old_from, new_from = old_from - 1, new_from - 1
        elif kind == "insert" and old:
            old_to, new_to = old_to + 1, new_to + 1
        if kind != "equal":
            yield TextEdit(file, start + old_from + 1, "".join(old[old_from:old_to]), "".join(new[new_from:new_to]))
