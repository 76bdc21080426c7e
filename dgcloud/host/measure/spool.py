"""Holds a generation's logits in a file, so that its model can be unloaded before another is compared with it."""

import tempfile
from collections.abc import Generator, Iterable
from pathlib import Path

import numpy as np

from dgcloud.schema.tensors import Array


def spooled(steps: Iterable[Array], folder: Path) -> Generator[Array, None, None]:
    """Takes all the steps before it gives the first."""
    with tempfile.TemporaryFile(dir=folder) as file:
        forms = []
        for logits in steps:
            forms.append((logits.nbytes, logits.dtype))
            file.write(logits.tobytes())
        file.seek(0)
        for size_bytes, dtype in forms:
            yield np.frombuffer(file.read(size_bytes), dtype)
