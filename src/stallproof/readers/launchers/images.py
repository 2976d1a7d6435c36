"""Finds what an image's name stands for: NVIDIA's own image, or one that the checkout builds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from stallproof.readers.files import absolute, shown
from stallproof.readers.launchers.containers import Container
from stallproof.readers.launchers.dockerfile import Build, built_image
from stallproof.readers.launchers.words import RELEASE_NUMBER, Word, readable, unknowns_in

Item = TypeVar("Item")

_NVIDIA_TAG = re.compile(r"-(py3|pyt|tf2|trtllm|vllm)")
_BESIDE_THE_SERVER = re.compile(r"client|sdk|exporter|proxy|gateway|router|frontend|\b(api|ui|app)\b")


def nearest(items: Iterable[tuple[Path, Item]], file: Path) -> list[Item]:
    """Those in the smallest folder that holds this file and any of them."""
    listed = list(items)
    for folder in file.parents:
        if inside := [item for path, item in listed if path.is_relative_to(folder)]:
            return inside
    return []


def split_name(image: str) -> tuple[str, str]:
    """The last part of the repository, and the tag."""
    name, _, tag = image.partition("@")[0].rpartition("/")[2].partition(":")
    return name, tag


def is_nvidias(image: str) -> bool:
    """Whether it is Triton's image, from any registry."""
    name, tag = split_name(image)
    return name.endswith("tritonserver") or ("triton" in name and bool(_NVIDIA_TAG.search(tag)))


@dataclass
class Images:
    dockerfiles: list[Build] = field(default_factory=list)  # each as it is built with no arguments
    tagged: dict[tuple[str, str], list[Build]] = field(default_factory=dict)  # by the name that a build gives
    used: set[Path] = field(default_factory=set)  # the Dockerfiles whose image some launcher runs or builds on
    _building: set[Path] = field(default_factory=set)

    def tag(self, image: str, build: Build) -> None:
        name, tag = split_name(image)
        self.tagged.setdefault((name, tag or "latest"), []).append(build)

    def built(self, build: Build, use: bool = True) -> Container | None:
        if build.dockerfile in self._building:
            return None
        self._building.add(build.dockerfile)
        try:
            image = built_image(build, self.named)
        finally:
            self._building.remove(build.dockerfile)
        self.used.update([build.dockerfile] if use else [])
        return image

    def named(self, image: Word) -> Container:
        name, tag = split_name(image)
        builds = ((build.dockerfile, build) for build in self.tagged.get((name, tag or "latest"), ()))
        for build in nearest(builds, absolute(Path(image.place.file))):
            if found := self.built(build):
                return found
        if not is_nvidias(image) or "sdk" in tag:
            whole = unknowns_in(name) and not tag
            return Container(image.place, notes=(f"its image is {readable(image)}",) if whole else ())
        number = RELEASE_NUMBER.match(tag.removeprefix("v").removeprefix("r"))
        notes = () if number else (f"the image {readable(image)} names no release",)
        return Container(image.place, True, number and Word(number[0], image.place), notes=notes)

    def to_run(self, image: Word, starts_triton: bool) -> Container:
        """A name of the user's own that nothing here builds is taken for the nearest Dockerfile of Triton."""
        found, (name, tag) = self.named(image), split_name(image)
        seems_triton = starts_triton or ("triton" in name and not _BESIDE_THE_SERVER.search(name))
        is_own = "nvidia/tritonserver" not in image and (name, tag or "latest") not in self.tagged
        if not (seems_triton and is_own) or "sdk" in tag:
            return found
        built = ((build.dockerfile, self.built(build, use=False)) for build in self.dockerfiles)
        fitting = [(path, (path, each)) for path, each in built if each and each.is_triton]
        candidates = nearest(fitting, absolute(Path(image.place.file)))
        candidates = [(path, each) for path, each in candidates if found.release in (None, each.release)]
        if len(candidates) == 1:
            path, only = candidates[0]
            self.used.add(path)
            return replace(only, notes=(*only.notes, f"{readable(image)} is taken to be built from {shown(path)}"))
        if found.release:
            return found
        releases = {each.release for _, each in candidates}
        if len(releases) == 1 and None not in releases:
            note = f"{readable(image)} is taken to have the release of every Dockerfile near it"
            return replace(found, is_triton=True, release=releases.pop(), notes=(note,))
        return replace(found, notes=found.notes or (f"the image {readable(image)} names no release",))
