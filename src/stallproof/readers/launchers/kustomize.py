"""Lays a kustomization's images and patches over the manifests that it lists."""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stallproof.readers.files import shown
from stallproof.readers.launchers.documents import documents_in, documents_of, items, mapping, mappings_in, word
from stallproof.readers.launchers.filesystems import HostFiles, text_of
from stallproof.readers.launchers.kubernetes import Manifest
from stallproof.readers.launchers.words import Word
from stallproof.spec.errors import InputError

FILE_NAMES = ("kustomization.yaml", "kustomization.yml")


def kustomized(path: Path, checkout: Path, used: set[Path], chain: tuple[Path, ...] = ()) -> list[Manifest]:
    """Adds the files that it reads to `used`, since those are then not applied as they stand."""
    if path in chain:
        raise InputError("the kustomization lists itself", shown(path))
    host = HostFiles(path.parent, checkout)
    listing = mapping(next(iter(_documents(path)), None))
    manifests: list[Manifest] = []
    for name in (*items(listing, "resources"), *items(listing, "bases")):
        if found := isinstance(name, str) and host.find(name):
            inner = next((found / file for file in FILE_NAMES if (found / file).is_file()), None)
            used.add(inner or found)
            read = kustomized(inner, checkout, used, (*chain, path)) if inner else _documents(found)
            manifests += (manifest for manifest in read if isinstance(manifest, dict))
    for target, patch in _patches(listing, host, used):
        for index, manifest in enumerate(manifests):
            if _is_target(manifest, target):
                manifests[index] = _operated(manifest, patch) if isinstance(patch, list) else _patched(manifest, patch)
    for change in items(listing, "images"):
        for node in mappings_in(manifests):
            _retag(node, change)
    return manifests


def _documents(path: Path) -> list[Any]:
    return documents_of(text_of(path), shown(path)) if path.is_file() else []


def _patches(listing: Manifest, host: HostFiles, used: set[Path]) -> Iterator[tuple[Manifest, Any]]:
    for entry in (
        each for key in ("patchesStrategicMerge", "patches", "patchesJson6902") for each in items(listing, key)
    ):
        text = entry if isinstance(entry, Word) else word(entry, "path") or word(entry, "patch")
        if text and "\n" not in text and (file := host.find(text)):
            used.add(file)
            patches = _documents(file)
        else:
            patches = documents_in(text) if text else []
        for patch in patches:
            own = {"kind": word(patch, "kind"), "name": word(patch, "metadata", "name")}
            if isinstance(patch, dict | list):
                yield mapping(entry, "target") or own, patch


def _is_target(manifest: Manifest, target: Manifest) -> bool:
    kind, name = word(target, "kind"), word(target, "name")
    return kind in (None, manifest.get("kind")) and name in (None, word(manifest, "metadata", "name"))


def _patched(node: Any, patch: Any) -> Any:
    """A strategic merge: lists of named items merge by name, and other lists are replaced."""
    if isinstance(node, dict) and isinstance(patch, dict):
        return node | {key: _patched(node.get(key), value) for key, value in patch.items()}
    if isinstance(node, list) and isinstance(patch, list) and all(word(item, "name") for item in (*node, *patch)):
        return list(_patched(*({item["name"]: item for item in each} for each in (node, patch))).values())
    return patch


def _operated(manifest: Manifest, operations: list[Any]) -> Manifest:
    """A JSON patch. An operation that does not fit is one that kustomize itself refuses."""
    for operation in operations:
        *way, last = (part.replace("~1", "/") for part in (word(operation, "path") or "").split("/")[1:] or [""])
        kind, value = word(operation, "op"), mapping(operation).get("value")
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            node: Any = manifest
            for part in way:
                node = node[int(part) if isinstance(node, list) else part]
            key = (len(node) if last == "-" else int(last)) if isinstance(node, list) else last
            if kind == "remove":
                del node[key]
            elif kind == "add" and isinstance(node, list):
                node.insert(int(key), value)
            elif kind in ("add", "replace"):
                node[key] = copy.copy(value) if isinstance(value, dict | list) else value
    return manifest


def _retag(node: Manifest, change: object) -> None:
    image = word(node, "image") or ""
    name = re.sub(r"[:@][^/]*$", "", image)
    new_name, new_tag = word(change, "newName"), word(change, "newTag")
    if image and name == word(change, "name"):
        tag = f":{new_tag}" if new_tag else image.removeprefix(name)
        node["image"] = Word(f"{new_name or name}{tag}", (new_tag or node["image"]).place)
