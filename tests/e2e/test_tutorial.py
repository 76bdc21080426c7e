"""Follows docs/tutorial.md from its first command to its last, with a small model and a scripted phone."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import needs
from tests.support.models import onnx_graph
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.firebase import FirebaseRehearsal

pytestmark = pytest.mark.android

PAGE = needs.ROOT / "docs/tutorial.md"
QUICK = "[timing]\nnum_runs = 10\nmin_secs = 0\nwarmup_min_secs = 0\n"
# The three programs that would use the network are replaced.
PRELUDE = """
pip() { :; }
gcloud() { :; }
hf() { echo "$DOWNLOADED_MODEL"; }
python() { "$PYTHON" "$@"; }
dgcloud() { "$PYTHON" -m dgcloud "$@"; }
"""
GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def small_embedder(path):
    """It has the real model's inputs. One huge channel spoils a per-tensor scale, and not a per-channel one."""
    random = np.random.default_rng(0)
    gains = np.ones(2048)
    gains[0] = 100
    constants = {
        "table": random.standard_normal((8000, 32)),
        "widen": random.standard_normal((32, 1024)),
        "mix": random.standard_normal((1024, 2048)) * gains,
        "undo_gains": 1 / gains,
    }
    nodes = [
        ("Mul", ["input_ids", "attention_mask"], ["masked"]),
        ("Add", ["masked", "token_type_ids"], ["ids"]),
        ("Gather", ["table", "ids"], ["embedded"]),
        ("MatMul", ["embedded", "widen"], ["wide"]),
        ("MatMul", ["wide", "mix"], ["mixed"]),
        ("Mul", ["mixed", "undo_gains"], ["last_hidden_state"]),
    ]
    tokens = ["batch_size", "sequence_length"]
    inputs = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ("int64", tokens))
    outputs = {"last_hidden_state": ("float32", [*tokens, 2048])}
    return onnx_graph(path, nodes, inputs, outputs, {name: each.astype(np.float32) for name, each in constants.items()})


def column_titles(output):
    return " ".join(re.search(r"^(model|job) .*", output, re.M)[0].split())


def last_line(output):
    """Without its figures and run id."""
    return re.sub(r"\d[\da-f.-]*", "N", output.splitlines()[-1])


def test_the_commands_run_and_end_as_the_page_shows(project, tmp_path_factory, cpu_clock):
    needs.programs("bash", "git")
    model = small_embedder(tmp_path_factory.mktemp("download") / "model.onnx")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S)
    with FirebaseRehearsal(ScriptedPhone(), abi="x86_64") as farm:
        environ = os.environ | farm.environ | GIT | {"PYTHON": sys.executable, "DOWNLOADED_MODEL": str(model)}
        environ["COLUMNS"] = "240"  # No figure is then long enough to push a column out.
        tables = [QUICK, farm.settings_toml(), runtime_tables()]
        codes = []
        for language, block in blocks:
            if language == "toml":
                tables.append(block)
                (project / "dgcloud.toml").write_text("\n".join(tables), encoding="utf-8")
            elif language == "sh":
                done = subprocess.run(["bash", "-ec", PRELUDE + block], env=environ, capture_output=True, text=True)
                promised = re.search(r"# exits (\d)", block)
                assert done.returncode == (int(promised[1]) if promised else 0), block + done.stdout + done.stderr
                codes.append(done.returncode)
            elif language == "text":
                # The scripted phone compares no outputs, so its table lacks the last columns.
                assert column_titles(block).startswith(column_titles(done.stdout))
                assert last_line(block) == last_line(done.stdout)

    assert codes[-2:] == [1, 0]
    assert len(farm.jobs) == 1
    assert "per-channel" in (project / "comparison.html").read_text(encoding="utf-8")
