"""Which of a model's files can reach Triton's API, told from their text without parsing them.

A file *reaches* the API if it imports Triton's module, sends a request or changes `sys.path`, or imports a file that
does. Any other file is a *helper*, such as a table of names or a copy of a library. A helper can make a call only
through a request or a callback that it is handed, so the reader need not follow it far.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from stallproof.readers.calls.sources import find_module, searchable_text

_SEARCH_PATH = (
    rb"sys\.path\s*(?:\.\s*(?:append|insert|extend)|\+=|=[^=]|\[[^]\n]*\]\s*=[^=])|addsitedir|sys\s+import.*\bpath\b"
)
_API = re.compile(rb"python_backend_utils|InferenceRequest|\.exec\(|async_exec|" + _SEARCH_PATH)
_SENDING = re.compile(rb"InferenceRequest|\.exec\(|async_exec")
_SERVER_USE = re.compile(b"|".join([_SENDING.pattern, rb"load_model|is_model_ready", _SEARCH_PATH]))
_COMPUTED_IMPORT = re.compile(rb"import_module|__import__|spec_from_file_location|run_path")
_IMPORT = re.compile(rb"(?:\bfrom[ \t]+(\.*)[ \t]*([\w.]*)[ \t]+)?\bimport\b[ \t]*(\([^)]*\)|(?:\\\r?\n|[^\n#;])*)")
_DOTTED_NAME = re.compile(rb"(?:^|[,(\n])\s*([\w.]+)")


class Reach:
    """It looks up imports in `search_path` as that is when asked, since the code that is read may add to it."""

    def __init__(self, entry: Path, search_path: list[Path]) -> None:
        self._entry = entry
        self._search_path = search_path
        self._folders = len(search_path)
        self._imports: dict[Path, list[Path]] = {}
        self._found: dict[tuple[re.Pattern[bytes], Path], bool] = {}

    def is_helper(self, file: Path) -> bool:
        return file != self._entry and not self._leads_to(_API, file)

    def may_send(self, file: Path) -> bool:
        return self._leads_to(_SENDING, file)

    def may_use_server(self, file: Path) -> bool:
        """Whether it may call or load a model, itself or through code that only following it would find."""
        return self._leads_to(_SERVER_USE, file) or self.computes_imports(file)

    def computes_imports(self, file: Path) -> bool:
        return self._leads_to(_COMPUTED_IMPORT, file)

    def _leads_to(self, words: re.Pattern[bytes], start: Path) -> bool:
        if self._folders != len(self._search_path):
            self._folders, self._imports, self._found = len(self._search_path), {}, {}
        if (words, start) not in self._found:
            self._search(words, start)
        return self._found[words, start]

    def _search(self, words: re.Pattern[bytes], start: Path) -> None:
        seen, pending = {start}, [start]
        while pending:
            file = pending.pop()
            if self._found.get((words, file)) is False:
                continue
            text = searchable_text(file)
            if text is None or words.search(text):  # one that cannot be read may hold anything
                self._found[words, start] = True
                return
            if file not in self._imports:
                self._imports[file] = list(self._imported_by(file, text))
            pending += (other for other in dict.fromkeys(self._imports[file]) if other not in seen)
            seen.update(self._imports[file])
        self._found.update({(words, file): False for file in seen})

    def _imported_by(self, file: Path, text: bytes) -> Iterator[Path]:
        for dots, package, names in dict.fromkeys(_IMPORT.findall(text)):
            for name in _DOTTED_NAME.findall(names) or [b""]:
                parts = [part for part in (package + b"." + name).decode().split(".") if part]
                if dots and len(dots) <= len(file.parents):
                    folder = file.parents[len(dots) - 1]
                    yield folder / "__init__.py"
                    yield from _modules_along(parts, [folder])
                elif parts and parts[0] not in sys.stdlib_module_names:
                    yield from _modules_along(parts, self._search_path)


def _modules_along(parts: list[str], folders: list[Path]) -> Iterator[Path]:
    """The files that `import a.b.c` runs."""
    for part in parts:
        file = find_module(part, folders)
        if file is None:
            return
        yield file
        folders = [file.parent] if file.name == "__init__.py" else []
