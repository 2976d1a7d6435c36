"""Watches a server for some seconds."""

import datetime
import logging
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from stallproof.readers.live.address import Address
from stallproof.readers.live.configs import config_path, without_secrets
from stallproof.readers.live.connection import Connection, NoReply
from stallproof.readers.live.metrics import parse_metrics
from stallproof.readers.live.stats import STATS_PATH, name_of, parse_stats
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.live import ModelKey, ModelMetrics, ModelStats, ServerSample, ServerWatch

log = logging.getLogger(__name__)

_SAMPLES_A_SECOND = 4
_MOST_GAPS = 120  # between samples: a longer watch samples less often
_CONFIGS_SECONDS = 30  # for one pass over all the configs
_MOST_FAILURES = 3  # of one endpoint, after which it is left alone
_GOLDEN_RATIO = 0.618034


def sample_times(seconds: float) -> list[float]:
    """Unevenly spaced, so that traffic which comes in regular bursts is not always seen at one phase."""
    gaps = max(2, min(_MOST_GAPS, round(seconds * _SAMPLES_A_SECOND)))
    inner = (index + (index * _GOLDEN_RATIO % 1 - 0.5) / 2 for index in range(1, gaps))
    return [0, *(place * seconds / gaps for place in inner), seconds]


def watch_server(
    server: Address, metrics: Address, headers: Mapping[str, str], seconds: float, sampled: Callable[[], None]
) -> ServerWatch:
    """`sampled` is called once for each of `sample_times`. The headers go to no other host than the server's."""
    same_host = metrics.parts.hostname == server.parts.hostname
    with Connection(headers) as to_server, Connection(headers if same_host else {}) as to_metrics:
        return Watcher(server, to_server, metrics, to_metrics).watch(seconds, sampled)


class Watcher:
    def __init__(self, server: Address, to_server: Connection, metrics: Address, to_metrics: Connection) -> None:
        self._server, self._to_server = server, to_server
        self._metrics, self._to_metrics = metrics, to_metrics
        self._last_stats: dict[ModelKey, ModelStats] = {}
        self._metrics_failures: list[str] = []
        self._unread_configs: dict[str, str] = {}

    def watch(self, seconds: float, sampled: Callable[[], None]) -> ServerWatch:
        version = self._version()
        before = self._configs({key.name for key in self._stats()})
        started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        samples, interruption = self._samples(seconds, sampled)
        names = {key.name for key in self._last_stats}
        after = {} if interruption else self._configs(names)
        configs = {name: config for name, config in (before | after).items() if name in names}
        return ServerWatch(
            url=str(self._server),
            version=version,
            started=started,
            samples=tuple(samples),
            last_stats=self._last_stats,
            configs=configs,
            reconfigured=tuple(name for name in after if _scheduling(before.get(name)) != _scheduling(after[name])),
            unread_configs={
                name: self._unread_configs.get(name, "it was loaded while the server was watched")
                for name in sorted(names - configs.keys())
            },
            metrics_problem=next(iter(self._metrics_failures), None),
            interruption=interruption,
        )

    def _version(self) -> str:
        address = self._server.below("/v2")
        log.info("reading %s", address)
        try:
            about = self._to_server.json(address)
        except NoReply as error:
            if error.status in (400, 404, 405):
                raise InputError(f"{error.cause}, so this is not Triton's HTTP port", str(address)) from None
            raise
        # The name says nothing: `--id` sets it.
        extensions = about.get("extensions") if isinstance(about, dict) else None
        if not isinstance(about, dict) or not isinstance(extensions, list) or "statistics" not in extensions:
            raise InputError("this is not Triton, or one built without statistics", str(address))
        return name_of(str(about.get("version", "")))[:40]

    def _stats(self) -> dict[ModelKey, ModelStats]:
        address = self._server.below(STATS_PATH)
        self._last_stats = parse_stats(self._to_server.json(address), str(address))
        return self._last_stats

    def _configs(self, names: Collection[str]) -> dict[str, dict[str, Any]]:
        log.info("reading the configs of %d models", len(names))
        configs, deadline = {}, time.monotonic() + _CONFIGS_SECONDS
        for name in sorted(names):
            address = self._server.below(config_path(name))
            if time.monotonic() > deadline:
                self._unread_configs[name] = f"reading the configs took over {_CONFIGS_SECONDS} s"
                continue
            try:
                configs[name] = without_secrets(self._to_server.json(address), names, str(address))
            except InputError as error:
                self._unread_configs[name] = error.cause
        return configs

    def _samples(self, seconds: float, sampled: Callable[[], None]) -> tuple[list[ServerSample], str | None]:
        """With them, what kept the last one from being read, if anything did."""
        log.info("watching %s and %s for %g s", self._server, self._metrics, seconds)
        samples, interruption = [self.sample()], None
        start, times = samples[0].at_s, sample_times(seconds)
        sampled()
        for due in times[1:]:
            late = time.monotonic() - start - due
            if late < seconds / len(times) or due == seconds:  # a slow server gets fewer samples, not a longer watch
                time.sleep(max(0, -late))
                try:
                    samples.append(self.sample())
                    interruption = None
                except InputError as error:
                    interruption = str(error)
            sampled()
        return [ServerSample(round(s.at_s - start, 4), s.totals, s.metrics) for s in samples], interruption

    def sample(self) -> ServerSample:
        """Its time is the monotonic clock's, halfway through the reading of the statistics."""
        address, asked = self._server.below(STATS_PATH), time.monotonic()
        document = self._to_server.json(address)
        at_s = (asked + time.monotonic()) / 2
        self._last_stats = parse_stats(document, str(address))
        return ServerSample(at_s, {key: stats.totals for key, stats in self._last_stats.items()}, self._read_metrics())

    def _read_metrics(self) -> dict[ModelKey, ModelMetrics]:
        if len(self._metrics_failures) < _MOST_FAILURES:
            asked = time.monotonic()
            try:
                found = parse_metrics(self._to_metrics.get(self._metrics), str(self._metrics))
                return {key: each for key, each in found.items() if key in self._last_stats}
            except InputError as error:
                # One slow failure is as bad as all: another would take the time that the statistics need.
                self._metrics_failures += [str(error)] * (_MOST_FAILURES if time.monotonic() > asked + 1 else 1)
        return {}


def _scheduling(config: Mapping[str, Any] | None) -> object:
    """Which parameters are kept depends on the other models, so they say nothing of a reload."""
    return config and {name: value for name, value in config.items() if name != "parameters"}
