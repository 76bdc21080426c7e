"""Files and tables that several of these tests use."""

import io
import zipfile

import numpy as np

from dgcloud.host.execution import execute
from tests.support import models

QUICK = "\n[timing]\nnum_runs = 1\nmin_secs = 0\nwarmup_min_secs = 0\nload_runs = 1"


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return content.getvalue()


FULL = zipped("m/data.pkl", "m/constants.pkl")
LITE = zipped("m/data.pkl", "m/constants.pkl", "m/bytecode.pkl")


def entry(*lines):
    return "\n".join(['[[models]]\nfile = "m.onnx"', *lines])


def accuracy(made):
    return next(record.accuracy for record in execute(made.bundle) if hasattr(record, "accuracy"))


def encoder(path):
    """Like BERT: three inputs of one open shape, of which the token types index a table of two rows."""
    names = ["input_ids", "attention_mask", "token_type_ids"]
    nodes = [
        ("Gather", ["types", "token_type_ids"], ["t"]),
        ("Add", ["t", "input_ids"], ["s"]),
        ("Mul", ["s", "attention_mask"], ["y"]),
    ]
    tensor = ("int64", ["batch_size", "sequence_length"])
    return models.onnx_graph(path, nodes, dict.fromkeys(names, tensor), {"y": tensor}, {"types": np.arange(2)})
