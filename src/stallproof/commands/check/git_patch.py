"""Writes edited files and copied models as a patch for `git apply`."""

import difflib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from stallproof.readers.editing.files import exact_bytes, exact_text, lines_of


def patch_of(texts: Mapping[str, str], copies: Mapping[str, str]) -> bytes:
    """`texts` has each edited file's new text. `copies` has the config of each new model, and that of its original."""
    lines: list[str] = []
    for file in sorted(texts.keys() - copies.keys()):
        name = _relative(Path(file).resolve(), Path.cwd())
        lines += _hunks(exact_text(file), texts[file], name, name)
    # They come last, since git would take a plain header that follows theirs for a part of it.
    for config, original in sorted(copies.items()):
        lines += _copied_model(Path(original), Path(config), texts.get(config))
    return exact_bytes("".join(lines))


def _copied_model(original: Path, config: Path, text: str | None) -> Iterator[str]:
    """Git copies each file itself, so weights add nothing to the patch. These paths start at the checkout's top."""
    top = next((folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists()), Path.cwd())
    source, target = original.parent.resolve(), config.parent.resolve()
    for path in sorted(source.rglob("*")):
        inside = path.relative_to(source)
        if (path.is_file() or path.is_symlink()) and {"__pycache__", ".git"}.isdisjoint(inside.parts):
            old, new = _relative(path, top), _relative(target / inside, top)
            yield f"diff --git {_quoted(f'a/{old}')} {_quoted(f'b/{new}')}\n"
            yield f"copy from {_quoted(old)}\ncopy to {_quoted(new)}\n"
            if inside == Path(original.name) and text is not None:
                yield from _hunks(exact_text(str(original)), text, old, new)


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _hunks(before: str, after: str, old_name: str, new_name: str) -> Iterator[str]:
    """Git puts a tab after a bare name that has a space."""
    names = (_quoted(f"a/{old_name}"), _quoted(f"b/{new_name}"))
    old, new = (name + "\t" * (" " in name and not name.startswith('"')) for name in names)
    for line in difflib.unified_diff(lines_of(before), lines_of(after), old, new):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    """As git writes a name: in quotes with octal escapes, if it must."""
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in os.fsencode(name))
    return f'"{"".join(escaped)}"'
