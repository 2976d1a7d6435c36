"""One model's files, read and parsed, before it is set beside the other models."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from stallproof.readers.calls.sources import SourceFiles
from stallproof.readers.calls.subject import PythonModel
from stallproof.readers.discovery import ModelFolder
from stallproof.readers.files import absolute, read_bytes, shown
from stallproof.readers.models.backends import COMPLETE_FROM_WEIGHTS, backend_of
from stallproof.readers.models.placeholder_styles import Unrendered, has_tags, with_dollar_placeholders
from stallproof.readers.models.templates import fill, names_in
from stallproof.readers.pbtxt.parse import ParsedConfig, parse_config
from stallproof.readers.pbtxt.schema import Message
from stallproof.readers.pbtxt.tokens import Misspelt, Refused
from stallproof.readers.server_args import ServerArgs
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.calls import ModelCode
from stallproof.spec.inputs.deployment import Gap, Refusal, Unknown
from stallproof.spec.inputs.settings import Settings
from stallproof.spec.results.edits import MendSlips
from stallproof.spec.triton.releases import NEWEST_KNOWN, Release


@dataclass
class ReadContext:
    """What one run reads every model with, and what it learns on the way."""

    settings: Settings
    flags: ServerArgs
    release: Release | None  # None where nothing states it
    sources: SourceFiles = field(default_factory=SourceFiles)
    code_files: set[Path] = field(default_factory=set)  # each `model.py` that was read
    used_values: set[str] = field(default_factory=set)
    warnings: dict[Path, list[str]] = field(default_factory=dict)  # by model folder
    notes: dict[str, dict[str, None]] = field(
        default_factory=dict
    )  # an assumption, and the models for which it was made

    def value_of(self, model: str, name: str) -> str | None:
        keys = [key for key in (f"{model}:{name}", name) if key in self.settings.values]
        self.used_values.update(keys)
        return self.settings.values[keys[0]] if keys else None

    def mend_of(self, file: str) -> MendSlips:
        return MendSlips(file, self.release or NEWEST_KNOWN)

    def warn(self, folder: ModelFolder, *warnings: str) -> None:
        self.warnings.setdefault(folder.path, []).extend(warnings)

    def assume(self, note: str, model: str) -> None:
        self.notes.setdefault(note, {})[model] = None


@dataclass
class ModelDraft:
    folder: ModelFolder
    file: str
    parsed: ParsedConfig
    reading: ReadContext

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def config(self) -> Message:
        return self.parsed.message

    def is_open(self, path: str) -> bool:
        """Whether a placeholder stands in this field, inside it, or for whole fields around it."""
        holding, around = self._open_paths
        return path in holding or (bool(around) and not around.isdisjoint(_enclosing(path)))

    @cached_property
    def _open_paths(self) -> tuple[set[str], set[str]]:
        holes = self.parsed.outline.holes
        holding = {path for hole in holes for path in _enclosing(hole.path)}
        return holding, {hole.path for hole in holes if not hole.field}

    def placeholders_in(self, path: str) -> list[Unknown]:
        holes = (hole for hole in self.parsed.outline.holes if hole.path == path)
        return [unknown for hole in holes for unknown in self.unknowns(hole.text, hole.line)]

    def unknowns(self, text: str, line: int | None) -> list[Unknown]:
        return [Unknown(Gap.PLACEHOLDER, name, self.file, line) for name in names_in(text)]

    def is_template(self, text: str) -> bool:
        """Whether a string from the config still has a placeholder."""
        return "$" in text and not self.reading.settings.rendered and bool(names_in(text))

    @cached_property
    def names_known(self) -> bool:
        """Whether every tensor's name, and every link between steps, is written out."""
        tops = ("", "input", "output", "ensemble_scheduling")
        outline = self.parsed.outline
        if any(not hole.field and hole.path.partition(".")[0] in tops for hole in outline.holes):
            return False
        # A string's `$` is written as an octal escape in a statement.
        templated = (each for each in outline.statements if "\\044" in each.value and "model_name" not in each.path)
        return self.reading.settings.rendered or not any(each.path.partition(".")[0] in tops for each in templated)

    @property
    def is_decoupled(self) -> bool:
        return bool(self.config.model_transaction_policy.decoupled) and not self.config.HasField("ensemble_scheduling")

    @cached_property
    def versions(self) -> tuple[int, ...]:
        """Those served, newest first. A checkout with no version folder stands for one that has version 1."""
        policy, present = self.config.version_policy, self.folder.versions or (1,)
        if self.is_open("version_policy") or not self.config.HasField("version_policy"):
            return present[:1]
        if policy.HasField("specific"):
            return tuple(sorted(set(policy.specific.versions), reverse=True))
        return present[: policy.latest.num_versions] if policy.HasField("latest") else present

    @cached_property
    def entries(self) -> dict[int, Path]:
        """The `model.py` of each served version that has one."""
        if self.config.backend != "python" and not self.is_template(self.config.backend):
            return {}
        file = self.config.default_model_filename or "model.py"
        paths = {version: self.folder.path / str(version) / file for version in self.versions}
        return {version: path for version, path in paths.items() if _is_there(path)}

    @cached_property
    def code(self) -> Mapping[int, ModelCode]:
        if not self.entries:
            return {}
        from stallproof.readers.calls.model import read_model_code

        config = self.config
        model = partial(
            PythonModel,
            self.name,
            absolute(self.folder.path),
            parameters={key: value.string_value for key, value in sorted(config.parameters.items())},
            rendered=self.reading.settings.rendered,
            decoupled=None if self.is_open("model_transaction_policy") else self.is_decoupled,
            has_batcher=config.HasField("dynamic_batching") or config.HasField("sequence_batching"),
            has_warm_up=bool(config.model_warmup),
            auto_complete=self.reading.flags.auto_complete,
        )
        sources = self.reading.sources
        self.reading.code_files.update(self.entries.values())
        return {version: read_model_code(model(absolute(path)), sources) for version, path in self.entries.items()}

    @cached_property
    def completed(self) -> bool:
        """Whether the backend may add to the config's inputs and outputs."""
        if not self.reading.flags.auto_complete or self.config.HasField("ensemble_scheduling"):
            return False
        if self.config.backend == "python":
            return not self.entries or any(_may_complete(path) for path in self.entries.values())
        return bool(self.config.backend != "pytorch")

    @cached_property
    def completed_batch_sizes(self) -> tuple[int, ...]:
        """What auto-complete can make of a `max_batch_size` of 0."""
        config, flags = self.config, self.reading.flags
        if config.max_batch_size or not flags.auto_complete:
            return ()
        # These two also infer a batch dimension from the dims of the tensors that are listed.
        inferred = config.backend in ("tensorrt", "tensorflow") and "max_batch_size" not in self.parsed.lines
        if inferred or (config.backend in COMPLETE_FROM_WEIGHTS and not (config.input and config.output)):
            return (0, flags.default_max_batch_size)
        if any(code.auto_unknown for code in self.code.values()):
            return (0, 2, 64)
        return tuple(sorted({code.auto_max_batch_size for code in self.code.values() if code.auto_max_batch_size}))

    @property
    def batch_size_open(self) -> bool:
        """Whether the `max_batch_size` in force can differ from the one written."""
        return self.is_open("max_batch_size") or (self.completed and not self.config.max_batch_size)


def read_draft(folder: ModelFolder, file: str, reading: ReadContext, refusals: list[Refusal]) -> ModelDraft:
    """Raises Refused for a config that cannot be parsed, Unrendered for such a template, or InputError."""
    data = folder.text.encode() if folder.text else read_bytes(folder.config) if folder.config else b""
    # Triton reads the bytes as they are, so it refuses a mark and takes any byte in a comment or a string.
    if (encoding := json.detect_encoding(data)) != "utf-8":
        marked = encoding == "utf-8-sig"
        cause = "the file starts with a byte order mark" if marked else f"the file is in {encoding.upper()}"
        mend = reading.mend_of(file) if marked else None
        refusals.append(Refusal("encoding", cause, "Save it as UTF-8 with no byte order mark.", 1, mend))
    text = data.decode(encoding, "surrogateescape" if encoding == "utf-8" else "replace")
    if "#" in text and "\r" in text.strip() and "\n" not in text.strip():
        cause = "its lines end in carriage returns alone, so Triton reads all that follows a # as one comment"
        reading.warn(folder, f"{file}: {cause}. Save it with LF or CRLF line ends")
    parsed = _parsed(text, folder, file, reading)
    parsed.message.backend = backend_of(parsed.message, folder)
    for token in parsed.outline.skipped:
        reading.warn(folder, f"{file}:{token.line}: {token} is newer than stallproof's schema, and was passed over")
    return ModelDraft(folder, file, parsed, reading)


def _parsed(text: str, folder: ModelFolder, file: str, reading: ReadContext) -> ParsedConfig:
    """A template that Triton would refuse as it stands may be fine once it is rendered."""
    rendered = reading.settings.rendered
    is_template = not rendered and (folder.has_template or has_tags(text))
    text = text if rendered else with_dollar_placeholders(text, folder.has_template)
    if reading.settings.values:
        text = fill(text, lambda name: reading.value_of(folder.name, name))
    try:
        return parse_config(text, file, reading.release or NEWEST_KNOWN, placeholders=not rendered)
    except Refused as refused:
        if is_template and not isinstance(refused, Misspelt):
            raise Unrendered(refused.cause, refused.line) from None
        raise


def file_of(folder: ModelFolder) -> str:
    return shown(folder.config or folder.path)


def _enclosing(path: str) -> list[str]:
    """A field's path, and that of each block around it up to the top level."""
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(len(parts) + 1)]


def _is_there(path: Path) -> bool:
    try:
        path.lstat()
    except PermissionError:
        return True
    except (OSError, ValueError):
        return False
    return True


def _may_complete(entry: Path) -> bool:
    """The method can also come from a base class or an import, so only a plain class without it rules it out."""
    try:
        source = read_bytes(entry)
    except InputError:
        return True
    return b"auto_complete_config" in source or b"class TritonPythonModel:" not in source
