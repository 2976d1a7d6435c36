"""Servers that are slow, wrong, guarded or changing. Each is a mock on loopback, which also serves the metrics."""

import json
import shutil
import socket
import ssl
import subprocess
import time
import types

import pytest

import stallproof
from stallproof.readers.live import connection, watch
from stallproof.readers.live.address import Address
from stallproof.readers.live.sources import read_stats
from tests.support import cli
from tools.mock_triton import MockModel, MockTriton

STATS = "/v2/models/stats"


@pytest.fixture(autouse=True)
def _virtual_time(monkeypatch):
    """A watch's clock moves only as it sleeps, so ten seconds take none, and a busy machine changes nothing."""
    clock = types.SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(watch, "time", clock)


def diagnose(mock, *args, url=None):
    return cli("diagnose", url or mock.url, "--metrics", mock.url, *args)


def report_of(mock, *args):
    with mock.serving():
        result = diagnose(mock, "--format", "json", *args)
    return result.exit_code, json.loads(result.stdout)


def one_model(intercept=lambda _: False, **fields):
    return MockTriton({"ranker": MockModel(**fields)}, intercept=intercept)


def refusal(mock, *args):
    with mock.serving():
        result = diagnose(mock, *args)
    assert result.exit_code == 2, result.output
    return result.stderr


def undecided_of(mock):
    status, report = report_of(mock)
    assert (status, report["partial"], report["findings"]) == (3, True, [])
    return {item["id"]: item["reason"] for item in report["undecided"]}


def test_it_only_reads_and_keeps_no_secret(tmp_path):
    parameters = {"hf_token": {"string_value": "hf_SECRET"}, "callee": {"string_value": "ranker"}}
    with one_model(config={"parameters": parameters, "metric_tags": {"key": "SECRET"}}).serving() as mock:
        url = mock.url.replace("//", "//me:SECRET@") + "/v2/health/ready?token=SECRET"
        result = diagnose(mock, "-v", "--header", "X-Key: SECRET", "--record", tmp_path / "watch.json", url=url)
    recording = (tmp_path / "watch.json").read_text()
    assert (result.exit_code, "SECRET" in result.output + recording, "callee" in recording) == (0, False, True)
    assert {(method, headers["X-Key"]) for method, _, headers in mock.requests} == {("GET", "SECRET")}
    assert {path for _, path, _ in mock.requests} == {"/v2", STATS, "/v2/models/ranker/config", "/metrics"}
    assert cli("diagnose", tmp_path / "watch.json", "-v").stdout == result.stdout


def test_headers_do_not_go_to_the_metrics_of_another_host():
    with one_model().serving() as mock:
        # Another spelling of the mock's own address. `localhost` could also mean ::1, where it does not listen.
        stallproof.diagnose(mock.url, metrics=mock.url.replace("127.0.0.1", "127.1"), headers={"X-Key": "k"})
    assert {("X-Key" in headers, path == "/metrics") for _, path, headers in mock.requests} == {
        (True, False),
        (False, True),
    }


@pytest.mark.parametrize(
    ("typed", "server", "metrics"),
    [
        ("localhost:8000", "http://localhost:8000", "http://localhost:8002/metrics"),
        ("https://a:b@example.test/triton/v2/", "https://example.test/triton", "https://example.test:8002/metrics"),
        ("http://[::1]:9/v2/models/m/stats", "http://[::1]:9", "http://[::1]:8002/metrics"),
    ],
)
def test_an_address_is_read_as_typed(typed, server, metrics):
    address = Address.of_server(typed)
    assert (str(address), str(address.metrics(None))) == (server, metrics)


@pytest.mark.parametrize("name", ["a b/c?d#e%2F", "..", 'q"uo\\te', "\x1b[31m<b>\u00e9"])
def test_a_name_stays_text(name):
    with MockTriton({name: MockModel(pending=2)}).serving() as mock:
        report = stallproof.diagnose(mock.url, metrics=mock.url)
        page, text = diagnose(mock, "--format", "html").stdout, diagnose(mock).stdout
    assert ([(each.rule, each.models) for each in report.findings], report.undecided) == ([("stalled", (name,))], ())
    assert "<b>\u00e9" not in page
    assert "\x1b" not in text


def test_a_refused_connection():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = diagnose(types.SimpleNamespace(url=f"http://127.0.0.1:{unused.getsockname()[1]}"))
    assert (result.exit_code, "connection was refused" in result.stderr) == (2, True)


def drip(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
    for _ in range(100):
        handler.wfile.write(b"z")
        time.sleep(0.05)
    return True


def flood(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        handler.wfile.write(b" " * 2**20)


def hang_up(handler):
    handler.close_connection = True
    return True


def test_a_reply_that_never_ends_is_cut_off(monkeypatch):
    monkeypatch.setattr(connection, "REPLY_SECONDS", 0.3)
    assert "no complete reply within 0.3 s" in refusal(one_model(drip))


@pytest.mark.parametrize(
    ("intercept", "cause"),
    [
        (flood, "size limit of 16 MiB"),
        (hang_up, "no HTTP reply"),
        (lambda asked: asked.answer(401), '--header "Authorization'),
        (lambda asked: asked.answer(404), "not Triton's HTTP port"),
        (lambda asked: asked.answer(503), "503 Service Unavailable"),
        (lambda asked: asked.answer(200, "<html>"), "not JSON"),
        (lambda asked: asked.answer(200, "[" * 200 + "]" * 200), "nesting limit"),
        (lambda asked: asked.answer(200, '{"name": "mlserver", "extensions": []}'), "this is not Triton"),
        (lambda asked: asked.answer(200, "{}", Content_Encoding="gzip"), "compressed"),
        (lambda asked: asked.answer(302, Location="/v2"), "redirects more than"),
        (lambda asked: asked.path == STATS and asked.answer(200, '{"model_stats": [5]}'), "not a reply of Triton's"),
        (lambda asked: asked.path == STATS and asked.answer(200, '{"model_stats": []}'), "no model loaded"),
    ],
)
def test_a_server_that_cannot_be_read_is_refused(monkeypatch, intercept, cause):
    monkeypatch.setattr(connection, "REPLY_SECONDS", 60)
    assert cause in refusal(one_model(intercept))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_redirect_to_another_server_is_not_followed(host):
    with one_model().serving() as other:
        target = other.url.replace("127.0.0.1", host)
        assert f"redirects to {target}" in refusal(one_model(lambda asked: asked.answer(307, Location=f"{target}/v2")))
    assert other.requests == []


def test_a_redirect_on_the_same_server_is_followed():
    with one_model(
        lambda asked: asked.path[:4] == "/old" and asked.answer(308, Location=asked.path[4:])
    ).serving() as m:
        assert diagnose(m, url=f"{m.url}/old").exit_code == 0


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls(tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", tmp_path / "key.pem", "-out", pem]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "key.pem")
    with one_model().serving(context) as mock:
        assert "SSL_CERT_FILE" in diagnose(mock).stderr
        assert "write https://" in diagnose(mock, url=mock.url.replace("https", "http")).stderr
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert diagnose(mock).exit_code == 0
    with one_model().serving() as plain:
        assert "write http://" in diagnose(plain, url=plain.url.replace("http", "https")).stderr


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, ""), "404"),
        ((200, "go_goroutines 5"), "none of Triton's"),
        ((200, "nv_cpu_utilization 1"), "have no nv_"),
    ],
)
def test_without_metrics_the_verdict_is_partial(reply, cause):
    mock = one_model(lambda asked: asked.path == "/metrics" and asked.answer(*reply), pending=5)
    assert cause in undecided_of(mock)["no-pending-gauge"]


def test_a_release_without_the_gauge_says_so():
    mock = one_model(lambda asked: asked.path == "/metrics" and asked.answer(200, "nv_cpu_utilization 1"))
    mock.version = "2.37.0"
    assert "Triton 23.08 has no" in undecided_of(mock)["no-pending-gauge"]


def test_the_metrics_of_another_server_are_not_believed():
    other = MockModel(pending=5)

    def intercept(asked):
        other.answers += 10
        return asked.path == "/metrics" and asked.answer(200, "\n".join(other.metrics("ranker")))

    assert list(undecided_of(one_model(intercept))) == ["other-server"]


def midway(change):
    """A healthy model, which `change` alters from the twentieth sample on."""

    def intercept(asked):
        if mock.reads_of(STATS) > 20:
            return change(mock, asked)
        return False

    mock = one_model(intercept)
    return mock


def test_a_restart_within_the_watch():
    assert list(undecided_of(midway(lambda mock, _: mock.models.update(ranker=MockModel(answers=1))))) == ["reloaded"]


def test_a_reload_in_place_within_the_watch():
    reloaded = MockModel({"instance_group": [{"count": 4, "kind": "KIND_CPU"}]}, pending=9)
    assert list(undecided_of(midway(lambda mock, _: mock.models.update(ranker=reloaded)))) == ["reloaded"]


def test_an_unload_within_the_watch():
    assert "ranker" in undecided_of(midway(lambda mock, _: mock.models.clear()))["reloaded"]


def test_a_server_that_dies_within_the_watch():
    assert list(undecided_of(midway(lambda _, asked: hang_up(asked)))) == ["interrupted"]


@pytest.mark.parametrize("reply", [(403, ""), (200, "[]"), (200, '{"max_batch_size": "many"}')])
def test_a_config_that_cannot_be_read(reply):
    mock = one_model(lambda asked: asked.path.endswith("/config") and asked.answer(*reply))
    assert list(undecided_of(mock)) == ["no-config"]


def test_an_ensemble_that_has_ended_fewer_requests_than_its_step_is_hinted_at():
    steps = {"step": [{"model_name": "ranker", "model_version": -1}]}
    config = {"backend": "", "platform": "ensemble", "instance_group": [], "ensemble_scheduling": steps}
    status, report = report_of(MockTriton({"ranker": MockModel(), "pipeline": MockModel(config, answers=97)}))
    assert (status, [row["verdict"] for row in report["activity"]]) == (0, ["ensemble", "idle"])
    assert "It has ended 97, and its step ranker has answered 100" in report["unseen"][0]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--seconds", "0"], "--seconds must be"),
        (["--seconds", "nan"], "--seconds must be"),
        (["--header", "Bearer SECRET"], "Name: value"),
        (["nowhere"], "no such file"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_sent(args, cause):
    mock = one_model()
    said = refusal(mock, *args)
    assert (cause in said, "SECRET" in said, mock.requests) == (True, False, [])


def test_statistics_come_from_a_url_or_a_saved_reply(tmp_path):
    with one_model(sizes=2).serving() as mock:
        (tmp_path / "stats.json").write_text(json.dumps(mock.body(STATS)))
        assert read_stats(mock.url) == read_stats(mock.url + STATS) == read_stats(str(tmp_path / "stats.json"))
        assert read_stats(mock.url)["ranker", "1"].by_batch_size[2].mean_s == 0.01
