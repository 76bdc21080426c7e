"""A folder or archive of results is incomplete when one phone's are not in it."""

import gzip
import io
import json
import shutil
import tarfile

import pytest

from dgcloud.errors import UsageError
from dgcloud.logs.extract import extract
from tests.logs.test_files import zipped
from tests.support.logs import samples
from tests.support.logs.logcats import NOISE, Message, logcat
from tests.support.logs.recordings import cell, flat, framed

GOOD = logcat("threadtime", [Message(samples.TFLITE)])
NOTHING = logcat("threadtime", NOISE)
RECORDS = "\n".join(flat(framed(cell())))
DATA = samples.benchmark_data()
PASSED = samples.instrumented({"note": "none"})
VIDEO = bytes(range(256)) * 8
SHIBA, TOKAY = "shiba-34-en-portrait", "tokay-35-en-portrait"
FOLDER = None


@pytest.fixture(params=["folder", "zip", "gztar", "nested"])
def read(request, tmp_path):
    """Extracts the files, as a folder or packed."""

    def call(files):
        root = tmp_path / "results"
        for name, content in files.items():
            path = root / "run" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is FOLDER:
                path.mkdir()
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        if request.param == "folder":
            return extract([root])
        (tmp_path / "outer").mkdir()
        kind = "zip" if request.param == "nested" else request.param
        archive = type(root)(shutil.make_archive(str(tmp_path / "outer" / "packed"), kind, root))
        return extract([archive.parent if request.param == "nested" else archive])

    return call


def empty_tar():
    buffer = io.BytesIO()
    tarfile.open(fileobj=buffer, mode="w:gz").close()
    return buffer.getvalue()


LOST = {
    "empty": ({f"{SHIBA}/logcat": GOOD, f"{TOKAY}/logcat": ""}, TOKAY),
    "no-results": ({f"{SHIBA}/logcat": RECORDS, f"{TOKAY}/logcat": NOTHING}, TOKAY),
    "absent": ({f"{SHIBA}/logcat": GOOD, f"{TOKAY}/instrumentation.results": PASSED}, TOKAY),
    "only-a-video": ({f"{SHIBA}/logcat": GOOD, f"{TOKAY}/video.mp4": VIDEO}, TOKAY),
    "empty-folder": ({f"{SHIBA}/logcat": GOOD, TOKAY: FOLDER}, TOKAY),
    "compressed": ({f"{SHIBA}/logcat": GOOD, f"{TOKAY}/logcat.gz": gzip.compress(b"")}, TOKAY),
    "empty-archive": ({f"{SHIBA}/logcat": GOOD, f"{TOKAY}.tgz": empty_tar()}, TOKAY),
    "own-matrix": ({f"a/{SHIBA}/logcat": GOOD, f"b/{TOKAY}/logcat": ""}, TOKAY),
    "one-night": ({f"mon/{SHIBA}/logcat": GOOD, f"tue/{SHIBA}/logcat": ""}, "tue"),
    "shard": (
        {f"{SHIBA}-shard_0/logcat": GOOD, f"{SHIBA}-shard_1/logcat": "", f"{SHIBA}-shard_1/a.results": PASSED},
        "shard_1",
    ),
    "other-farm": ({"pixel/logcat.txt": GOOD, "galaxy/logcat.txt": " \n"}, "galaxy"),
    "other-farm-absent": ({"pixel/logcat": GOOD, "pixel/video.mp4": VIDEO, "galaxy/video.mp4": VIDEO}, "galaxy"),
    "other-farm-runner": ({"pixel/logcat": GOOD, "galaxy/instrumentation.txt": PASSED}, "galaxy"),
    "other-farm-json": ({"pixel/logcat": "", "pixel/out/a.json": DATA, "galaxy/logcat": ""}, "galaxy"),
    "deep": ({"Pixel 8/Tests/1.logcat": GOOD, "Galaxy S24/Tests/2.logcat": NOTHING}, "Galaxy S24"),
    "wrapped": ({"pixel.d/pixel/logcat": GOOD, "galaxy.d/galaxy/logcat": ""}, "galaxy.d"),
    "known-by-content": ({"pixel/1.txt": GOOD, "galaxy/2.txt": NOTHING}, "galaxy"),
    "same-name": ({"pixel/bench.txt": samples.TFLITE, "galaxy/bench.txt": ""}, "galaxy"),
    "flat-empty": ({"pixel.logcat": GOOD, "galaxy.logcat": ""}, "galaxy.logcat"),
    "flat-no-results": ({"logcat-pixel7.txt": GOOD, "logcat-pixel8.txt": NOTHING}, "logcat-pixel8.txt"),
    "flat-adb-error": ({"logcat-pixel.txt": GOOD, "logcat-galaxy.txt": "error: device offline"}, "logcat-galaxy.txt"),
    "flat-json": ({"pixel.logcat": NOTHING, "pixel-benchmarkData.json": DATA, "galaxy.logcat": ""}, "galaxy.logcat"),
    "flat-test-lab": ({f"{SHIBA}.txt": GOOD, f"{TOKAY}.txt": ""}, TOKAY),
    "zero-byte-archive": ({"pixel.zip": zipped({"logcat": GOOD}), "galaxy.zip": ""}, "galaxy.zip"),
    "zero-bytes": ({"a-benchmarkData.json": DATA, "b-benchmarkData.json": ""}, "b-benchmarkData.json"),
    "blank": ({"logcat": GOOD, "out/benchmarkData.json": " \r\n"}, "out/benchmarkData.json"),
    "zeros": ({"logcat": GOOD, "benchmarkData.json": bytes(100)}, "benchmarkData.json"),
    "cut-early": ({"logcat": GOOD, "benchmarkData.json": DATA[:9]}, "benchmarkData.json"),
    "cut-late": ({"logcat": GOOD, "benchmarkData.json.gz": gzip.compress(DATA[:-40].encode())}, "benchmarkData.json"),
}
WHOLE = {
    "unrelated": {"logcat": GOOD, "stderr.txt": "", "notes/todo.txt": "x", "empty": FOLDER, "video/video.mp4": VIDEO},
    "beside-a-phone": {"pixel/logcat": GOOD, "pixel/README": "x", "docs/README": "x", "build/out.txt": ""},
    "json-beside-empty-logcat": {f"{SHIBA}/logcat": GOOD, f"{TOKAY}/logcat": "", f"{TOKAY}/artifacts/a.json": DATA},
    "flat-json": {"pixel-logcat.txt": GOOD, "galaxy-logcat.txt": "", "galaxy-benchmarkData.json": DATA},
    "sorted-by-kind": {f"logs/{SHIBA}/logcat": "", f"data/{SHIBA}/benchmarkData.json": DATA},
    "each-tests-log": {f"{SHIBA}/test_cases/0000_logcat": GOOD, f"{SHIBA}/test_cases/0001_logcat": NOTHING},
    "gradle": {"logcat-com.acme.Sort-quick.txt": GOOD, "logcat-com.acme.Login-works.txt": NOTHING},
    "script": {"pixel/logcat": GOOD, "scripts/logcat.sh": "adb logcat -d"},
    "rotated": {"logcat.txt": GOOD, "logcat.txt.1": NOTHING},
    "set-up": {"Tests Suite/Logcat.logcat": GOOD, "Setup Suite/Logcat.logcat": NOTHING},
    "shard-of-other-tests": {
        f"{SHIBA}-shard_0/logcat": GOOD,
        f"{SHIBA}-shard_1/logcat": NOTHING,
        f"{SHIBA}-shard_1/instrumentation.results": PASSED,
    },
    "no-times": {"logcat": GOOD, "benchmarkData.json": samples.benchmark_data(samples.benchmark(metrics={}))},
    "hidden": {f"{SHIBA}/logcat": GOOD, f"__MACOSX/run/{TOKAY}/._logcat": ""},
    "merged-report": {f"{SHIBA}/logcat": GOOD, f"{SHIBA}-test_results_merged.xml": "<testsuites/>"},
}


@pytest.mark.parametrize("case", LOST)
def test_what_is_lost_is_named(read, case):
    files, name = LOST[case]
    results = read(files)
    (problem,) = results.problems
    assert name in problem.source
    assert not results.complete
    assert [result.status for result in results.results] == ["ok"]


@pytest.mark.parametrize("case", WHOLE)
def test_an_ordinary_folder_is_complete(read, case):
    results = read(WHOLE[case])
    assert (results.complete, results.problems) == (True, [])


def test_a_stored_runs_own_logs_are_not_phones(read, extracted):
    stored = extracted(GOOD).model_dump_json()
    assert read({"results.json": stored, "logs/job1/logcat.txt": "", "logs/job2/logcat.txt": GOOD}).complete


def test_each_lost_phone_has_its_own_cause(read):
    crash = "FATAL EXCEPTION: main\nProcess: com.acme.app, PID: 77\njava.lang.IllegalStateException: no session"
    crashed = logcat("threadtime", [Message(crash, "AndroidRuntime", 77, "E")])
    results = read({f"{SHIBA}/logcat": GOOD, f"{TOKAY}/logcat": crashed, "husky-34-en-portrait/logcat": ""})
    assert [(problem.kind, problem.device) for problem in results.problems] == [
        ("java_exception", None),
        ("no_results", "husky:34"),
        ("no_results", "tokay:35"),
    ]


def test_a_cut_file_that_is_named_itself_cannot_be_read(tmp_path):
    (tmp_path / "benchmarkData.json").write_text(DATA[:-40])
    with pytest.raises(UsageError, match="cut off or damaged"):
        extract([tmp_path / "benchmarkData.json"])


def test_the_command_exits_4_and_names_the_phone(cli, project):
    for name, content in {f"a/{SHIBA}": GOOD, f"b/{SHIBA}": GOOD, f"b/{TOKAY}": ""}.items():
        (project / name).mkdir(parents=True)
        (project / name / "logcat").write_text(content)
    assert cli("extract", "a").returncode == 0
    for arguments in (["a", "b"], ["."]):
        done = cli("extract", *arguments)
        assert (done.returncode, "tokay:35" in done.stdout) == (4, True)
    assert len(json.loads(cli("extract", "a", "b", "--json").stdout)["results"]) == 2
