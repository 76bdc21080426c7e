"""Connections, with the proxies and certificate authorities that the environment names."""

import functools
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

import httpx

from dgcloud.errors import InfrastructureError

# Each may hold two sockets and a file, and macOS allows a process 256 of those.
MAX_PARALLEL_REQUESTS = 64
# BrowserStack may take a minute to answer an upload; httpx's default is 5 s.
_TIMEOUT = httpx.Timeout(120, connect=15)


class Connections:
    """Holds no credentials, cookies or default headers, which httpx would send to every host."""

    def __init__(self, *, may_use_proxy: bool = True) -> None:
        self._may_use_proxy = may_use_proxy
        # A client for each request under way: one shared pool takes time in the square of its connections.
        self._idle: list[httpx.Client] = []
        self._slots = threading.BoundedSemaphore(MAX_PARALLEL_REQUESTS)
        self._lock = threading.Lock()
        self._closed = False

    @contextmanager
    def send(self, request: httpx.Request) -> Iterator[httpx.Response]:
        """Yields the response with its body unread."""
        with self._slots:
            self.check_open()
            with self._lock:
                client = self._idle.pop() if self._idle else _open_client(self._may_use_proxy)
            try:
                with closing(client.send(request, stream=True)) as response:
                    yield response
            finally:
                with self._lock:
                    self._idle.append(client)
                if self._closed:
                    self.close()

    def check_open(self) -> None:
        """Lets a worker thread notice that the run was interrupted."""
        if self._closed:
            raise InfrastructureError("The connection to the farm was closed.")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().close()


def _open_client(may_use_proxy: bool) -> httpx.Client:
    try:
        trust = _trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    except OSError as error:
        raise InfrastructureError(
            f"The certificate authorities cannot be loaded: {error.strerror or error}",
            "SSL_CERT_FILE must name a PEM file, and SSL_CERT_DIR a folder of them.",
        ) from error
    try:
        limits = httpx.Limits(max_keepalive_connections=2)
        return httpx.Client(verify=trust, timeout=_TIMEOUT, limits=limits, trust_env=may_use_proxy)
    except (ValueError, ImportError, httpx.InvalidURL):
        # The cause is dropped, because it repeats the proxy's URL and so its password.
        raise InfrastructureError(
            "The proxy named by HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY cannot be used.",
            "Give it as http://HOST:PORT. A SOCKS proxy needs `pip install httpx[socks]`.",
        ) from None


@functools.cache
def _trust(*variables: str | None) -> ssl.SSLContext:
    """Returns the TLS context. Slow to load, so shared for as long as the variables that httpx reads stay the same."""
    return httpx.create_ssl_context()
