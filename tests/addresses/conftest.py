import hashlib
from urllib.parse import unquote

import pytest

from dgcloud.clock import Clock
from tests.support.models import onnx_model
from tests.support.rehearsal.server import Response, Server


class Site:
    """Files on a web server on loopback."""

    def __init__(self, folder):
        self.folder, self.replies, self.requests = folder, {}, []
        self.server = Server("files", self._answer)
        self.url = self.server.url

    def _answer(self, request):
        self.requests.append(request)
        reply = self.replies.get(unquote(request.path[1:]), Response(404))
        return reply(request) if callable(reply) else reply

    def put(self, path, content):
        """Returns its sha256."""
        self.replies[path] = Response(body=content)
        return hashlib.sha256(content).hexdigest()

    def put_model(self, path, **options):
        return self.put(path, onnx_model(self.folder / "made.onnx", **options).read_bytes())

    def address(self, path):
        """With its hash."""
        return f"{self.url}/{path}#sha256={hashlib.sha256(self.replies[path].body).hexdigest()}"

    def keys(self, path):
        address, _, sha256 = self.address(path).partition("#sha256=")
        return f'file = "{address}"\nsha256 = "{sha256}"\n'


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty one. No token is found, the hub is a closed port, and no retry waits."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("DGCLOUD_CACHE", str(folder))
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("HF_TOKEN_PATH", str(folder / "token"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(Clock, "sleep", lambda self, secs: None)
    return folder


@pytest.fixture
def sites(tmp_path_factory):
    made = []
    yield lambda: made.append(Site(tmp_path_factory.mktemp("site"))) or made[-1]
    for each in made:
        each.server.stop()


@pytest.fixture
def site(sites):
    return sites()


@pytest.fixture
def configure(project):
    return lambda keys: (project / "dgcloud.toml").write_text(f"[[models]]\n{keys}\n")
