"""Replaces one string in the text of a YAML or JSON file, however it is quoted, escaped and wrapped.

The old and the new string are compared word by word. Words that both have stay as the file writes them, with the line
breaks and comments between them. Only the others are written anew, with the escapes of the string's own quotes.
"""

import json
import re
from collections.abc import Callable
from difflib import SequenceMatcher

from stallproof.readers.editing.config import CannotEdit

_WORD = re.compile(r"""(#[^\n]*)|"(?:\\.|[^"\\])*"|<<.*?>>|\{\{.*?\}\}|[\w.$:]+|\S""")
_SPACE = r"(?:\s|\\+[nrt ]|\\\r?\n)"
_NEEDS_QUOTES = re.compile(r"""^[-?:,\[\]{}#&*!|>'"%@`]|: | #|:$""")


def with_string(text: str, line: int, old: str, new: str) -> str:
    old_words, new_words = (list(_WORD.finditer(each)) for each in (old, new))
    spans = _spans(text, line, [word[0] for word in old_words])
    # A comment inside the query is left where it is.
    spans = [span for span, word in zip(spans, old_words, strict=True) if not word[1]]
    old_words, new_words = ([word for word in words if not word[1]] for words in (old_words, new_words))
    if not spans:
        raise CannotEdit
    start, end = spans[0][0], spans[-1][1]
    escaped = _escaping(text[max(0, start - 2_000) : start], new)
    if not escaped:
        return text[:start] + json.dumps(" ".join(new.split()), ensure_ascii=False) + text[end:]
    before, after = ([word[0] for word in words] for words in (old_words, new_words))
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for kind, old_from, old_to, new_from, new_to in reversed(matcher.get_opcodes()):
        if kind == "equal":
            continue
        # The stretch between the two words that stay, or the string's ends.
        left, right = spans[old_from - 1][1] if old_from else start, spans[old_to][0] if spans[old_to:] else end
        written = new[
            new_words[new_from - 1].end() if new_from else 0 : new_words[new_to].start() if new_words[new_to:] else None
        ]
        written = re.sub(r"\s*\n\s*", " ", _WORD.sub(lambda word: "" if word[1] else word[0], written))
        written = (written if old_from else written.lstrip()) if spans[old_to:] else written.rstrip()
        gaps = [text[spans[n - 1][1] : spans[n][0]] for n in range(max(old_from, 1), min(old_to + 1, len(spans)))]
        text = text[:left] + _with_breaks(written, gaps, old_from > 0, escaped) + text[right:]
    return text


def _with_breaks(written: str, gaps: list[str], follows_a_word: bool, escaped: Callable[[str], str]) -> str:
    """New words in the place of old ones, with the line breaks that stood before, between and after those."""
    breaks = list(filter(_breaks, gaps))
    kept = "".join(gap for gap in breaks if "#" in gap) or "".join(breaks[:1])
    if not kept:
        return escaped(written)
    # A line is best broken before an operator, and else after the brackets that close what came before.
    closers = len(written) - len(written.lstrip(")]}")) if follows_a_word and _breaks(gaps[0]) else len(written)
    at = operator.start() if (operator := re.search(r"\s[-+*/]\s", written)) else closers
    return escaped(written[:at].rstrip()) + kept + escaped(written[at:].lstrip())


def _breaks(gap: str) -> bool:
    return "\n" in gap or "\\n" in gap


def _spans(text: str, line: int, words: list[str]) -> list[tuple[int, int]]:
    """Where the words stand, as a whole string that starts on this line or just after it."""
    spelt = (f"({''.join(map(_spellings, word))})" for word in words)
    whole = rf"""(?<![^\s"'n]){f"{_SPACE}*?".join(spelt)}(?={_SPACE}*?(?:\\*["']|[,}}\]#\r\n]|\Z))"""
    start = sum(len(each) + 1 for each in text.split("\n", line)[: line - 1])
    if not (match := re.compile(whole).search(text, start)):
        raise CannotEdit
    return [match.span(group) for group in range(1, len(words) + 1)]


def _spellings(char: str) -> str:
    if char.isspace():
        return f"{_SPACE}+?"
    if char.isascii() and (char.isalnum() or char == "_"):
        return char
    plain = "'{1,2}" if char == "'" else r"\\+?" if char == "\\" else rf"\\*{char}" if char in '"/' else re.escape(char)
    return rf"(?:{plain}|\\+u(?i:{ord(char):04x}))"


def _escaping(before: str, new: str) -> Callable[[str], str] | None:
    """How text is written in the string that opens at the end of `before`. None if it must be put in quotes."""
    if quote := re.search(rf"""(\\*)(["']){_SPACE}*\Z""", before):
        if quote[2] == "'":
            return lambda part: part.replace("'", "''")
        # JSON in a JSON string has its quotes escaped once more.
        return lambda part: _in_json(_in_json(part)) if quote[1] else _in_json(part)
    is_block = re.search(r"[|>][-+\d]*[ \t]*(?:#.*)?\r?\n(?:\s*#.*\n)*\s*\Z", before)
    in_flow = re.search(r"[{\[][^}\]\n]*\Z", before)
    return str if is_block or not (in_flow or _NEEDS_QUOTES.search(" ".join(new.split()))) else None


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
