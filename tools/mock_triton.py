"""Triton's read-only endpoints on loopback, with models that follow a script. For the tests and the benchmark."""

import contextlib
import json
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

_OTHER_COUNTERS = ("count", "exec_count", *(f"{stage}_duration_us" for stage in ("request", "queue", "compute_infer")))


@dataclass
class MockModel:
    """Its counters. A script changes them, and the config, between reads."""

    config: dict[str, Any] = field(default_factory=dict)
    answers: int = 100
    pending: int = 0
    sizes: int = 1  # batch sizes that have run
    execution_ns: int = 10_000_000

    def stats(self, name: str) -> dict[str, Any]:
        def timed(count: int, ns: int) -> dict[str, int]:
            return {"count": count, "ns": count * ns}

        stages = {"compute_input": 0, "compute_infer": self.execution_ns, "compute_output": 0}
        requests = {"success": self.execution_ns, "queue": 0, **stages}
        batches = [
            {"batch_size": size, **{stage: timed(self.answers // self.sizes, ns) for stage, ns in stages.items()}}
            for size in range(1, self.sizes + 1)
        ]
        counted = {stage: timed(self.answers, ns) for stage, ns in requests.items()} | {"fail": timed(0, 0)}
        return {"name": name, "version": "1", "inference_stats": counted, "batch_stats": batches}

    def metrics(self, name: str) -> Iterator[str]:
        escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        labels = f'model="{escaped}",version="1"'
        yield f"nv_inference_pending_request_count{{{labels}}} {self.pending}"
        yield f'nv_inference_request_success{{gpu_uuid="GPU-0",{labels}}} {self.answers}'
        for reason in ("REJECTED", "CANCELED", "BACKEND", "OTHER"):
            yield f'nv_inference_request_failure{{{labels},reason="{reason}"}} 0'
        yield from (f"nv_inference_{counter}{{{labels}}} {self.answers}" for counter in _OTHER_COUNTERS)


@dataclass
class MockTriton:
    models: dict[str, MockModel]
    version: str = "2.51.0"
    # It may answer a request itself, and then returns True.
    intercept: Callable[["MockHandler"], bool | None] = lambda _: False
    requests: list[tuple[str, str, Mapping[str, str]]] = field(default_factory=list)  # method, path, headers
    url: str = ""

    def reads_of(self, path: str) -> int:
        return sum(asked == path for _, asked, _ in self.requests)

    def body(self, path: str) -> object:
        if path == "/v2":
            return {"name": "triton", "version": self.version, "extensions": ["statistics"]}
        if path == "/v2/models/stats":
            return {"model_stats": [model.stats(name) for name, model in self.models.items()]}
        if path == "/metrics":
            return "".join(f"{line}\n" for name, model in self.models.items() for line in model.metrics(name))
        match path.split("/"):
            case ["", "v2", "models", name, "config"] if unquote(name) in self.models:
                usual = {"backend": "onnxruntime", "instance_group": [{"count": 1, "kind": "KIND_CPU"}]}
                return usual | self.models[unquote(name)].config
        return None

    @contextlib.contextmanager
    def serving(self, tls: ssl.SSLContext | None = None) -> Iterator["MockTriton"]:
        """The statistics and the metrics share one port."""
        with _Listener(("127.0.0.1", 0), MockHandler) as listener:
            listener.mock = self
            if tls:
                listener.socket = tls.wrap_socket(listener.socket, server_side=True)
            self.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_port}"
            threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                listener.shutdown()


class _Listener(ThreadingHTTPServer):
    mock: MockTriton

    def handle_error(self, *_: object) -> None:
        """A client that hangs up on a bad reply is what the tests are after."""


class MockHandler(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        mock = self.server.mock
        self.path = urlsplit(self.path).path
        mock.requests.append((self.command, self.path, dict(self.headers)))
        if not mock.intercept(self):
            body = mock.body(self.path)
            self.answer(404 if body is None else 200, body if isinstance(body, str) else json.dumps(body))

    def answer(self, status: int, body: str = "", **headers: str) -> bool:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body.encode())), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())
        return True

    def log_message(self, *_: object) -> None:
        """Nothing is logged."""
