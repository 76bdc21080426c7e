"""An HTTP server on loopback that hands each request to a function, and can break its reply on the wire."""

import datetime
import ipaddress
import json
import mmap
import re
import socket
import ssl
import struct
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

_CHUNK_BYTES = 1 << 20


@dataclass
class Request:
    host: str
    """`api`, or `files` for the host that must never see credentials."""
    method: str
    target: str
    headers: Message
    body: bytes | mmap.mmap
    """Large bodies are mapped from a file, and let go once they are answered."""
    route: str | None = None

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    def parts(self):
        """(headers, content) of each part of a multipart body."""
        boundary = b"--" + re.search(r"boundary=['\"]?([^'\";]+)", self.headers["Content-Type"])[1].encode()
        at = self.body.find(boundary, 0) + len(boundary)
        newline = b"\r\n" if self.body[at : at + 2] == b"\r\n" else b"\n"
        while self.body[at : at + 2] != b"--":
            start = self.body.find(2 * newline, at) + 2 * len(newline)
            end = self.body.find(newline + boundary, start)
            assert end >= 0, "the multipart body has no end"
            yield self.body[at:start].decode(), memoryview(self.body)[start:end]
            at = end + len(newline + boundary)


@dataclass
class Response:
    status: int = 200
    body: bytes | str | dict | list = b""
    headers: dict = field(default_factory=dict)
    mishap: str | None = None
    """`reset` drops the connection in place of the reply, and `cut` half-way through it."""


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, host, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host, self.answer = host, answer
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self._stopping = False
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with self:
            while not self._stopping:
                self.handle_request()

    def stop(self):
        """At once: `shutdown` would wait for the next of its polls."""
        self._stopping = True
        with suppress(OSError):
            socket.create_connection(self.server_address).close()

    def server_bind(self):
        """Skips the look-up of this machine's name."""
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()
        self.server_port = self.server_address[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, EOFError):  # Tests kill clients, and make them distrust the certificate.
            super().handle()

    def log_message(self, *arguments):
        pass

    def serve(self):
        response = self.server.answer(Request(self.server.host, self.command, self.path, self.headers, self._body()))
        content, headers = response.body, dict(response.headers)
        if isinstance(content, dict | list):
            content, headers = json.dumps(content), {"Content-Type": "application/json"} | headers
        content = content.encode() if isinstance(content, str) else content
        self.close_connection |= response.mishap is not None
        if response.mishap == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return
        self.send_response(response.status)
        promised_bytes = len(content) + (response.mishap == "cut")
        for name, value in (headers | {"Content-Length": promised_bytes}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if response.mishap == "cut" else content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _body(self):
        with tempfile.SpooledTemporaryFile(_CHUNK_BYTES) as file:
            if self.headers["Transfer-Encoding"] == "chunked":
                while size_bytes := int(self.rfile.readline() or b"0", 16):
                    self._copy(size_bytes, file)
                    self.rfile.readline()
                self.rfile.readline()
            else:
                self._copy(int(self.headers["Content-Length"] or 0), file)
            if file.tell() <= _CHUNK_BYTES:
                file.seek(0)
                return file.read()
            file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _copy(self, left_bytes, file):
        while left_bytes:
            if not (chunk := self.rfile.read(min(left_bytes, _CHUNK_BYTES))):
                raise EOFError
            left_bytes -= file.write(chunk)


def make_certificate(path):
    """A key and a self-signed certificate for 127.0.0.1, in one PEM file that clients can also trust."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=127.0.0.1"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path
