"""Files as people save, pack and name them, and the limits on them."""

import codecs
import gzip
import io
import json
import random
import tarfile
import tracemalloc
import zipfile

import pytest

from dgcloud.errors import UsageError
from dgcloud.logs import limits, sources
from dgcloud.logs.executions import RecordAssembler
from dgcloud.logs.extract import extract
from dgcloud.logs.findings import Findings
from dgcloud.logs.lines import stem_of
from dgcloud.logs.reading import readers
from dgcloud.text import read_text
from tests.support.logs import fuzz, samples
from tests.support.logs.logcats import NOISE, logcat, with_noise
from tests.support.logs.recordings import cell, flat, framed


def each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.splitlines()).encode()


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
    "utf-16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32-unmarked": lambda text: text.encode("utf-32-le"),
    "rotated": lambda text: bytes(303) + text.encode(),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "cr-cr-lf": lambda text: text.replace("\n", "\r\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "colour": each_line("\x1b[1;32m{}\x1b[0m"),
    "github": each_line("2026-12-01T10:00:01.1234567Z {}"),
    "gh-run-view": each_line("bench\tRun tests\t2026-12-01T10:00:01.1234567Z {}"),
    "jenkins": each_line("[2026-12-01T10:00:01.123Z] {}"),
    "teamcity": each_line("[10:00:01] {}"),
    "joined": each_line("\ufeff{}"),
}
ONLY_FOR_LOGS = [way for way in SAVED if "unmarked" in way or way == "rotated"]
TEXTS = samples.EVERY_FORMAT | {"records": "\n".join(flat(framed(cell()))) + "\n"}


def figures(results):
    return [result.model_dump(exclude={"source"}) for result in results.results], results.complete


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(name, content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("way", [way for way in SAVED if way not in ONLY_FOR_LOGS])
def test_a_configuration_reads_the_same_however_it_was_saved(tmp_path, way):
    text = '[[models]]\n\nfile = "modèles/café.onnx"\n'
    (tmp_path / "saved").write_bytes(SAVED[way](text))
    assert read_text(tmp_path / "saved") == text


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("猫\n犬\n".encode("utf-16"), "猫\n犬\n"),
        ("猫".encode("utf-16") + "1".encode("utf-16-le"), "猫1"),
        ("crème – 5 €".encode("cp1252"), "crème – 5 €"),  # noqa: RUF001
        ("".encode("utf-8-sig"), ""),
    ],
)
def test_text_that_is_easily_taken_for_another_encoding(tmp_path, content, text):
    (tmp_path / "labels").write_bytes(content)
    assert read_text(tmp_path / "labels") == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *((SAVED[way]("café\n"), "zero bytes") for way in ONLY_FOR_LOGS),
        ("cat\ndog\n".encode("utf-16")[:-1], "zero bytes"),
        ("猫、犬\n".encode("shift-jis"), "not UTF-8"),
    ],
)
def test_text_whose_encoding_would_be_a_guess_is_refused(tmp_path, content, cause):
    (tmp_path / "labels").write_bytes(content)
    with pytest.raises(UsageError, match=f"labels as text.*{cause}"):
        read_text(tmp_path / "labels")


def test_stray_bytes_in_a_log_cost_no_figure(extracted):
    damaged = b"\x81\xff\n" + samples.TFLITE.encode().replace(b"net.tflite", b"caf\xe9.tflite")
    assert figures(extracted(damaged)) == figures(extracted(samples.TFLITE.replace("net.tflite", "caf\ufffd.tflite")))


def test_a_time_of_day_in_a_label_file_is_kept(tmp_path):
    (tmp_path / "labels").write_text("12:00:00 noon\nmidnight\n")
    assert read_text(tmp_path / "labels") == "12:00:00 noon\nmidnight\n"


@pytest.mark.parametrize("way", [way for way in SAVED if way != "windows-1252"])
def test_a_log_reads_the_same_however_it_was_saved(extracted, way):
    for name, text in TEXTS.items():
        text = text.replace("net.tflite", "café.tflite")
        assert figures(extracted(SAVED[way](text))) == figures(extracted(text)), name


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda content: zipped({"out/log": content, "video.mp4": random.Random(0).randbytes(5000)}),
        lambda content: gzip.compress(zipped({"inner.zip": zipped({"log.gz": gzip.compress(content)})})),
        lambda content: tarred("./log", content),
        lambda content: b"adb logcat\n" * 1000 + content.decode().encode("utf-16-le"),
    ],
)
def test_archives_are_known_by_content(extracted, pack):
    assert figures(extracted(pack(samples.TFLITE.encode()))) == figures(extracted(samples.TFLITE))


@pytest.mark.parametrize("style", ["long", "studio", "threadtime", "studio-export"])
def test_where_a_block_ends_changes_nothing(extracted, monkeypatch, style):
    text = logcat(style, [message for text in TEXTS.values() for message in with_noise(text)])
    whole = extracted(text)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 211)
    assert figures(extracted(text)) == figures(whole)


def test_problems_have_their_line_number_far_into_a_log(extracted):
    results = extracted("noise\n" * 300_000 + "INSTRUMENTATION_ABORTED: System has crashed.")
    assert results.problems[0].line == 300_001


def test_test_labs_folders_name_the_devices(extracted):
    archive = zipped({f"{device}-en-portrait/logcat": samples.TFLITE for device in ("shiba-34", "tokay-35")})
    assert [result.device for result in extracted(archive).results] == ["shiba:34", "tokay:35"]


def test_paths_with_spaces_accents_a_tilde_or_backslashes(tmp_path, monkeypatch):
    (tmp_path / "mes résultats").mkdir()
    (tmp_path / "mes résultats" / "log").write_text(samples.TFLITE)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert extract([type(tmp_path)("~\\mes résultats\\log")]).complete


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda: b"x" * (limits.LINE_BYTES + 1), "a line is longer than 8 MiB"),
        (lambda: b'{"benchmarks": ' + b"[" * 100_000, "nested more than 64 deep"),
        (lambda: b"DepthGauger stats: " + b'{"a":' * 100_000, "nested more than 64 deep"),
        (lambda: gzip.compress(samples.TFLITE.encode())[:-30], "Cannot unpack"),
        (lambda: logcat("studio-export", NOISE)[:-40], "cut off or damaged"),
        (lambda: samples.benchmark_data().replace("timeNs", r"\ud800Ns"), "cut off or damaged"),
        (lambda: zipped({"log": samples.TFLITE})[:-30], "Cannot unpack"),
        (lambda: gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x"))))), "more than 4 deep"),
    ],
)
def test_what_is_past_a_limit_or_broken_is_refused(extracted, content, said):
    with pytest.raises(UsageError, match=said):
        extracted(content())


@pytest.mark.parametrize(
    ("limit", "content", "said"),
    [
        ("EXPANSION_ALLOWANCE_BYTES", lambda: gzip.compress(b"\n" * 20_000_000), "more than 500 times its size"),
        ("EXPANSION_ALLOWANCE_BYTES", lambda: zipped({"log": bytes(20_000_000)}), "more than 500 times its size"),
        ("ARCHIVE_MEMBERS", lambda: zipped({str(number): "" for number in range(1001)}), "more than 1,000 files"),
        ("DOCUMENT_BYTES", samples.benchmark_data, "a JSON document is larger"),
    ],
)
def test_the_large_limits_hold_when_made_small(extracted, monkeypatch, limit, content, said):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(UsageError, match=said):
        extracted(content())


def test_a_log_is_streamed(tmp_path):
    noise = logcat("threadtime", NOISE[:2] * 5000).encode()
    (tmp_path / "log").write_bytes(samples.TFLITE.encode() + noise * 30)
    extract([tmp_path / "log"])
    tracemalloc.start()
    try:
        assert extract([tmp_path / "log"]).complete
        assert tracemalloc.get_traced_memory()[1] < 5 * len(noise)
    finally:
        tracemalloc.stop()


def test_the_needles_stay_few_and_long_enough_for_the_fast_search():
    needles = {stem_of(needle) for reader in readers(Findings("log"), RecordAssembler()) for needle in reader.needles()}
    assert len(needles) <= 64 and min(map(len, needles)) >= 4


def test_mangled_logs_give_results_or_a_refusal():
    dice, refused = random.Random(0), 0
    for _ in range(400):
        data = bytearray(dice.choice(fuzz.SEEDS))
        for _ in range(dice.randint(1, 6)):
            at, donor = dice.randrange(len(data) + 1), dice.choice(fuzz.SEEDS)
            start = dice.randrange(len(donor))
            data[at : at + dice.choice([0, 1, 40])] = donor[start : start + dice.choice([0, 1, 80])]
        printed = fuzz.read(bytes(data))
        refused += printed is None
        assert printed is None or json.loads(printed)["format"] == 1
    assert 0 < refused < 200
