"""The shared client, one fault at a time."""

import email.utils
import gzip
import logging
import traceback
from contextlib import closing

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.farms.catalogue import safe_name
from dgcloud.farms.http import transfers
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.credentials import Authorisation, FixedCredentials, Vendor
from dgcloud.farms.http.retries import MAX_RETRY_AFTER_SECS, ONCE, HttpError
from dgcloud.farms.http.transfers import Log, download
from dgcloud.farms.port import FarmContext
from dgcloud.farms.settings import FarmSettings
from dgcloud.progress import Progress
from tests.support.clocks import FakeClock
from tests.support.rehearsal.server import Response, Server, make_certificate

API = "https://api.farm.example"
TOKEN = "a-very-secret-token"


def open_client(endpoint="", token=TOKEN):
    vendor = Vendor("Farm", ("api.farm.example",), "FARM_ENDPOINT", "Sign in.")
    context = FarmContext(FarmSettings(), {"FARM_ENDPOINT": endpoint}, FakeClock(), Progress())
    return Client(vendor, context, FixedCredentials(lambda: Authorisation({"X-Token": token}, (token,))))


@pytest.fixture
def client(respx_mock):
    with closing(open_client()) as opened:
        yield opened


@pytest.fixture
def serve():
    servers = []

    def start(answer, certificate=None):
        servers.append(Server("api", answer, certificate))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.mark.parametrize(
    "fault",
    [
        *(httpx.Response(status) for status in (408, 429, 500, 502, 503, 504)),
        *(httpx.Response(200, text=text) for text in ("<html>Sign in to the Wi-Fi</html>", '{"cut": ', "", "null")),
        httpx.Response(200, text="[" * 100_000),
        *(httpx.ConnectError, httpx.ReadTimeout, httpx.ReadError, httpx.RemoteProtocolError, httpx.DecodingError),
    ],
)
def test_a_passing_fault_is_retried(client, respx_mock, fault):
    respx_mock.get(API).mock(side_effect=[fault, httpx.Response(200, json={"a": "b"})])
    assert client.json("GET", API)["a"].text == "b"


@pytest.mark.parametrize("status", [400, 401, 403, 404, 422, 501])
def test_a_refusal_is_not(client, respx_mock, status):
    route = respx_mock.get(API).respond(status, json={"error": {"message": "No."}})
    with pytest.raises(HttpError, match=f"HTTP {status}: No"):
        client.json("GET", API)
    assert route.call_count == 1


def test_waits_double_with_jitter_and_end(client, respx_mock):
    respx_mock.get(API).respond(503)
    with pytest.raises(HttpError):
        client.json("GET", API)
    ratios = [secs / plain for secs, plain in zip(client.context.clock.sleeps, [0.5, 1, 2, 4, 8], strict=True)]
    assert all(0.75 <= ratio <= 1.25 for ratio in ratios)
    assert len(set(ratios)) == 5


@pytest.mark.parametrize(
    ("header", "wait_secs"),
    [("7", 7), (30, 30), ("86400", MAX_RETRY_AFTER_SECS), ("inf", MAX_RETRY_AFTER_SECS)]
    + [(nonsense, 0.5) for nonsense in ("-3", "nan", "soon", "Fri, 31 Dec 1999 23:59:59 GMT")],
)
def test_retry_after_is_honoured_within_a_bound(client, respx_mock, header, wait_secs):
    if isinstance(header, int):
        header = email.utils.formatdate(client.context.clock.now_secs() + header, usegmt=True)
    busy = httpx.Response(429, headers={"Retry-After": header})
    respx_mock.get(API).mock(side_effect=[busy, httpx.Response(200)])
    client.send("GET", API)
    assert client.context.clock.sleeps == [pytest.approx(wait_secs, abs=1 if wait_secs > 1 else 0.13)]


def test_a_slow_reply_gets_more_than_httpxs_five_seconds(client, respx_mock):
    route = respx_mock.post(API).respond(200)
    client.send("POST", API)
    assert route.calls.last.request.extensions["timeout"]["read"] >= 90


@pytest.mark.parametrize(
    "url",
    [
        "https://logs.farm.example/a",
        "https://api.farm.example.other.example/a",
        "https://sub.api.farm.example/a",
        "https://api.farm.example:8443/a",
    ],
)
def test_credentials_and_cookies_reach_no_other_host_directly_or_by_redirect(client, respx_mock, url):
    other = respx_mock.get(url).respond(200)
    api = respx_mock.get(API).respond(302, headers={"Location": url, "Set-Cookie": "s=1; Domain=farm.example"})
    client.send("GET", API)
    client.send("GET", url)
    assert api.calls.last.request.headers["X-Token"] == TOKEN
    assert [{"x-token", "cookie"} & set(call.request.headers) for call in other.calls] == [set(), set()]


@pytest.mark.parametrize("url", ["http://api.farm.example/a", "file:///etc/hosts", "", "https://\x00"])
def test_an_address_from_a_farm_must_be_https(client, url):
    with pytest.raises(HttpError, match="not an https"):
        client.send("GET", url)


def test_a_post_follows_no_redirect_and_a_get_no_loop(client, respx_mock):
    route = respx_mock.route(host="api.farm.example").respond(307, headers={"Location": API})
    with pytest.raises(HttpError, match="307"):
        client.send("POST", API)
    assert route.call_count == 1
    with pytest.raises(HttpError, match="more than 5 times"):
        client.send("GET", API)


@pytest.mark.parametrize("base", ["https://gateway.example/farm", "http://localhost:9/farm/", "http://[::1]:9"])
def test_an_override_takes_the_place_of_the_vendors_host(respx_mock, base):
    route = respx_mock.get(f"{base.rstrip('/')}/a%2Fb?c=d").respond(200)
    with closing(open_client(base)) as client:
        client.send("GET", f"{API}/a%2Fb?c=d")
    assert route.calls.last.request.headers["X-Token"] == TOKEN


@pytest.mark.parametrize(
    "base", ["http://gateway.example", "http://127.0.0.1.example", "gateway", "https://me:pass@a.example", "http://["]
)
def test_an_override_in_plain_http_must_be_loopback(respx_mock, base):
    with pytest.raises(UsageError, match="FARM_ENDPOINT") as raised:
        open_client(base).send("GET", API)
    assert "pass@" not in str(raised.value)


def test_a_token_that_no_header_can_hold_is_not_quoted(respx_mock):
    with pytest.raises(InfrastructureError, match="line break") as raised:
        open_client(token="first-half\nsecond").send("GET", API)
    assert "first-half" not in str(raised.value)


@pytest.mark.parametrize("as_reply", [True, False])
def test_secrets_that_a_server_repeats_reach_no_error_or_log(client, respx_mock, caplog, as_reply):
    url = "https://files.example/in-the-path?sig=the-signature%0Aitself"
    echo = f"\x1b[2J /in-the-path {TOKEN} the-signature\nitself https://other.example/a?key=unknown-key"
    respx_mock.get(API).respond(200)
    respx_mock.get(url).mock(side_effect=[httpx.Response(403, text=echo) if as_reply else httpx.ReadError(echo)])
    with caplog.at_level(logging.DEBUG), pytest.raises(HttpError) as raised:
        client.send("GET", API)
        client.send("GET", url, attempts=ONCE)
    shown = caplog.text + "".join(traceback.format_exception(raised.value))
    assert "files.example" in shown
    assert not [text for text in (TOKEN, "the-signature", "unknown-key", "in-the-path", "\x1b") if text in shown]


@pytest.mark.parametrize(
    "reply",
    [
        httpx.Response(404, text="gone"),
        httpx.Response(204),
        httpx.Response(200, text="\n<!DOCTYPE html><title>Error</title>"),
        httpx.Response(200, text='<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'),
    ],
)
def test_an_error_page_never_replaces_a_log(client, respx_mock, tmp_path, reply):
    respx_mock.get(API).mock(return_value=reply)
    kept, new = Log(API, tmp_path / "kept.txt"), Log(API, tmp_path / "new.txt")
    kept.path.write_text("earlier")
    fetched = download(client, [kept, new])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    assert "new.txt could not be fetched" in fetched.problem([kept, new])


def test_a_log_is_unpacked_and_its_unpacked_size_is_bounded(client, respx_mock, tmp_path, monkeypatch):
    monkeypatch.setattr(transfers, "MAX_LOG_BYTES", 1 << 20)
    logs = [Log(f"{API}/{size}", tmp_path / str(size)) for size in (1 << 20, 1 + (1 << 20))]
    for log in logs:
        packed = gzip.compress(b"a" * int(log.path.name))
        respx_mock.get(log.url).respond(200, content=packed, headers={"Content-Encoding": "gzip"})
    assert "more than 1 MiB" in download(client, logs).problem(logs)
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [1 << 20]


def test_a_cut_off_log_is_not_kept(serve, tmp_path):
    server = serve(lambda request: Response(200, "a line\n" * 100_000, mishap="cut"))
    with closing(open_client(server.url)) as client:
        logs = [Log(API, tmp_path / "log.txt")]
        assert "no whole reply" in download(client, logs).problem(logs)
    assert not list(tmp_path.iterdir())


def test_a_private_certificate_authority_is_trusted_only_when_named(serve, tmp_path, monkeypatch):
    certificate = make_certificate(tmp_path / "certificate.pem")
    server = serve(lambda request: Response(200, {}), certificate)
    with closing(open_client(server.url)) as client, pytest.raises(HttpError, match="SSL_CERT_FILE"):
        client.json("GET", API)
    assert not client.context.clock.sleeps
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with closing(open_client(server.url)) as client:
        assert client.json("GET", API)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(InfrastructureError, match="SSL_CERT_FILE must name"):
        open_client(server.url).json("GET", API)


def test_the_proxy_in_the_environment_is_used_and_its_password_is_never_shown(serve, monkeypatch):
    proxy = serve(lambda request: Response(200, {"asked": request.target}))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url)
    with closing(open_client(f"{proxy.url}/beyond")) as client:
        assert client.json("GET", f"{API}/a")["asked"].text == f"{proxy.url}/beyond/a"
    monkeypatch.setenv("http_proxy", "ftp://me:hunter2@127.0.0.1:1")
    with pytest.raises(InfrastructureError, match="proxy") as raised:
        open_client(proxy.url).json("GET", API)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@given(st.text() | st.sampled_from(["..", "../a", "C:\\a", "nul", "COM1", "a.", "A", "a" * 300, "\ud800"]), st.text())
def test_any_name_becomes_one_plain_file_name_of_its_own(name, other):
    safe = safe_name(name)
    assert 0 < len(safe) <= 64
    assert set(safe) <= set("abcdefghijklmnopqrstuvwxyz0123456789_-")
    assert safe not in ("nul", "com1")
    assert other == name or safe_name(other) != safe
