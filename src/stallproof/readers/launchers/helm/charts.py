"""Pairs each chart with the values files that are written for it, and renders it with each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from stallproof.readers.files import shown
from stallproof.readers.launchers.documents import documents_of, mapping, merged, word
from stallproof.readers.launchers.filesystems import text_of
from stallproof.readers.launchers.helm.render import ChartRenderer
from stallproof.readers.launchers.helm.syntax import TemplateNode, parse_template
from stallproof.readers.launchers.kubernetes import Manifest
from stallproof.spec.errors import InputError

CHART_FILE = "Chart.yaml"
_STARTS_CONTAINERS = re.compile(r"containers:|predictor:|kind: *ConfigMap|kind: *(Deployment|StatefulSet)")


def values_in(path: Path) -> dict[str, Any]:
    return mapping(next(iter(documents_of(text_of(path), shown(path))), None)) if path.is_file() else {}


@dataclass
class Chart:
    folder: Path

    @cached_property
    def about(self) -> dict[str, Any]:
        return values_in(self.folder / CHART_FILE)

    @cached_property
    def values(self) -> dict[str, Any]:
        """Its own, under those that a parent chart gives it."""
        own, parent = values_in(self.folder / "values.yaml"), self.folder.parent.parent
        if self.folder.parent.name != "charts" or not (parent / CHART_FILE).is_file():
            return own
        above = Chart(parent).values
        given = mapping(above, word(self.about, "name") or self.folder.name)
        return merged(own, given | {"global": mapping(above, "global")})

    @cached_property
    def sources(self) -> dict[Path, str]:
        paths = sorted((self.folder / "templates").rglob("*"))
        return {path: text_of(path) for path in paths if path.suffix in (".yaml", ".yml", ".tpl") and path.is_file()}

    @cached_property
    def templates(self) -> dict[Path, list[TemplateNode]]:
        wanted = (path for path, text in self.sources.items() if "define" in text or _STARTS_CONTAINERS.search(text))
        return {path: parse_template(self.sources[path], shown(path)) for path in wanted}

    def takes(self, values: dict[str, Any], file: Path) -> bool:
        """Whether a file is values for this chart: it is in its folder, or it sets mostly keys that the chart has."""
        given, own = (
            {(key, inner) for key in each for inner in (None, *mapping(each, key))} for each in (values, self.values)
        )
        return file.parent == self.folder or 3 * len(given & own) > 2 * len(given)

    def manifests(self, values: dict[str, Any], failures: list[InputError]) -> Iterator[Manifest]:
        """A template that does not render to YAML adds to `failures`, and the others are still read."""
        about = {key[:1].upper() + key[1:]: value for key, value in self.about.items() if key}
        release = {"Name": "release", "Namespace": "default", "Service": "Helm"}
        renderer = ChartRenderer({"Values": values, "Chart": about, "Release": release}, self.templates.values())
        for path, nodes in self.templates.items():
            if not path.name.startswith("_") and _STARTS_CONTAINERS.search(self.sources[path]):
                try:
                    rendered = renderer.render(nodes)
                    # A line that is one unknown stands for keys that are not known, such as a library chart's labels.
                    text = re.sub("(?m)^ *\ue000[^\ue001]*\ue001 *$", "", rendered.text)
                    yield from filter(None, map(mapping, documents_of(text, shown(path), rendered.locate)))
                except InputError as error:
                    failures += [] if "kind: ConfigMap" in self.sources[path] else [error]
