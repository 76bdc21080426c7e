"""The test spec, which is the script that AWS's host runs, and what it takes and leaves.

Only a test spec can pass arguments to the instrumentation. It never changes, so it is uploaded once, and all that
belongs to one job travels in the run's environment variables.
"""

import hashlib
import re
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.farms.aws.extra_data import UNPACKED_FOLDER
from dgcloud.farms.instrumentation import RECORDS_PATH, RUNNER, argument_words
from dgcloud.farms.port import Job
from dgcloud.schema.apks import APP_PACKAGE, BESIDE_FOLDER, RECORDS_FILE, LocalFile

INSTRUMENTATION_FILE = "dgcloud-instrumentation.txt"
LOG_FILES = ("dgcloud-logcat.txt", INSTRUMENTATION_FILE, RECORDS_FILE)
STATUS_FILE = "dgcloud-status.txt"
TIMED_OUT_STATUS = "124"  # That of `timeout`.

_MAX_VARIABLES = 32
_MAX_VALUE_CHARS = 256
# These words pass unquoted through the host's shell and the phone's.
_PLAIN_WORD = re.compile(r"[A-Za-z0-9_.-]+")


def script_file() -> LocalFile:
    path = Path(__file__).with_suffix(".yml")
    content = path.read_bytes()
    return LocalFile(path=path, size_bytes=len(content), sha256=hashlib.sha256(content).hexdigest())


def variables(job: Job, limit_secs: int) -> dict[str, str]:
    words = argument_words(job.arguments)
    assert all(_PLAIN_WORD.fullmatch(word) for word in words), words
    arguments = ",".join(words)
    parts = [arguments[at : at + _MAX_VALUE_CHARS] for at in range(0, len(arguments), _MAX_VALUE_CHARS)]
    values = {
        "APP": APP_PACKAGE,
        "RUNNER": RUNNER,
        "RECORDS": RECORDS_PATH,
        "MODELS_FROM": UNPACKED_FOLDER if job.apks and job.apks.beside else "none",  # A value cannot be empty.
        "MODELS_TO": BESIDE_FOLDER,
        "LIMIT_SECS": str(limit_secs),
        "ARGUMENT_PARTS": str(len(parts)),
    }
    values |= {f"ARGUMENTS_{number}": part for number, part in enumerate(parts, 1)}
    if len(values) > _MAX_VARIABLES:
        raise UsageError(
            f"The list of job {job.token}'s cases is too long for Device Farm's {_MAX_VARIABLES} variables.",
            "Run fewer models at a time with --filter.",
        )
    return {f"DGCLOUD_{name}": value for name, value in values.items()}
