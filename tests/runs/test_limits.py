"""Absurd input is refused before it is read, and what dgcloud writes it can read again."""

import json
import os
import sys
import tracemalloc

import pytest

from dgcloud.errors import UsageError
from dgcloud.logs import limits
from dgcloud.runs import control
from dgcloud.suite.config.data_tables import DatasetTable
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.config.tables import ModelTable
from dgcloud.suite.data.labels import Labels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files, and any byte in a file's name")

LATIN_1 = os.fsdecode(b"caf\xe9")


def inflate(path):
    """Just past every limit, without taking any disk."""
    path.touch()
    os.truncate(path, 513 << 20)
    return path


@pytest.fixture
def peak_mib():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1] >> 20
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "command", "code"),
    [
        ("results.json", "report", 2),
        ("results.json", "gate", 2),
        ("results.json", "history", 0),
        ("journal.json", "status", 2),
        ("journal.json", "resume", 2),
    ],
)
def test_a_huge_stored_file_is_named_and_not_read(bench, cli, name, command, code):
    inflate(bench.store.folder(bench.submit().run_id) / name)
    done = cli(command)
    assert done.returncode == code
    assert f"{name} is over the limit" in done.stderr


@pytest.mark.parametrize("huge", ["labels.txt", "classes.txt"])
def test_a_huge_label_file_is_not_read(project, peak_mib, huge):
    (project / "labels.txt").write_text("0\n")
    dataset = DatasetTable(labels=project / "labels.txt", classes=project / "classes.txt")
    labels = Labels(ModelTable(file="m.onnx"), dataset, "dataset")
    (project / "classes.txt").write_text("cat\n")
    inflate(project / huge)
    with pytest.raises(UsageError, match=f"{huge}.*over the limit"):
        labels.read(labels.classes([]), 1)
    assert peak_mib() < 20


@pytest.mark.parametrize("line", ["KEY = 1", "[KEY]", "[[ KEY ]]", "a = { b = 1, KEY = 1 }", "a = [{KEY = 1}]"])
@pytest.mark.parametrize("part", ["a.", '"a b" . ', "'a'."])
def test_a_key_of_thousands_of_parts_is_refused_before_it_is_parsed(project, line, part):
    (project / "dgcloud.toml").write_text("seed = 1\n" + line.replace("KEY", part * 2000 + "z"))
    with pytest.raises(UsageError, match=r"line 2: a key has more than 32 parts"):
        load_config(None, project)


def test_a_configuration_without_an_end_is_read_only_up_to_the_limit(cli_process):
    done = cli_process("submit", "--config", "/dev/stdin", input="#" * (65 << 20))
    assert (done.returncode, "64 MiB limit" in done.stderr) == (2, True)


def test_an_argument_that_cannot_be_stored_is_refused(bench, cli):
    results = bench.submit()
    (bench.folder / f"{LATIN_1}.json").write_text(results.model_dump_json())
    for arguments in (["baseline", "accept", "--reason", LATIN_1], ["gate", "--baseline", f"{LATIN_1}.json"]):
        done = cli(*arguments, "--json")
        assert done.returncode == 2
        assert r"caf\xe9" in json.loads(done.stdout)["error"]["cause"]
    assert not (bench.folder / "dgcloud-baseline.json").exists()
    assert cli("report", f"{LATIN_1}.json").returncode == 0


def test_results_may_be_larger_than_other_tools_documents(bench, cli, monkeypatch):
    bench.submit()
    (bench.folder / "printed.json").write_text(cli("resume", "--json").stdout)
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1000)
    assert cli("extract", "printed.json").returncode == 0
    monkeypatch.setattr(limits, "RESULTS_BYTES", 1000)
    assert "past a limit" in cli("extract", "printed.json").stderr


def test_the_samples_that_a_run_keeps_fit_the_limit_as_printed(bench):
    results = bench.submit()
    empty_bytes = len(results.model_dump_json(indent=2))
    results.results[0].samples_ms += [0.00012345678901234567] * 1000
    sample_bytes = (len(results.model_dump_json(indent=2)) - empty_bytes) / 1000
    assert 730 * 10_000 < control.MAX_KEPT_SAMPLES < 0.75 * limits.RESULTS_BYTES / sample_bytes


def test_a_run_with_too_many_samples_keeps_its_figures_and_an_even_share(bench, monkeypatch):
    whole = bench.submit().results[0]
    monkeypatch.setattr(control, "MAX_KEPT_SAMPLES", len(whole.samples_ms))
    thinned = bench.submit()
    assert [len(result.samples_ms) for result in thinned.results] == [len(whole.samples_ms[::2])] * 2
    assert thinned.results[0].latency_ms.count == whole.latency_ms.count
    assert any("one sample in 2" in warning for warning in thinned.warnings)
    assert bench.store.load(None) == thinned
