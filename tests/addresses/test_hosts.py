"""Which hosts are asked, and what each is told. The guard's tests replace the resolver and the transport."""

import hashlib
from contextlib import contextmanager

import httpx
import pytest

from dgcloud.errors import DgcloudError, UsageError
from dgcloud.progress import Progress
from dgcloud.suite.addresses import guard
from dgcloud.suite.addresses.address import Address
from dgcloud.suite.addresses.downloading import Downloader
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.addresses.web import Web
from dgcloud.suite.loading import load_suite
from dgcloud.suite.request import SuiteRequest
from tests.support.models import onnx_model
from tests.support.rehearsal.server import Response, Server, make_certificate

TOKEN = "hf_SecretOfTheTeam"
PUBLIC, OTHER_PUBLIC = "93.184.216.34", "2606:2800:220:1::1"
PRIVATE = ["127.0.0.1", "10.0.0.1", "169.254.169.254", "100.100.100.200", "168.63.129.16", "0.0.0.0", "224.0.0.1"]
PRIVATE += ["::1", "fd00:ec2::254", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1"]


class Network:
    """Exists only in memory: nothing is looked up or sent."""

    def __init__(self, project, configure):
        self._project, self._configure = project, configure
        self.content = onnx_model(project / "made.onnx").read_bytes()
        self.sha256 = hashlib.sha256(self.content).hexdigest()
        self.numbers, self.redirects, self.environ, self.sent = {"public.test": [PUBLIC]}, {}, {}, []

    def resolve(self, host):
        if host not in self.numbers:
            raise OSError
        return self.numbers[host]

    @contextmanager
    def send(self, request, may_use_proxy):
        if request.url.host == OTHER_PUBLIC:
            raise httpx.ConnectError("No route")
        self.sent.append(request)
        location = self.redirects.get(request.headers["host"])
        headers = {"location": location} if location else {}
        yield httpx.Response(302 if location else 200, headers=headers, stream=httpx.ByteStream(self.content))

    def load(self, address, *, sha256=None, on_command_line=False):
        written = f"{address}#sha256={sha256 or self.sha256}"
        self._configure(f'file = "{"made.onnx" if on_command_line else written}"')
        fetcher = Fetcher()
        fetcher.downloader = Downloader(Progress(), web=Web(self.environ, float, self.resolve, self.send))
        load_suite(SuiteRequest(cwd=self._project, models=[written] * on_command_line, fetcher=fetcher))


@pytest.fixture
def network(project, configure, monkeypatch):
    monkeypatch.setenv("DGCLOUD_CONFINE_TO", str(project))
    monkeypatch.setattr("urllib.request.getproxies", dict)
    return Network(project, configure)


def test_no_private_number_is_reached_by_name_or_by_redirect(network):
    network.redirects["public.test"] = "https://inner.test/net.onnx"
    for number in PRIVATE:
        network.numbers["inner.test"] = [PUBLIC, number]
        for host in ("inner.test", "public.test"):
            with pytest.raises(UsageError, match=r"inner\.test is a private address"):
                network.load(f"https://{host}/net.onnx")
    assert {request.headers["host"] for request in network.sent} == {"public.test"}


def test_the_number_that_was_checked_is_the_one_that_is_reached(network):
    network.numbers["public.test"] = [OTHER_PUBLIC, PUBLIC]
    network.load("https://public.test:8443/net.onnx")
    (request,) = network.sent
    assert (request.url, request.headers["host"]) == (f"https://{PUBLIC}:8443/net.onnx", "public.test:8443")
    assert request.extensions["sni_hostname"] == "public.test"


def test_a_server_that_is_reached_by_number_must_prove_its_name(tmp_path, monkeypatch):
    """Loopback passes for public here, and its certificate is for 127.0.0.1 alone."""
    certificate = make_certificate(tmp_path / "server.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr("urllib.request.getproxies", dict)
    monkeypatch.setattr(guard, "_is_public", lambda number: True)
    server = Server("files", lambda request: Response(body=b"content"), certificate)
    downloader = Downloader(Progress(), web=Web({}, float, lambda host: ["127.0.0.1"]))

    def download(host):
        return downloader.download(Address.parse(f"https://{host}:{server.server_port}/a"), None, public_only=True)

    assert download("127.0.0.1") == hashlib.sha256(b"content").hexdigest()
    with pytest.raises(DgcloudError, match=r"not valid for 'public\.test'"):
        download("public.test")
    server.stop()


def test_behind_a_proxy_a_name_must_still_be_known_to_be_public(network, monkeypatch):
    monkeypatch.setattr("urllib.request.getproxies", lambda: {"https": "http://proxy.test"})
    monkeypatch.setattr("urllib.request.proxy_bypass", lambda host: False)
    with pytest.raises(DgcloudError, match="DGCLOUD_ALLOW_HOSTS"):
        network.load("https://unknown.test/net.onnx")
    network.load("https://public.test/net.onnx")
    assert [request.url.host for request in network.sent] == ["public.test"]


@pytest.mark.parametrize(
    ("variable", "value"), [("GITHUB_EVENT_NAME", "pull_request_target"), ("CI_MERGE_REQUEST_IID", "7")]
)
def test_a_pull_request_is_recognised_without_being_confined(network, monkeypatch, variable, value):
    monkeypatch.delenv("DGCLOUD_CONFINE_TO")
    network.numbers["inner.test"] = ["10.0.0.1"]
    network.load("https://inner.test/trusted.onnx")
    monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match="private address"):
        network.load("https://inner.test/net.onnx")


def test_the_runner_may_name_private_hosts(network):
    network.environ = {"DGCLOUD_ALLOW_HOSTS": "a.test, Inner.test", "HF_ENDPOINT": "https://mirror.test"}
    network.numbers["third.test"] = ["10.0.0.1"]
    network.load("https://inner.test/net.onnx")
    network.load("https://third.test/net.onnx", on_command_line=True)
    network.load("hf://org/repo/net.onnx")
    network.redirects["mirror.test"] = "https://third.test/net.onnx"
    with pytest.raises(UsageError, match="private address"):
        network.load("hf://org/repo/other.onnx")


def test_a_pull_request_is_not_told_a_files_hash(network):
    with pytest.raises(UsageError, match="Its sha256 is not") as raised:
        network.load("hf://org/private/net.onnx", sha256="0" * 64)
    assert network.sha256 not in str(raised.value)


def test_plain_http_stays_on_this_computer(network):
    network.redirects["public.test"] = "http://public.test/net.onnx"
    with pytest.raises(UsageError, match="loopback only"):
        network.load("https://public.test/net.onnx")
    assert len(network.sent) == 1


def test_the_hubs_token_goes_to_the_hub_alone(sites, cli, cache, monkeypatch):
    hub, storage = sites(), sites()
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    sha256 = storage.put_model("blob")
    moved = Response(307, headers={"Location": "/moved"})
    hub.replies["datasets/org/repo/resolve/refs/pr/1/onnx/net.onnx"] = lambda request: (
        moved if request.headers["Authorization"] == f"Bearer {TOKEN}" else Response(401)
    )
    hub.replies["moved"] = Response(302, headers={"Location": f"{storage.url}/blob?Signature=SignedByTheHub"})
    address = f"hf://datasets/org/repo@refs%2Fpr%2F1/onnx/net.onnx#sha256={sha256}"
    done = cli("submit", address)
    assert done.returncode == 3 and "HF_TOKEN" in done.stderr

    (cache / "token").write_text(f"{TOKEN}\n")
    done = cli("submit", address, "--dry-run", "--verbose")
    assert done.returncode == 0, done.stderr
    assert TOKEN not in done.stderr and "SignedByTheHub" not in done.stderr
    assert "/refs%2Fpr%2F1/" in hub.requests[0].target
    assert [bool(request.headers["Authorization"]) for request in hub.requests] == [False, True, True]
    cli("hash", f"{hub.url}/moved")
    assert not any(request.headers["Authorization"] for request in (*storage.requests, hub.requests[-1]))
