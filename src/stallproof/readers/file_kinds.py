"""Tells by a file's name, and then by a few words in it, whether it can matter. Most files of a tree cannot."""

import mmap
import os
import re
from enum import Enum, auto

from stallproof.readers.files import decode
from stallproof.readers.monitoring.files import SUFFIXES, WORDS
from stallproof.spec.errors import MAX_FILE_BYTES

CONFIG = "config.pbtxt"
_TEMPLATE = r"(?:template|tmpl|tpl|j2|jinja2?|in)"
CONFIG_TEMPLATE = re.compile(
    rf"config\.pbtxt[._-]{_TEMPLATE}|config[._-]{_TEMPLATE}\.pbtxt|{_TEMPLATE}[._-]config\.pbtxt", re.IGNORECASE
)
# A config's own syntax, which YAML, JSON and code that only name these fields do not have.
CONFIG_SIGNS = (
    re.compile(r"\b(?:dynamic_batching|sequence_batching|ensemble_scheduling)\s*\{"),
    re.compile(r"\binstance_group\s*(?::\s*\[\s*\{|[\[{])"),
    re.compile(r"\bdata_type: *TYPE_[A-Z0-9]+,?\s+(?:dims|format):"),
    re.compile(r'\b(?:backend|platform): *\\?"'),
    re.compile(r"(?<![\"'])\bmax_batch_size *: *[\d${#%]"),
)
SERVER_PROGRAMS = ("tritonserver", "tritonserver.exe", "launch_triton_server.py")
CONTAINER_PROGRAMS = ("docker", "podman", "nerdctl", "nvidia-docker")
_FIRST_READ = 65_536


class FileKind(Enum):
    CONFIG = auto()
    DOCUMENT = auto()  # YAML or JSON, or a template of it
    DOCKERFILE = auto()
    SCRIPT = auto()
    MAKEFILE = auto()
    PYTHON = auto()


_BY_SUFFIX = {
    **{suffix[1:]: FileKind.DOCUMENT for suffix in SUFFIXES},
    **dict.fromkeys(("sh", "bash", "slurm", "sbatch"), FileKind.SCRIPT),
    **dict.fromkeys(("makefile", "mk"), FileKind.MAKEFILE),
    "py": FileKind.PYTHON,
}
_TEXT_FORMATS = frozenset({"prototxt", "textproto", "txtpb", "txt"})
_BACKUPS = ("bak", "orig", "old", "rej", "swp", "md", "dockerignore")
_CONFIG_WORDS = ("_batch", "instance_group", "ensemble_scheduling", "TYPE_")
_LAUNCH_WORDS = ("riton", "RITON", "--model-", *(f"{program} " for program in CONTAINER_PROGRAMS))
_DOCUMENT_WORDS = ("services", "ConfigMap", "apiVersion", "resources", "image", "args", "Args")
_WORDS_OF = {
    FileKind.DOCUMENT: (*WORDS, *_CONFIG_WORDS, *_LAUNCH_WORDS[:3], *_DOCUMENT_WORDS),
    FileKind.SCRIPT: (*_LAUNCH_WORDS, *_CONFIG_WORDS),
    FileKind.MAKEFILE: _LAUNCH_WORDS,
    FileKind.PYTHON: ("riton", "dynamic_batching", "instance_group", "data_type: TYPE_"),
}
_PATTERNS = {kind: re.compile("|".join(map(re.escape, words)).encode()) for kind, words in _WORDS_OF.items()}
# What makes a file past the size limit a query or a config, and not data that merely names a metric.
_OVERSIZED = re.compile(rb"""(?:expr|uery)["']?\s*:[^\0]{0,300}$""")


def kind_of(name: str) -> FileKind | None:
    lower = name.lower()
    suffix = lower.rpartition(".")[2]
    if ".pbtxt" in lower or (suffix in _TEXT_FORMATS and "config" in lower):
        return None if suffix in _BACKUPS or lower.endswith("~") else FileKind.CONFIG
    if kind := _BY_SUFFIX.get(suffix):
        return kind
    return (
        FileKind.DOCKERFILE if ("dockerfile" in lower or "containerfile" in lower) and suffix not in _BACKUPS else None
    )


def can_matter(path: str, kind: FileKind) -> bool:
    """True also for a file that cannot be read, so that its reader says so."""
    # A chart's values can change a server by any key at all.
    if kind not in _PATTERNS or (path.endswith((".yaml", ".yml")) and "values" in path[-100:]):
        return True
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, _FIRST_READ)
            if len(data) == _FIRST_READ:
                if os.fstat(descriptor).st_size > MAX_FILE_BYTES:
                    return kind is FileKind.DOCUMENT and _holds_a_query(descriptor)
                data += os.read(descriptor, MAX_FILE_BYTES)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return True
    if b"\0" in data[:4]:
        data = decode(data, "replace").encode()
    if len(data) > 1_000:  # then one search a word is quicker than one pattern
        return any(word.encode() in data for word in _WORDS_OF[kind])
    return bool(_PATTERNS[kind].search(data))


def _holds_a_query(descriptor: int) -> bool:
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        at = 0
        for _ in range(100):
            if (at := content.find(b"nv_inference_", at + 1)) < 0:
                return False
            if _OVERSIZED.search(content[max(0, at - 320) : at]):
                return True
    return False


def config_signs(text: str) -> int:
    return sum(bool(sign.search(text)) for sign in CONFIG_SIGNS)
