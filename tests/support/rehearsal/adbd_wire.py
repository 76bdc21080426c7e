"""The phone's end of adb's protocol, on loopback: the handshake, streams, shell v2 packets and file sync."""

import itertools
import os
import queue
import socket
import struct
import threading
from contextlib import suppress

_HEADER = struct.Struct("<4sIIIII")
_VERSION, _MAX_PAYLOAD_BYTES, _MAX_SYNC_BYTES = 0x01000001, 1 << 18, 1 << 16
_AUTH_TOKEN, _AUTH_SIGNATURE = 1, 2
STDOUT, STDERR, _EXIT = 1, 2, 3


class Daemon:
    """Calls `serve(service, stream)` in a thread for each stream that the computer opens."""

    def __init__(self, banner, serve, *, authorised=True):
        self._banner, self._serve, self._authorised = banner, serve, authorised
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._links = []
        self.address = "{}:{}".format(*self._listener.getsockname())
        threading.Thread(target=self._accept, daemon=True).start()

    def stop(self):
        for end in (self._listener, *self._links):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                link, _ = self._listener.accept()
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._links.append(link)
                threading.Thread(target=self._converse, args=(link,), daemon=True).start()

    def _converse(self, link):
        streams, numbers, sending = {}, itertools.count(1), threading.Lock()

        def send(command, first, second, payload=b""):
            magic = ~int.from_bytes(command, "little") & 0xFFFFFFFF
            with sending:
                link.sendall(_HEADER.pack(command, first, second, len(payload), sum(payload), magic) + payload)

        with suppress(OSError, struct.error), link.makefile("rb") as reader:
            while True:
                command, theirs, ours, size_bytes, _, _ = _HEADER.unpack(reader.read(_HEADER.size))
                payload = reader.read(size_bytes)
                if command == b"CNXN" and self._authorised:
                    send(b"CNXN", _VERSION, _MAX_PAYLOAD_BYTES, self._banner.encode())
                elif command == b"CNXN" or (command, theirs) == (b"AUTH", _AUTH_SIGNATURE):
                    send(b"AUTH", _AUTH_TOKEN, 0, os.urandom(20))  # No key is known, so adb must ask the user.
                elif command == b"OPEN":
                    ours = next(numbers)
                    streams[ours] = Stream(lambda name, data=b"", ends=(ours, theirs): send(name, *ends, data))
                    send(b"OKAY", ours, theirs)
                    service = payload.rstrip(b"\0").decode()
                    threading.Thread(target=self._answer, args=(service, streams[ours]), daemon=True).start()
                elif ours in streams:
                    streams[ours].receive(command, payload)
        for stream in streams.values():
            stream.receive(b"CLSE", b"")

    def _answer(self, service, stream):
        with suppress(OSError, EOFError):
            try:
                self._serve(service, stream)
            finally:
                stream.close()


class Stream:
    def __init__(self, send):
        self._send = send
        self._incoming, self._unread = queue.SimpleQueue(), bytearray()
        self._acknowledged = threading.Semaphore(0)
        self.closed = False

    def receive(self, command, payload):
        if command == b"WRTE":
            self._incoming.put(payload)
            self._send(b"OKAY")
            return
        if command == b"CLSE":
            self.closed = True
            self._incoming.put(None)
        self._acknowledged.release()

    def read(self, size_bytes):
        while len(self._unread) < size_bytes:
            if (payload := self._incoming.get()) is None:
                raise EOFError
            self._unread += payload
        data = bytes(self._unread[:size_bytes])
        del self._unread[:size_bytes]
        return data

    def write(self, data):
        for start in range(0, len(data), _MAX_PAYLOAD_BYTES):
            if self.closed:
                raise EOFError
            self._send(b"WRTE", data[start : start + _MAX_PAYLOAD_BYTES])
            self._acknowledged.acquire()

    def close(self):
        self._send(b"CLSE")

    def print(self, text, channel=STDOUT):
        data = text.encode()
        for start in range(0, len(data), _MAX_SYNC_BYTES):
            piece = data[start : start + _MAX_SYNC_BYTES]
            self.write(struct.pack("<BI", channel, len(piece)) + piece)

    def exit(self, status):
        self.write(struct.pack("<BIB", _EXIT, 1, status))


def serve_sync(stream, files, receive):
    """As much as `adb pull` and `push` need. `files` maps a path to its bytes; `receive` may give a refusal."""
    while True:
        verb, size_bytes = struct.unpack("<4sI", stream.read(8))
        if verb == b"QUIT":
            return
        path = stream.read(size_bytes).decode()
        if verb == b"SEND":
            refusal = (receive(path.rpartition(",")[0], _sent_content(stream)) or "").encode()
            stream.write(struct.pack("<4sI", b"FAIL" if refusal else b"OKAY", len(refusal)) + refusal)
            continue
        content = files.get(path)
        if verb == b"STAT":
            stream.write(struct.pack("<4sIII", verb, *((0, 0, 0) if content is None else (0o100660, len(content), 1))))
            continue
        assert verb == b"RECV", verb
        for start in range(0, len(content), _MAX_SYNC_BYTES):
            piece = content[start : start + _MAX_SYNC_BYTES]
            stream.write(struct.pack("<4sI", b"DATA", len(piece)) + piece)
        stream.write(struct.pack("<4sI", b"DONE", 0))


def _sent_content(stream):
    pieces = []
    while True:
        verb, size_bytes = struct.unpack("<4sI", stream.read(8))
        if verb == b"DONE":
            return b"".join(pieces)
        pieces.append(stream.read(size_bytes))
