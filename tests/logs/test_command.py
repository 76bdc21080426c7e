import gzip
import json

import pytest

from dgcloud.schema.records import Accuracy
from dgcloud.store.runs import Store
from tests.support.logs import samples
from tests.support.logs.recordings import cell, flat, framed

WRONG = Accuracy(passed=False, enforced=True, reference="golden")


@pytest.mark.parametrize(
    ("text", "code", "statuses"),
    [
        (samples.TFLITE, 0, ["ok"]),
        (samples.TFLITE_GPU_FAILURE + samples.TFLITE, 4, ["failed", "ok"]),
        ("", 4, []),
        ("\n".join(flat(framed(cell(0), cell(1, status="unsupported")))), 0, ["ok", "unsupported"]),
        ("\n".join(flat(framed(cell(status="unsupported")))), 4, ["unsupported"]),
        ("\n".join(flat(framed(cell(accuracy=WRONG)))), 1, ["ok"]),
        ("\n".join(flat(framed(cell())[:-1])), 4, ["ok"]),
        ("\n".join(line for line in flat(framed(cell(samples=2000))) if " 2/" not in line), 4, ["missing"]),
        ("DGCLOUD1 ffff - 0a1b", 4, []),
    ],
    ids=["ok", "failure", "empty", "unsupported", "only-unsupported", "wrong", "no-end", "lost-part", "cut-header"],
)
def test_exit_codes(cli, project, text, code, statuses):
    (project / "log").write_text(text)
    done = cli("extract", "log", "--json")
    assert (done.returncode, [result["status"] for result in json.loads(done.stdout)["results"]]) == (code, statuses)
    assert cli("extract", "log").returncode == code


def test_the_cause_is_printed(cli, project):
    (project / "log").write_text(samples.TFLITE_GPU_FAILURE)
    assert "Batch size mismatch" in cli("extract", "log").stdout


def test_an_absent_file_is_bad_usage(cli):
    done = cli("extract", "absent.log")
    assert (done.returncode, "absent.log" in done.stderr) == (2, True)


def test_a_binary_file_is_bad_usage(cli, project):
    (project / "model.onnx").write_bytes(bytes(range(256)) * 20)
    done = cli("extract", "model.onnx")
    assert (done.returncode, "is not a text file" in done.stderr) == (2, True)


def test_every_named_file_must_have_results(cli, project):
    (project / "good").write_text(samples.TFLITE)
    (project / "empty").write_text("")
    assert cli("extract", "good", "empty").returncode == 4
    assert cli("extract", ".").returncode == 0


def test_a_compressed_log_on_standard_input(cli_process, project):
    (project / "log").write_bytes(gzip.compress(samples.TFLITE.encode()))
    with (project / "log").open("rb") as stream:
        done = cli_process("extract", "-", "--json", "--device", "pixel-8", stdin=stream)
    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, result["source"], result["device"]) == (0, "stdin", "pixel-8")


def test_a_saved_run_reads_back_once(cli, project):
    (project / "log").write_text(samples.TFLITE)
    saved = json.loads(cli("extract", "log", "--save", "--json").stdout)
    folder = Store.at().folder(saved["run_id"])
    (folder / "logs").mkdir()
    (folder / "logs" / "logcat").write_text(samples.TFLITE)
    for source in (folder, folder / "results.json"):
        assert json.loads(cli("extract", source, "--save", "--json").stdout) == saved
    assert Store.at().run_ids() == [saved["run_id"]]


def test_a_log_without_results_is_not_saved(cli, project):
    (project / "log").write_text("nothing")
    assert cli("extract", "log", "--save").returncode == 4
    assert Store.at().run_ids() == []


def test_results_of_a_later_release_are_refused(cli, project):
    (project / "results.json").write_text('{"format": 2, "results": []}')
    done = cli("extract", "results.json")
    assert (done.returncode, "Upgrade" in done.stderr) == (2, True)
