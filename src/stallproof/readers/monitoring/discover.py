"""Decides which files are worth parsing, and reads those."""

import mmap
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from stallproof.readers.files import decode, read_bytes, shown
from stallproof.readers.monitoring.documents import Scalar
from stallproof.readers.monitoring.files import CONTEXT_WORDS, HELM_SUFFIXES, OTHER_LANGUAGES, QUERY_WORDS
from stallproof.readers.monitoring.scraping import monitors_in_template
from stallproof.readers.monitoring.shapes import HELM_ACTION, QUERY_KEY, Finder, has_triton_query
from stallproof.readers.own_output import is_own_output
from stallproof.spec.errors import MAX_FILE_BYTES, InputError, LimitError
from stallproof.spec.inputs.monitoring import PREFIX, TRITON_PREFIX, Consumer, Monitoring, Obstacle, Unread

_MANIFEST = re.compile(r"^kind:", re.MULTILINE)
_TRITON_NAME = re.compile(r"(?:(?<![\w-])|(?<=\\n))nv_[a-z.(]")  # the last two start a pattern on metric names


def read_monitoring(files: Sequence[Path], named: Collection[Path]) -> Monitoring:
    """A file that the user named must be readable. Any other is parsed only if its text shows that it matters."""
    reader = _Reader(frozenset(named))
    for path in files:
        reader.offer(path)
    return reader.finish()


class _Reader:
    def __init__(self, named: frozenset[Path]) -> None:
        self._named = named
        self._found = Monitoring()
        self._waiting: dict[Path, str] = {}  # files that matter only if they read or serve another file's query
        self._failed: list[tuple[Unread, str]] = []

    def offer(self, path: Path) -> None:
        source = self._text(path)
        if path.suffix in OTHER_LANGUAGES:
            self._leave_unread(shown(path), source, Obstacle.OTHER_LANGUAGE)
        elif path in self._named or _may_query_triton(source):
            self._parse(path, source)
        elif _has_any(source, CONTEXT_WORDS) or (_has_any(source, QUERY_WORDS) and QUERY_KEY.search(source)):
            self._waiting[path] = source

    def finish(self) -> Monitoring:
        found = self._found
        recorded: set[str] = set()
        while new := self._recorded_from(recorded):
            recorded |= new
            self._parse_waiting(recorded)
        if found.queries or found.adapter_rules:
            self._parse_waiting(CONTEXT_WORDS)
        found.passed_over = sum(len(QUERY_KEY.findall(source)) for source in self._waiting.values())
        found.unread += [unread for unread, text in self._failed if has_triton_query(text) or _has_any(text, recorded)]
        return found

    def _recorded_from(self, known: set[str]) -> set[str]:
        """Further names that are recorded from Triton's metrics, or from the known names."""
        rules = (query for query in self._found.queries if query.consumer is Consumer.RECORD)
        return {rule.name for rule in rules if _TRITON_NAME.search(rule.text) or _has_any(rule.text, known)} - known

    def _parse_waiting(self, words: Collection[str]) -> None:
        for path in [path for path, source in self._waiting.items() if _has_any(source, words)]:
            self._parse(path, self._waiting.pop(path))

    def _text(self, path: Path) -> str:
        try:
            if (
                path not in self._named
                and path.is_file()
                and path.stat().st_size > MAX_FILE_BYTES
                and not _names_triton(path)
            ):
                return ""  # a tokenizer or a data set
            data = read_bytes(path)
        except (InputError, OSError) as error:
            if path in self._named or isinstance(error, LimitError):
                raise
            self._found.warnings.append(f"Not searched for queries: {error}")
            return ""
        return "" if path not in self._named and is_own_output(data) else decode(data, "replace")

    def _parse(self, path: Path, source: str) -> None:
        file = shown(path)
        helm = HELM_ACTION.search(source)
        # Values files hold template actions in strings, and are no templates for that.
        in_a_chart = _MANIFEST.search(source) or "templates" in path.parts[-3:]
        if (helm and in_a_chart) or (path.suffix in HELM_SUFFIXES and "{{" in source):
            self._template(file, source)
            return
        try:
            Finder(self._found, file).read(Scalar(source, literal=True))
        except LimitError:
            raise
        except InputError as error:
            if helm or ("{{" in source and path.suffix != ".json" and _braces_near(source, error.line)):
                self._template(file, source)
            elif path in self._named:
                raise
            else:
                self._failed.append((Unread(file, error.line, Obstacle.BROKEN, error.cause), source))

    def _template(self, file: str, source: str) -> None:
        self._leave_unread(file, source, Obstacle.HELM_TEMPLATE)
        self._found.monitors += monitors_in_template(source, file)

    def _leave_unread(self, file: str, source: str, obstacle: Obstacle) -> None:
        query = has_triton_query(source)
        self._failed.append((Unread(file, query and source.count("\n", 0, query.end()) + 1, obstacle), source))


def _may_query_triton(source: str) -> bool:
    return TRITON_PREFIX in source and bool(
        _TRITON_NAME.search(source) and (_has_any(source, QUERY_WORDS) or has_triton_query(source))
    )


def _has_any(source: str, words: Collection[str]) -> bool:
    return any(word in source for word in words)


def _braces_near(source: str, line: int | None) -> bool:
    return any("{{" in text for text in source.split("\n")[max(0, (line or 0) - 2) : line])


def _names_triton(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(PREFIX.encode()) >= 0
