"""Fingerprints: what alters each digest, what alters none, and that git gives the same."""

import hashlib
import os
import shutil
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import Field

from dgcloud import hashing
from dgcloud.errors import UsageError
from dgcloud.schema.base import Section
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.marks import CHECK, JUDGING, LISTING, MEASURING, WORK, marks_in
from dgcloud.suite.config.reading import Config, Entry, load_config
from dgcloud.suite.config.tables import ConfigFile, ModelTable
from dgcloud.suite.earlier import config_at
from dgcloud.suite.fingerprint import fingerprint, plain_model
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.request import SuiteRequest
from tests.support import models

TOML = """
[[models]]
file = "m/m.onnx"
scenarios = ["cpu_1thread", "mine"]
inputs.a.constant = 1
inputs.b.shape = [2]
outputs.y.file = "golden.bin"
dataset = { inputs.x.file = "data/*.bin", labels = "labels.txt" }

[scenarios.mine]
num_threads = 2

[runtimes.onnx]
libraries = ["helper.aar"]
"""
FILES = {"data/1.bin": b"1", "data/2.bin": b"2", "golden.bin": b"y", "labels.txt": b"0\n1\n", "helper.aar": b"aar"}
FIRST_KEY = 'file = "m/m.onnx"'


@pytest.fixture(autouse=True)
def files(project, no_runtimes):
    models.onnx_model(project / "m/m.onnx", external="weights.data")
    (project / "data").mkdir()
    for name, content in (FILES | {"dgcloud.toml": TOML.encode()}).items():
        (project / name).write_bytes(content)


def entry_fingerprint(entry, config, revision=None):
    return fingerprint(plain_model(entry, config, revision, [WORK, CHECK]))


def taken(folder, toml=None):
    if toml:
        (folder / "dgcloud.toml").write_text(toml)
    config = load_config(None, folder)
    return entry_fingerprint(config.entries[0], config)


def taken_at(ref, folder, scratch):
    revision = Revision(ref, scratch)
    config = config_at(revision, SuiteRequest(cwd=folder))
    return entry_fingerprint(config.entries[0], config, revision)


def altered(before, after):
    return {key for key, value in before if getattr(after, key) != value}


def with_key(line):
    return TOML.replace(FIRST_KEY, f"{FIRST_KEY}\n{line}")


def test_every_field_has_a_mark():
    marks = marks_in(ConfigFile)
    assert marks["models", "dataset", "inputs", "file"] is marks["timing", "run_delay"] is WORK
    assert marks["models", "sequences", "outputs", "file"] is marks["models", "evaluator", "mean_std"] is CHECK
    assert (marks["gate", "limit_percent"], marks["models", "sweep"]) == (JUDGING, LISTING)
    assert marks["models", "timing", "num_runs"] is MEASURING

    class Inner(Section):
        forgotten: int = 0

    class Outer(Section):
        inner: Annotated[list[Inner], WORK] = []

    with pytest.raises(TypeError, match=r"Inner\.forgotten"):
        marks_in(Outer)


@pytest.mark.parametrize(
    ("toml", "digests"),
    [
        (with_key("stateful = true"), {"work"}),
        (with_key("timing.run_delay = 1"), {"work"}),
        (TOML + "[timing]\nrun_delay = 1", {"work"}),
        ("seed = 1" + TOML, {"work"}),
        (with_key("inputs.c = {}"), {"work"}),
        (TOML.replace("constant = 1", "constant = 1.0"), {"work"}),
        (TOML.replace("shape = [2]", "shape = []"), {"work"}),
        (TOML.replace("labels =", "inputs.x.pixel_max = 1, labels ="), {"work"}),
        (TOML + 'version = "1.20.0"', {"work"}),
        (with_key("atol = 0"), {"checks"}),
        (with_key('evaluator.kind = "top_k"'), {"checks"}),
        (with_key("outputs.y.shape = [1]"), {"checks"}),
        (TOML.replace("num_threads = 2", "num_threads = 3"), {"scenarios"}),
        (with_key('name = "other"\nsweep.rows = [1]\nitems = 2\nbaseline = "gone.onnx"'), set()),
        (with_key("gate.limit_percent = 5\ntiming.num_runs = 3\nprofile = true\npreflight = false"), set()),
        (with_key('mmap = false\nseed = 0\nruntime = "onnx"\nmethod = "forward"\ntiming.run_delay = 0'), set()),
        (with_key('reference = "auto"\ncarry = {}\nmin_sdk = 26'), set()),
        ("seed = 1" + with_key("seed = 0"), set()),
        (TOML.replace("num_threads = 2", 'num_threads = 2\nbackend = "cpu"'), set()),
        (TOML.replace("inputs.a.constant = 1\n", "").replace("outputs.y", "inputs.a.constant = 1\noutputs.y"), set()),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, set) else "",
)
def test_a_setting_alters_only_the_digest_that_it_bears_on(project, toml, digests):
    assert altered(taken(project), taken(project, toml)) == digests


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        *[
            (name, "work")
            for name in ("m/weights.data", "m/genai_config.json", "data/2.bin", "data/3.bin", "helper.aar")
        ],
        *[(name, "checks") for name in ("golden.bin", "labels.txt")],
    ],
)
def test_a_file_counts_by_its_content_here_and_in_git(project, git, tmp_path_factory, name, digest):
    before = taken(project)
    git.commit()
    with (project / name).open("ab") as file:
        file.write(b"1")
    assert altered(before, taken(project)) == {digest}
    assert taken_at("main", project, tmp_path_factory.mktemp("scratch")) == before


def test_paths_line_ends_and_lfs_pointers_alter_nothing(project, tmp_path_factory):
    before = taken(project)
    clone = Path(shutil.copytree(project, tmp_path_factory.mktemp("other") / "clone"))
    for old, new in (("m/m.onnx", "m/n.onnx"), ("m", "moved"), ("data/2.bin", "data/7.bin"), ("helper.aar", "h.aar")):
        (clone / old).rename(clone / new)
    (clone / "labels.txt").write_bytes(b"0\r\n1\r\n")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(b'y').hexdigest()}\nsize 1\n"
    (clone / "golden.bin").write_text(pointer)
    assert taken(clone, TOML.replace("m/m.onnx", "moved/n.onnx").replace("helper.aar", "h.aar")) == before


def test_the_names_of_samples_count_where_labels_go_by_them(project):
    (project / "labels.txt").write_text("1.bin,0\n2.bin,1\n3.bin,2\n")
    before = taken(project)
    (project / "data/2.bin").rename(project / "data/3.bin")
    assert altered(before, taken(project)) == {"checks"}


def test_the_order_of_inputs_counts_where_it_may_say_which_is_which(project):
    (project / "m.pte").write_bytes(b"\x08\0\0\0ET12" + bytes(64))
    a, b = "inputs.a.constant = 1\n", "inputs.b.constant = 2\n"
    entry = '[[models]]\nfile = "m.pte"\n'
    assert taken(project, entry + a + b) != taken(project, entry + b + a)
    a, b = f"{a}inputs.a.position = 0\n", f"{b}inputs.b.position = 1\n"
    assert taken(project, entry + a + b) == taken(project, entry + b + a)


def test_an_empty_generate_table_is_work(project):
    entry = f"[[models]]\n{FIRST_KEY}\n"
    assert taken(project, entry) != taken(project, entry + "generate = {}")
    assert taken(project, entry + "generate = {}") == taken(project, entry + "generate.new_tokens = 64")


def test_committed_fingerprints_stay_valid(project):
    """Users' files hold these digests. If this fails, mend the code and not the test."""
    (project / "m/m.onnx").write_bytes(b"\x08\x08\x3a\x00\x42\x00")
    assert taken(project).model_dump() == {
        "work": "8d62c343c22d1907596ae4f7465ba393",
        "checks": "543ce109728db5fd6ccc60c37508a622",
        "scenarios": {"cpu_1thread": "a47779a03d3016467efa3bac17466159", "mine": "5cda344671f5d97c23a84ff6a66225b7"},
    }


def test_a_field_that_is_added_later_alters_nothing_at_its_default(project):
    class Later(ModelTable):
        flag: Annotated[bool, WORK] = False
        names: Annotated[list[str], CHECK] = Field(default_factory=lambda: ["a"])

    def of(table):
        return entry_fingerprint(Entry("m", table), Config.empty())

    file = project / "m/m.onnx"
    assert of(Later(file=file)) == of(ModelTable(file=file)) != of(Later(file=file, flag=True))


def test_what_the_working_tree_holds_is_not_copied_out_of_git(project, git, tmp_path_factory):
    git.commit()
    scratch = tmp_path_factory.mktemp("scratch")
    assert taken_at("main", project, scratch) == taken(project)
    assert [file.name for file in scratch.rglob("*") if file.is_file()] == ["dgcloud.toml"]


def test_a_missing_file_is_named_with_its_key(project, git, tmp_path_factory):
    (project / ".gitignore").write_text("*.onnx")
    git.commit()
    with pytest.raises(UsageError, match=r"m/m\.onnx is not in git at main"):
        taken_at("main", project, tmp_path_factory.mktemp("scratch"))
    (project / "golden.bin").unlink()
    with pytest.raises(UsageError, match=r"outputs\.y\.file.*golden\.bin does not exist"):
        taken(project)


def test_a_file_is_hashed_once_until_it_changes(project, monkeypatch):
    hashed, digest_of = [], hashing.digest_of
    monkeypatch.setattr(hashing, "digest_of", lambda path, *rest: hashed.append(path) or digest_of(path, *rest))
    weights = project / "m/weights.data"
    os.utime(weights, (1, 1))
    before = taken(project)
    blob = BlobStore(project / "blobs").add_file(weights)
    assert taken(project) == before and hashed.count(weights) == 1 and project / "blobs/incoming" not in hashed
    assert blob.sha256 == hashlib.sha256(weights.read_bytes()).hexdigest()
    weights.write_bytes(bytes(blob.size_bytes))
    os.utime(weights, (2, 2))
    assert taken(project) != before
