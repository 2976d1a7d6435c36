"""Models' statistics, from wherever a user has them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from stallproof.readers.files import shown
from stallproof.readers.live.address import Address, is_url, parse_headers
from stallproof.readers.live.recording import is_recording, parse_recording
from stallproof.readers.live.stats import STATS_PATH, parse_stats
from stallproof.readers.strict_json import read_json
from stallproof.spec.inputs.live import ModelKey, ModelStats


def read_stats(source: str, headers: Iterable[str] | Mapping[str, str] = ()) -> Mapping[ModelKey, ModelStats]:
    """`source` is a server's URL, a saved reply of its `/v2/models/stats`, or a recording of `diagnose`."""
    if is_url(source):
        from stallproof.readers.live.connection import Connection

        address = Address.of_server(source).below(STATS_PATH)
        with Connection(parse_headers(headers)) as connection:
            return parse_stats(connection.json(address), str(address))
    document, file = read_json(Path(source)), shown(Path(source))
    return parse_recording(document, file).last_stats if is_recording(document) else parse_stats(document, file)
