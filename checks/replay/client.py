"""Sends timed requests and reloads to the server, and notes what becomes of each request."""

import json
import selectors
import time
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException

from stallproof.checks.replay.server import Server
from stallproof.spec.inputs.scenario import Observation, Outcome, Reload, Request

REFUSALS = {"timeout expired": Outcome.TIMEOUT, "maximum queue size": Outcome.QUEUE_FULL}
RELOAD_SECONDS = 120


@dataclass(frozen=True)
class Pause:
    """From this moment, these of the server's threads stand still, and no others."""

    at_ms: float
    threads: tuple[int, ...]


@dataclass
class Recording:
    observed: dict[str, Observation] = field(default_factory=dict)
    lag_ms: float = 0  # the most by which a request was sent late, or a stand-in woke late
    cut_short_ms: float | None = None


class Client:
    """One pass of traffic, on a clock of its own."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._waiting = selectors.DefaultSelector()
        self._spare: list[HTTPConnection] = []
        self._recording = Recording()
        self._zero = 0.0

    def play(
        self,
        events: Sequence[Request | Reload | Pause],
        until_ms: float,
        *,
        off_the_clock: Collection[Reload] = (),
        hold_until_ms: float = 0,
    ) -> Recording:
        """Returns at `until_ms`, or once all is answered. No execution ends before `hold_until_ms`."""
        requests = [event for event in events if isinstance(event, Request)]
        self._recording.observed = {request.id: Observation(Outcome.PENDING) for request in requests}
        try:
            # A reload would block the connections that share its thread.
            if not any(isinstance(event, Reload) for event in events):
                self._spare = [self._server.connect() for _ in requests]
            self._zero = time.monotonic() + 0.002
            for event in sorted(events, key=lambda event: event.at_ms):
                if event.at_ms > until_ms:
                    break
                self._collect(self._moment(event.at_ms), to_the_end=True)
                if isinstance(event, Request):
                    self._send(event, self._moment(hold_until_ms))
                elif isinstance(event, Reload):
                    self._reload(event, event in off_the_clock)
                else:
                    self._server.pause(event.threads)
            self._collect(self._moment(until_ms))
            self._server.check_alive()
        except (OSError, HTTPException) as error:
            raise self._server.lost(error) from None
        finally:
            for connection in self._spare + [key.data[1] for key in self._waiting.get_map().values()]:
                connection.close()
            self._waiting.close()
        return self._recording

    def _moment(self, at_ms: float) -> float:
        return self._zero + at_ms / 1000

    def _send(self, request: Request, hold_until: float) -> None:
        repository = self._server.repository
        path = f"/v2/models/{repository.aliases[request.model]}/infer"
        self._post(request, path, repository.request_body(request, hold_until))
        self._note_lag(time.monotonic() - self._moment(request.at_ms))

    def _reload(self, reload: Reload, off_the_clock: bool) -> None:
        repository = self._server.repository
        repository.write_config(reload.model, reload.instances)
        self._post(reload, f"/v2/repository/models/{repository.aliases[reload.model]}/load", b"{}")
        if off_the_clock:
            self._collect(time.monotonic() + RELOAD_SECONDS)
            self._zero = time.monotonic() - reload.at_ms / 1000

    def _post(self, event: Request | Reload, path: str, body: bytes) -> None:
        connection = self._spare.pop() if self._spare else self._server.connect()
        connection.request("POST", path, body)
        self._waiting.register(connection.sock, selectors.EVENT_READ, (event, connection))

    def _collect(self, deadline: float, *, to_the_end: bool = False) -> None:
        while (left := deadline - time.monotonic()) > 0 and (to_the_end or self._waiting.get_map()):
            if left < 0.001:  # finer than the selector can time
                time.sleep(left)
                return
            for key, _ in self._waiting.select(min(left - 0.001, 1)):
                event, connection = key.data
                self._waiting.unregister(key.fileobj)
                with closing(connection):
                    response = connection.getresponse()
                    self._note_answer(event, response.status, response.read())

    def _note_answer(self, event: Request | Reload, status: int, body: bytes) -> None:
        said = body.decode(errors="replace")
        if isinstance(event, Reload):
            if status != 200:
                raise self._server.failure(f"Triton refused to reload {event.model}", said)
        elif status == 200:
            start, end, batch_size, overslept = json.loads(body)["outputs"][0]["data"][:4]
            start_ms, end_ms = (round((moment - self._zero) * 1000) for moment in (start, end))
            self._recording.observed[event.id] = Observation(Outcome.OK, start_ms, end_ms, int(batch_size))
            self._note_lag(overslept)
        elif outcome := next((outcome for words, outcome in REFUSALS.items() if words in said), None):
            self._recording.observed[event.id] = Observation(outcome)
        else:
            raise self._server.failure(f"Triton failed request {event.id}", said)

    def _note_lag(self, seconds: float) -> None:
        self._recording.lag_ms = max(self._recording.lag_ms, seconds * 1000)
