"""What a report says of each server that a launcher starts."""

import shlex

from stallproof.commands.check.finding_blocks import gpu_text
from stallproof.reports.document.fields import Json
from stallproof.reports.document.words import listed, sentence
from stallproof.spec.results.servers import LaunchedServer, Place


def server_text(server: LaunchedServer) -> str:
    def source(place: Place | None) -> str:
        if place is None:
            return "as you set it"
        return f"line {place.line}" if place.file == server.place.file else f"`{place}`"

    release = f"Triton {server.triton_version} ({source(server.version_from)})"
    parts = [release if server.triton_version else "a release that is not stated"]
    if server.server_args:
        parts.append(f"{shlex.join(server.server_args)} ({source(server.args_from)})")
    parts.append(f"{gpu_text(server.gpus)} ({source(server.gpus_from)})" if server.gpus_from else "")
    loads = f" loads {listed(server.repositories, 4)}" if server.repositories else ""
    notes = "".join(f" Note: {sentence(note)}" for note in server.notes)
    return f"The server of `{server.place}`{loads}: {'; '.join(filter(None, parts))}.{notes}"


def server_fields(server: LaunchedServer) -> Json:
    sources = {"triton_version": server.version_from, "server_args": server.args_from, "gpus": server.gpus_from}
    return {
        "file": server.place.file,
        "line": server.place.line,
        "triton_version": server.triton_version,
        "server_args": server.server_args,
        "gpus": server.gpus,
        "repositories": server.repositories,
        "sources": {name: place and place._asdict() for name, place in sources.items()},
        "notes": server.notes,
    }
