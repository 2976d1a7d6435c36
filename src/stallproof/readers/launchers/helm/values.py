"""Reads a server from values alone, for a chart that is not in the checkout: Triton's image, and the keys beside it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from stallproof.readers.launchers.containers import Container, names_repository
from stallproof.readers.launchers.documents import documents_in, mapping, mappings_in, word
from stallproof.readers.launchers.images import Images, is_nvidias
from stallproof.readers.launchers.kubernetes import gpus_in
from stallproof.readers.launchers.words import Word, unknown

_FLAG_KEYS = re.compile(r"(?i).*(args|arguments|flags|command|options)")
_GPU_KEYS = re.compile(r"(?i)(num_?)?gpus?(_?count)?")
_REPOSITORY_KEYS = re.compile(r"(?i)model_?(repository|store)(_?(path|uri|url))?")


def containers_in_values(node: object, images: Images, around: Mapping[str, Any] | None = None) -> Iterator[Container]:
    """`around` is the mapping whose other keys configure the image, where that is not the one that names it."""
    if isinstance(node, dict) and (image := _image(node)):
        yield _container(image, around or node, images)
        return
    for key, inner in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if key == "values" and isinstance(inner, Word) and "triton" in inner:  # as Argo CD holds them
            inner = documents_in(inner)
        yield from containers_in_values(inner, images, node if isinstance(node, dict) and key == "image" else None)


def _image(node: Mapping[str, Any]) -> Word | None:
    for key, name in node.items():
        if isinstance(name, Word) and re.search(r"(?i)image|repo|name", key or "") and re.fullmatch(r"\S+", name):
            tag = word(node, "tag") or word(node, "imageTag") or word(node, "version")
            image = Word(f"{name}:{tag}", tag.place) if tag and not re.search(r":[^/]*$", name) else name
            if is_nvidias(image) and ":" in image and not name.startswith("/"):
                return image
    return None


def _container(image: Word, scope: Mapping[str, Any], images: Images) -> Container:
    lines: list[Word] = []
    repositories: list[Word] = []
    gpus = None
    for node in (scope, *(value for key, value in scope.items() if isinstance(value, dict) and _is_near(key))):
        for key, value in sorted(node.items(), key=lambda pair: pair[0] != "command"):
            words = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, Word)]
            lines += [*words, *_as_flags(value)] if _FLAG_KEYS.fullmatch(key or "") else []
            repositories += words if _REPOSITORY_KEYS.fullmatch(key or "") else []
            if words and _GPU_KEYS.fullmatch(key or "") and words[0].isdecimal():
                gpus = words[0]
        gpus = next(filter(None, map(gpus_in, mappings_in(node.get("resources")))), gpus)
    script = " ".join(line.strip() for line in lines if not re.fullmatch(r"(\S*/)?(ba)?sh|-\w*c", line))
    if not names_repository(lines):
        script += "".join(f" --model-repository={path}" for path in repositories)
    # The chart makes flags from such keys, in a way that its values do not show.
    names = (name for node in mappings_in(scope) for name in node if name)
    if "--rate-limit" not in script and any(re.search(r"(?i)rate.?limit", name) for name in names):
        script += f" {unknown('flags')}"
    if script and "tritonserver" not in re.split(r"\s--", f" {script}")[0]:
        script = f"tritonserver {script}"
    container = images.named(image)
    start = (lines or repositories or [image])[-1].place
    return replace(container.running(None, ("sh", "-c", script) if script else None, start), gpus=gpus)


def _as_flags(node: object) -> list[Word]:
    pairs = ((name, value) for name, value in mapping(node).items() if name and isinstance(value, Word))
    return [
        Word(f"--{name.lstrip('-')}={value}", value.place) for name, value in pairs if re.fullmatch(r"[a-z-]+", name)
    ]


def _is_near(key: str | None) -> bool:
    return bool(re.search(r"(?i)image|server|triton|model|container|deployment", key or ""))
