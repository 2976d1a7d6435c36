"""Reads all the launchers of a checkout together, since one builds the image or holds the script that another runs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from stallproof.readers.file_kinds import FileKind, kind_of
from stallproof.readers.files import absolute, shown
from stallproof.readers.launchers import compose, docker_cli, kustomize
from stallproof.readers.launchers.containers import Container, Launch, is_server, launch_of, launches_of
from stallproof.readers.launchers.dockerfile import Build
from stallproof.readers.launchers.documents import documents_of, mapping, merged, word
from stallproof.readers.launchers.filesystems import HostFiles, text_of
from stallproof.readers.launchers.helm.charts import CHART_FILE, Chart, values_in
from stallproof.readers.launchers.helm.values import containers_in_values
from stallproof.readers.launchers.images import Images, nearest
from stallproof.readers.launchers.kubernetes import Cluster, Manifest
from stallproof.readers.launchers.makefile import as_script
from stallproof.readers.launchers.shell import Command, Shell
from stallproof.readers.launchers.shell_syntax import first_error_line
from stallproof.readers.launchers.words import unknown
from stallproof.readers.unread import text_or_nothing
from stallproof.spec.errors import InputError
from stallproof.spec.results.servers import Place

LIMITER_FLAG = "--rate-limit"
_TRITON = re.compile(r"(?i)triton|--model-(repo|store)")
_STARTS_TRITON = re.compile(r"tritonserver|--model-(repo|store)")

Started = tuple[Container, list[Launch]]  # a container, and the servers that it starts


def find_launches(files: Mapping[Path, Path]) -> list[Launch]:
    """`files` gives each file's checkout, outside which nothing is read."""
    reader = _LauncherReader(files)
    for path in sorted(files):
        with reader.reading(path):
            reader.read(path, text_of(path))
    return reader.launches()


@dataclass
class _LauncherReader:
    checkouts: Mapping[Path, Path]
    images: Images = field(default_factory=Images)
    compose_files: dict[Path, compose.ComposeFiles] = field(default_factory=dict)  # by checkout
    services: dict[tuple[Path, str], compose.Service] = field(default_factory=dict)
    commands: dict[Path, list[Command]] = field(default_factory=dict)  # of each script, as run on the host
    manifests: dict[Path, list[Manifest]] = field(default_factory=dict)
    config_maps: list[Path] = field(default_factory=list)
    values_files: dict[Path, str] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)
    used: set[Path] = field(default_factory=set)  # files that another launcher runs or builds on
    in_containers: set[Path] = field(default_factory=set)  # scripts that a container runs
    unreadable: list[Launch] = field(default_factory=list)

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """A launcher that cannot be read starts a server of which nothing is known."""
        try:
            yield
        except (InputError, RecursionError) as error:
            cause = str(error) if isinstance(error, InputError) else "it is nested too deeply"
            if _STARTS_TRITON.search(text_or_nothing(path)) or path.name == CHART_FILE:
                note = f"it cannot be read ({cause})"
                self.unreadable.append(
                    Launch(Place(shown(path), 1), flags=(unknown("flags"),), notes=(note,), is_unread=True)
                )

    def host(self, path: Path) -> HostFiles:
        return HostFiles(path.parent, self.checkouts[path])

    def read(self, path: Path, text: str) -> None:
        kind = kind_of(path.name)
        if kind is FileKind.DOCKERFILE:
            self.images.dockerfiles.append(Build(path, self.host(path)))
        elif kind in (FileKind.SCRIPT, FileKind.MAKEFILE):
            self.read_script(path, as_script(text) if kind is FileKind.MAKEFILE else text)
        elif path.name == CHART_FILE:
            self.charts.append(Chart(path.parent))
        elif any((above.parent / CHART_FILE).is_file() for above in path.parents if above.name == "templates"):
            return
        elif path.name in kustomize.FILE_NAMES:
            listed: set[Path] = set()  # they stand alone if this file cannot be read
            self.manifests[path] = kustomize.kustomized(path, self.checkouts[path], listed)
            self.used |= listed
        elif re.search(r"""(?m)^["']?services["']?:""", text) and not path.name.startswith("values"):
            self.read_compose(path)
        elif not re.search(r"""(?m)^(- +| {0,4}\{?")?kind"?:""", text):
            self.values_files |= {path: text} if path.suffix in (".yaml", ".yml", ".gotmpl") else {}
        elif "InferenceService" in text or (_TRITON.search(text) and re.search(r"containers|tritonserver", text)):
            self.manifests[path] = list(filter(None, map(mapping, documents_of(_without_actions(text), shown(path)))))
        elif "ConfigMap" in text:
            self.config_maps.append(path)

    def read_script(self, path: Path, text: str) -> None:
        shell = Shell(self.host(path))
        self.commands[path] = shell.commands_of_script(path, text)
        self.used |= shell.scripts.keys() - {path}
        for command in self.commands[path]:
            for names, build in docker_cli.builds_of(command, self.host(path)):
                self.built_as(names, build)
        words = (word for command in self.commands[path] for word in command.words)
        if (
            LIMITER_FLAG in text
            and (line := first_error_line(shell.scripts[path]))
            and not any(LIMITER_FLAG in word for word in words)
        ):
            raise InputError(f"its syntax is not understood, and {LIMITER_FLAG} may be lost with it", shown(path), line)

    def read_compose(self, path: Path) -> None:
        checkout = self.checkouts[path]
        files = self.compose_files.setdefault(checkout, compose.ComposeFiles(checkout))
        for name, service in files.services(path).items():
            self.services[path, name] = service
            if build := compose.build_of(service, checkout):
                self.built_as([word(service, "image") or ""], build)

    def built_as(self, names: Sequence[str], build: Build) -> None:
        for name in filter(None, names):
            self.images.tag(name, build)

    def launches(self) -> list[Launch]:
        started = [*self.of_compose(), *self.of_docker_run(), *self.of_manifests(), *self.of_charts()]
        started += self.of_dockerfiles()
        found = [launch for _, launches in started for launch in launches]
        waiting = [container for container, launches in started if launches and not launches[0].flags_from]
        for path, commands in self.commands.items():
            own = (each for each in commands if absolute(Path(each.place.file)) not in self.in_containers)
            found += (self.by_hand(each, path, waiting) for each in own if _runs_server(each) and path not in self.used)
        return list(dict.fromkeys([*found, *self.unreadable]))

    def started(self, container: Container) -> Started:
        return container, list(launches_of(container, self.in_containers))

    def of_compose(self) -> Iterator[Started]:
        for (path, name), service in self.services.items():
            checkout = self.checkouts[path]
            if (path, name) not in self.compose_files[checkout].bases:
                with self.reading(path):
                    yield self.started(compose.container_of(service, checkout, self.images))

    def of_docker_run(self) -> Iterator[Started]:
        for path in [path for path in self.commands if path not in self.used]:
            with self.reading(path):
                for command in self.commands[path]:
                    yield from map(self.started, docker_cli.containers_of(command, self.host(path), self.images))

    def of_manifests(self) -> Iterator[Started]:
        applied = {path: manifests for path, manifests in self.manifests.items() if path not in self.used}
        others = [manifest for manifests in applied.values() for manifest in manifests]
        if "configMap" in repr(others):  # as a volume, configMapRef or configMapKeyRef
            for path in self.config_maps:
                with self.reading(path):
                    others += filter(None, map(mapping, documents_of(text_of(path), shown(path))))
        for path, manifests in applied.items():
            with self.reading(path):
                yield from self.of_cluster(manifests, others, path) or self.of_values(manifests)

    def of_cluster(self, manifests: Sequence[Manifest], others: Sequence[Manifest], path: Path) -> list[Started]:
        cluster = Cluster([*manifests, *others], self.host(path), self.images)
        return [self.started(container) for manifest in manifests for container in cluster.containers(manifest)]

    def of_values(self, values: object) -> list[Started]:
        is_runtime = any("ServingRuntime" in (word(each, "kind") or "") for each in _listed(values))
        return [] if is_runtime else [self.started(each) for each in containers_in_values(values, self.images)]

    def of_charts(self) -> Iterator[Started]:
        loose = dict(self.values_files)
        charts = [chart for chart in self.charts if self.is_of_triton(chart)]
        defaults: set[tuple[object, ...]] = set()
        for chart in charts:
            loose.pop(chart.folder / "values.yaml", None)
            with self.reading(chart.folder / CHART_FILE):
                for container, launches in self.of_chart(chart, {}, None):
                    defaults |= {(chart.folder, each.release, each.flags, each.gpus) for each in launches}
                    yield container, launches
        for path, text in loose.items():
            is_values = "values" in path.relative_to(self.checkouts[path]).as_posix().lower()
            below = path.parent / "values.yaml" if is_values else path
            if "tritonserver" not in text + text_or_nothing(below) and not (is_values and charts):
                continue
            with self.reading(path):
                values = values_in(path)
                fitting = ((chart.folder / CHART_FILE, chart) for chart in charts if chart.takes(values, path))
                if len(takers := nearest(fitting, path)) != 1:
                    yield from self.of_values(merged(values_in(below), values))
                    continue
                for container, found in self.of_chart(takers[0], values, path):
                    # A file that changes nothing of the server starts no other.
                    new = [one for one in found if (takers[0].folder, one.release, one.flags, one.gpus) not in defaults]
                    yield container, new

    def is_of_triton(self, chart: Chart) -> bool:
        with self.reading(chart.folder / "values.yaml"):
            own = (text_or_nothing(chart.folder / name) for name in (CHART_FILE, "values.yaml"))
            return any(map(_TRITON.search, own)) or any(map(_TRITON.search, chart.sources.values()))
        return False

    def of_chart(self, chart: Chart, given: Manifest, given_in: Path | None) -> Iterator[Started]:
        """A server that a values file configures is shown at that file."""
        values = merged(chart.values, given)
        failures: list[InputError] = []
        started = self.of_cluster(list(chart.manifests(values, failures)), [], chart.folder / CHART_FILE)
        has_subchart = any(each.folder.parent.parent == chart.folder for each in self.charts)
        if not any(found for _, found in started) and not has_subchart:
            started = self.of_values(values)
            if failures and not started:
                raise failures[0]
            if failures:
                note = f"its chart could not be rendered ({failures[0]}), so only its values were read"
                started = [
                    (container, [_with_open_flags(each, note) for each in found]) for container, found in started
                ]
        for container, found in started:
            yield container, [replace(each, place=Place(shown(given_in), 1)) if given_in else each for each in found]

    def of_dockerfiles(self) -> list[Started]:
        """Those whose image nothing here runs, with the arguments that a build gives them."""
        builds = [build for tagged in self.images.tagged.values() for build in tagged]
        named = {build.dockerfile for build in builds}
        started = []
        for build in [*builds, *(build for build in self.images.dockerfiles if build.dockerfile not in named)]:
            if build.dockerfile not in self.images.used:
                with self.reading(build.dockerfile):
                    image = self.images.built(build, use=False)
                    started += [(build.dockerfile, self.started(image))] if image else []
        return [each for dockerfile, each in started if dockerfile not in self.images.used]

    def by_hand(self, command: Command, script: Path, waiting: Sequence[Container]) -> Launch:
        """A script that starts the server itself is taken to run in the nearest container that starts none."""
        launch = launch_of(command, self.host(script))
        around = nearest(((absolute(Path(each.place.file)), each) for each in waiting), script)
        if launch.release or len({container.release for container in around}) != 1:
            return launch
        container = around[0]
        inside = launch_of(command, container.files, container.gpus)
        return replace(
            inside if any(folders for _, folders in inside.repositories) else replace(launch, gpus=inside.gpus),
            release=container.release,
            notes=(f"it is taken to run in the container of {container.place}",),
        )


def _with_open_flags(launch: Launch, note: str) -> Launch:
    return replace(launch, flags=(*launch.flags, unknown("flags")), notes=(*launch.notes, note))


def _runs_server(command: Command) -> bool:
    return is_server(command) and len(command.words) > 1


def _listed(node: object) -> list[object]:
    return node if isinstance(node, list) else [node]


def _without_actions(text: str) -> str:
    """A manifest for another tool to fill, with each `{{ name }}`, and each `${NAME}` in an image, as an unknown."""
    text = re.sub(r"\{\{[- ]*([^{}\n]*?)[- ]*\}\}", lambda match: unknown(match[1]), text)
    text = re.sub("(?m)^ *(\ue000[^\ue001]*\ue001|\\{%.*%\\}) *$", "", text)
    return re.sub(
        r"(?m)^(.*\bimage:.*)$", lambda line: re.sub(r"\$\{?(\w+)\}?", lambda name: unknown(name[1]), line[0]), text
    )
