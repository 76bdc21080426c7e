"""Small stand-ins for the files and servers that a build meets."""

import http.server
import struct
import threading
import zipfile
from contextlib import contextmanager

from dgcloud.apk.toolchain.jdk import Jdk
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Case, Plan, Scenario
from dgcloud.schema.timing import Timing
from dgcloud.schema.workloads import ModelFile, Workload


def zip_file(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def java_home(folder, version, tools=("java", "javac", "jimage", "jlink", "jmod")):
    (folder / "bin").mkdir(parents=True)
    (folder / "release").write_text(f'IMPLEMENTOR="Test"\nJAVA_VERSION="{version}"\n')
    for name in tools:
        Jdk(folder, version).tool(name).touch(0o755)
    return folder


def elf(*load_alignments, bits=64):
    """The headers of a shared library with these LOAD segments, after a note segment aligned to 4."""
    segments = [(4, 4), *((1, alignment) for alignment in load_alignments)]
    header = b"\x7fELF" + bytes([bits // 32, 1]) + bytes(26) + struct.pack("<Q14xHH6x", 64, 56, len(segments))
    return header + b"".join(struct.pack("<I44xQ", *segment) for segment in segments)


def bundle_of(folder, model=b"weights", runtime="onnx"):
    """Packing never opens a model, so any bytes will do. A path is taken as the model's file."""
    blobs = Bundle.blobs_in(folder)
    blob = blobs.add_bytes(model) if isinstance(model, bytes) else blobs.add_file(model)
    file = ModelFile(blob=blob, file_name="model.onnx", identity_sha256=blob.sha256, size_bytes=blob.size_bytes)
    case = Case(index=0, model="m", scenario=Scenario(name="cpu"), timing=Timing())
    plan = Plan(runtime=runtime, workloads=[Workload(name="m", file=file, sequences=[])], cases=[case])
    return Bundle.save(folder, plan)


@contextmanager
def serving(files):
    """Yields the loopback address of `files`, a mapping of paths to bytes. The server honours its changes.

    A value may be (bytes, count), to hang up after that many, or a string, to redirect there.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = files.get(self.path)
            if isinstance(answer, str):
                self.send_response(307)
                self.send_header("Location", answer)
                answer = b""
            else:
                self.send_response(404 if answer is None else 200)
            body, count = answer if isinstance(answer, tuple) else (answer or b"", None)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[:count])

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
