"""A target for atheris. Any input must give results or a UsageError.

pip install atheris
python -m tests.support.logs.fuzz -max_total_time=60 -timeout=5
"""

import gzip
import sys
import tempfile
from pathlib import Path

from tests.support.logs import samples
from tests.support.logs.logcats import Message, logcat

_FAILURES = """\
started: quick(com.acme.Sort)
FATAL EXCEPTION: main
Process: com.acme.bench, PID: 4321
java.lang.UnsatisfiedLinkError: libx.so
Fatal signal 11 (SIGSEGV), code 1 in tid 5 (a), pid 4321 (com.acme.bench)
pid: 4321, tid: 5, name: a  >>> com.acme.bench <<<
signal 11 (SIGSEGV)
#00 pc 00ff /data/libx.so
Kill 'com.acme.bench' (4321), oom_score_adj 0
<testcase name="a" classname="b.C"><failure message="d">e</failure>
INSTRUMENTATION_RESULT: shortMsg=Process crashed.
DGCLOUD1 f - 0a 0 1/2 00000000 eJw=;
"""
SEEDS = [
    *(text.encode() for text in (*samples.EVERY_FORMAT.values(), samples.TFLITE_GPU_FAILURE)),
    *(
        logcat(style, [Message(_FAILURES, "TestRunner")]).encode()
        for style in ("raw", "long", "studio", "studio-export")
    ),
    gzip.compress(samples.TFLITE.encode(), mtime=0),
]


def read(data):
    """What `extract --json` would print, or None for a refusal."""
    from dgcloud.errors import UsageError
    from dgcloud.logs.extract import extract

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.write_bytes(data)
        try:
            return extract([log]).model_dump_json()
        except UsageError:
            return None


def main():
    import atheris

    with atheris.instrument_imports(include=["dgcloud"]):
        read(b"")
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], read)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
