"""Reads the containers of Kubernetes workloads of any kind, and KServe's services and runtimes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stallproof.readers.launchers.containers import Container, names_repository
from stallproof.readers.launchers.documents import items, mapping, mappings_in, merged, place_of_key, word
from stallproof.readers.launchers.filesystems import HostFiles, Mount, joined
from stallproof.readers.launchers.images import Images
from stallproof.readers.launchers.words import Word, unknown, unknowns_in

Manifest = dict[str, Any]

_RUNTIMES = ("ServingRuntime", "ClusterServingRuntime")
_GPU_RESOURCE = re.compile(r"nvidia\.com/(gpu|mig-.*)")
_KSERVE_MODELS = "/mnt/models"
# KServe gives these formats to Triton where the service names no runtime.
_TRITON_FORMATS = ("triton", "tensorrt", "onnx")


@dataclass
class Cluster:
    """Manifests that can name each other."""

    manifests: Sequence[Manifest]
    host: HostFiles
    images: Images

    def containers(self, manifest: Manifest) -> Iterator[Container]:
        kind, predictor = manifest.get("kind"), mapping(manifest, "spec", "predictor")
        if kind == "InferenceService" and (spec := self._predictor(predictor)):
            yield self._container(spec, predictor)
        elif kind not in _RUNTIMES or not self._is_used(manifest):
            for pod in mappings_in(manifest):
                specs = (spec for spec in items(pod, "containers") if word(spec, "image"))
                yield from (self._container(spec, pod) for spec in specs)

    def _named(self, kinds: Sequence[str], name: str | None) -> Manifest:
        fitting = (each for each in self.manifests if each.get("kind") in kinds)
        return next((each for each in fitting if name and word(each, "metadata", "name") == name), {})

    def _is_used(self, runtime: Manifest) -> bool:
        name = word(runtime, "metadata", "name")
        return any(name and word(each, "spec", "predictor", "model", "runtime") == name for each in self.manifests)

    def _predictor(self, predictor: Mapping[str, Any]) -> Manifest | None:
        """The container that KServe makes: the runtime's, with the service's keys over it and its arguments after."""
        model = mapping(predictor, "triton") or mapping(predictor, "model")
        runtime = word(model, "runtime")
        own = next(iter(items(self._named(_RUNTIMES, runtime), "spec", "containers")), None)
        chosen = "triton" in runtime if runtime else word(model, "modelFormat", "name") in _TRITON_FORMATS
        if not model or not (isinstance(own, dict) or chosen or "triton" in predictor):
            return None
        place = place_of_key(predictor, "triton", "model")
        stock = {"image": Word("tritonserver", place), "args": [Word(f"--model-store={_KSERVE_MODELS}", place)]}
        base = own if isinstance(own, dict) else stock
        spec = merged(base, model) | {key: [*items(base, key), *items(model, key)] for key in ("args", "env")}
        if (version := word(model, "runtimeVersion")) and not word(model, "image"):
            spec["image"] = Word(f"{re.sub(r':[^/]*$', '', word(spec, 'image') or '')}:{version}", version.place)
        if storage := word(model, "storageUri"):
            spec["args"] = [Word(each.replace(_KSERVE_MODELS, storage), each.place) for each in _words(spec, "args")]
        return spec | {"place": place} if word(spec, "image") else None

    def _container(self, spec: Manifest, pod: Mapping[str, Any]) -> Container:
        name: Word = spec["image"]
        environment, closed = self._environment(spec)
        entrypoint, command = (
            [_filled(each, environment) for each in _words(spec, key)] for key in ("command", "args")
        )
        image = self.images.to_run(name, names_repository([*entrypoint, *command]))
        place = spec.get("place") or place_of_key(spec, "image")
        return replace(
            image.running(tuple(entrypoint) or None, tuple(command), (command or entrypoint or [name])[-1].place),
            place=place,
            environment={**image.environment, **environment},
            closed=closed,
            folder=joined(image.folder, word(spec, "workingDir") or "."),
            files=image.files.with_volumes(list(self._volumes(spec, pod))),
            gpus=gpus_in(mapping(spec, "resources")),
        )

    def _environment(self, spec: Manifest) -> tuple[dict[str, str], bool]:
        """The variables, and whether they are all here."""
        sources = [self._config_map(word(each, "configMapRef", "name")) for each in items(spec, "envFrom")]
        environment: dict[str, str] = {name: value for source in sources for name, value in source.items()}
        for entry in items(spec, "env"):
            name, reference = word(entry, "name") or "", mapping(entry, "valueFrom", "configMapKeyRef")
            if mapping(entry, "valueFrom"):
                data = self._config_map(word(reference, "name"))
                environment[name] = data.get(word(reference, "key") or "", unknown(name))
            else:
                environment[name] = _filled(value, environment) if (value := word(entry, "value")) else ""
        return environment, all(sources)

    def _config_map(self, name: str | None) -> dict[str, Word]:
        data = mapping(self._named(["ConfigMap"], name), "data")
        return {key: value for key, value in data.items() if isinstance(value, Word)}

    def _volumes(self, spec: Manifest, pod: Mapping[str, Any]) -> Iterator[Mount]:
        volumes = {word(volume, "name"): volume for volume in items(pod, "volumes")}
        for mount in items(spec, "volumeMounts"):
            volume, target = volumes.get(word(mount, "name")), joined("/", word(mount, "mountPath") or unknown("path"))
            part, files = word(mount, "subPath"), self._config_map(word(volume, "configMap", "name"))
            if host_path := word(volume, "hostPath", "path"):
                yield Mount(target, self.host.find(joined(host_path, part or ".")))
            else:
                yield Mount(target, files.get(part or ""))
                yield from (Mount(joined(target, name), text) for name, text in files.items() if not part)


def _words(spec: Manifest, key: str) -> list[Word]:
    return [each for each in items(spec, key) if isinstance(each, Word)]


def _filled(text: Word, environment: Mapping[str, str]) -> Word:
    """Kubernetes fills `$(NAME)`. A lower-case name that it lacks is a shell's command, and is left to the shell."""

    def value(match: re.Match[str]) -> str:
        return environment.get(match[1], unknown(match[1]) if match[1].isupper() else match[0])

    return Word(re.sub(r"(?<!\$)\$\((\w+)\)", value, text), text.place)


def gpus_in(resources: Mapping[str, Any]) -> Word | None:
    for section in ("limits", "requests"):
        for name, count in mapping(resources, section).items():
            if _GPU_RESOURCE.fullmatch(name or "") and isinstance(count, Word):
                return count if count.isdecimal() or unknowns_in(count) else Word(unknown(count), count.place)
    return None
