"""Sends timed requests and reloads to the server, and notes what becomes of each request."""

import selectors
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from heapq import heappop, heappush
from http.client import HTTPConnection, HTTPException
from itertools import count

from stallproof.checks.replay.repository import SeenExecution
from stallproof.checks.replay.server import Server, ServerEnded
from stallproof.spec.inputs.scenario import Observation, Outcome, Reload, Request, StepObservation

# Over HTTP, only Triton's words tell its refusals apart.
REFUSALS = {
    "timeout expired": Outcome.TIMEOUT,
    "timeout of the corresponding sequence": Outcome.TIMEOUT,
    "maximum queue size": Outcome.QUEUE_FULL,
    "must specify": Outcome.REFUSED,
}
RELOAD_SECONDS = 120
DYING_SECONDS = 10  # a server that has crashed first writes out its stack
LOOK_SECONDS = 0.25  # between looks at whether the server lives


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
    crash: str | None = None  # how the server ended, if it did


class Client:
    """One pass of traffic, on a clock of its own."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._waiting = selectors.DefaultSelector()
        self._spare: list[HTTPConnection] = []
        self._recording = Recording()
        self._zero = 0.0
        self._due: list[tuple[float, int, Request | Reload | Pause]] = []  # a heap, by time and then by order
        self._order = count()
        self._followers: dict[str, list[Request]] = defaultdict(list)  # by the request whose answer they wait for

    def play(
        self,
        events: Sequence[Request | Reload | Pause],
        until_ms: float,
        *,
        off_the_clock: Collection[Reload] = (),
        hold_until_ms: float = 0,
        expect_crash: bool = False,
    ) -> Recording:
        """Returns at `until_ms`, or once all is answered. No execution ends before `hold_until_ms`."""
        requests = [event for event in events if isinstance(event, Request)]
        self._recording.observed = {request.id: Observation(Outcome.PENDING) for request in requests}
        for event in events:
            if isinstance(event, Request) and event.after is not None:
                self._followers[event.after].append(event)
            else:
                heappush(self._due, (event.at_ms, next(self._order), event))
        try:
            # A reload would block the connections that share its thread.
            if not any(isinstance(event, Reload) for event in events):
                self._spare = [self._server.connect() for _ in requests]
            self._zero = time.monotonic() + 0.002
            for at_ms, event in self._as_they_fall_due(until_ms):
                if isinstance(event, Request):
                    self._send(event, at_ms, self._moment(hold_until_ms))
                elif isinstance(event, Reload):
                    self._reload(event, event in off_the_clock)
                else:
                    self._server.pause(event.threads)
            self._server.check_alive(wait_seconds=DYING_SECONDS if expect_crash else 0)
        except ServerEnded as ended:
            self._note_crash(ended)
        except (OSError, HTTPException) as error:
            self._note_lost_connection(error)
        finally:
            for connection in self._spare + [key.data[1] for key in self._waiting.get_map().values()]:
                connection.close()
            self._waiting.close()
        return self._recording

    def _as_they_fall_due(self, until_ms: float) -> Iterator[tuple[float, Request | Reload | Pause]]:
        """Notes the answers meanwhile, each of which may make another request due."""
        while True:
            more_to_come = bool(self._due) and self._due[0][0] <= until_ms
            left = self._moment(self._due[0][0] if more_to_come else until_ms) - time.monotonic()
            if more_to_come and left <= 0:
                at_ms, _, event = heappop(self._due)
                yield at_ms, event
            elif more_to_come or (left > 0 and self._waiting.get_map()):
                self._collect(left)
            else:
                return

    def _note_lost_connection(self, error: Exception) -> None:
        try:
            self._server.check_alive(wait_seconds=DYING_SECONDS if self._server.can_crash else 1)
        except ServerEnded as ended:
            self._note_crash(ended)
        else:
            raise self._server.failure(f"lost touch with Triton ({error})") from None

    def _note_crash(self, ended: ServerEnded) -> None:
        if not self._server.can_crash:
            raise self._server.failure(f"Triton {ended.how} during the replay") from None
        self._recording.crash = ended.how
        for name, seen in self._recording.observed.items():
            if seen.outcome is Outcome.PENDING:
                self._recording.observed[name] = Observation(Outcome.CRASHED)

    def _moment(self, at_ms: float) -> float:
        return self._zero + at_ms / 1000

    def _in_ms(self, moment: float) -> int:
        return round((moment - self._zero) * 1000)

    def _send(self, request: Request, at_ms: float, hold_until: float) -> None:
        repository = self._server.repository
        path = f"/v2/models/{repository.aliases[request.model]}/infer"
        self._post(request, path, repository.request_body(request, hold_until))
        self._note_lag(time.monotonic() - self._moment(at_ms))

    def _reload(self, reload: Reload, off_the_clock: bool) -> None:
        repository = self._server.repository
        repository.write_config(reload.model, reload.instances)
        self._post(reload, f"/v2/repository/models/{repository.aliases[reload.model]}/load", b"{}")
        if off_the_clock:
            deadline = time.monotonic() + RELOAD_SECONDS
            while self._waiting.get_map() and time.monotonic() < deadline:
                self._collect(LOOK_SECONDS)
            self._zero = time.monotonic() - reload.at_ms / 1000

    def _post(self, event: Request | Reload, path: str, body: bytes) -> None:
        connection = self._spare.pop() if self._spare else self._server.connect()
        connection.request("POST", path, body)
        self._waiting.register(connection.sock, selectors.EVENT_READ, (event, connection))

    def _collect(self, seconds: float) -> None:
        """Waits for the next answers, for at most this long."""
        if seconds < 0.001:  # finer than the selector can time
            time.sleep(seconds)
            return
        ready = self._waiting.select(min(seconds - 0.001, LOOK_SECONDS))
        for key, _ in ready:
            event, connection = key.data
            self._waiting.unregister(key.fileobj)
            with closing(connection):
                response = connection.getresponse()
                self._note_answer(event, response.status, response.read())
        if not ready:
            self._server.check_alive()

    def _note_answer(self, event: Request | Reload, status: int, body: bytes) -> None:
        if isinstance(event, Reload):
            if status != 200:
                raise self._server.failure(f"Triton refused to reload {event.model}", body.decode(errors="replace"))
            return
        now = time.monotonic()
        self._recording.observed[event.id] = self._observation(event, status, body, now)
        for follower in self._followers.pop(event.id, ()):
            heappush(self._due, (max(follower.at_ms, (now - self._zero) * 1000), next(self._order), follower))

    def _observation(self, request: Request, status: int, body: bytes, now: float) -> Observation:
        is_ensemble = self._server.system.models[request.model].ensemble is not None
        if status == 200:
            executions = self._server.repository.executions_in(body)
            self._note_lag(max(execution.overslept for execution in executions))
            if is_ensemble:
                return Observation(
                    Outcome.OK, end_ms=self._in_ms(now), steps=self._step(request.model, iter(executions)).steps
                )
            (seen,) = executions
            return Observation(Outcome.OK, self._in_ms(seen.start), self._in_ms(seen.end), int(seen.batch_size))
        said = body.decode(errors="replace")
        outcome = next((outcome for words, outcome in REFUSALS.items() if words in said), None)
        if is_ensemble and (outcome or "in ensemble" in said):
            return Observation(Outcome.FAILED, end_ms=self._in_ms(now))
        if outcome is None:
            raise self._server.failure(f"Triton failed request {request.id}", said)
        return Observation(outcome)

    def _step(self, model: str, executions: Iterator[SeenExecution]) -> StepObservation:
        if ensemble := self._server.system.models[model].ensemble:
            return StepObservation(steps=tuple(self._step(step.model, executions) for step in ensemble.steps))
        seen = next(executions)
        return StepObservation(self._in_ms(seen.start), int(seen.batch_size))

    def _note_lag(self, seconds: float) -> None:
        self._recording.lag_ms = max(self._recording.lag_ms, seconds * 1000)
