import base64
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgcloud.logs import limits
from dgcloud.logs.device_log import read_device_log
from dgcloud.schema.records import Backend, Pairs
from tests.support.logs.logcats import FORMATS, NOISE, Message, logcat
from tests.support.logs.recordings import cell, flat, framed

CELLS = [cell(0, samples=2000), cell(1)]
LINES = flat(framed(*CELLS))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")

    def call(*texts):
        files = [folder / f"{index}.txt" for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes((text if isinstance(text, str) else "\n".join(text)).encode())
        return read_device_log(files)

    return call


def is_whole(log):
    return [(list(run.cells.values()), run.ended, run.damaged) for run in log.executions] == [(CELLS, True, [])]


def test_a_long_record_is_cut_into_lines_that_logcat_keeps(read):
    assert len(LINES) > 6 and max(map(len, LINES)) < 4000
    assert is_whole(read(LINES))


@given(st.sampled_from(sorted(FORMATS)), st.lists(st.sampled_from(LINES)), st.randoms(use_true_random=False))
def test_records_survive_any_order_repeats_noise_and_format(read, style, repeats, dice):
    messages = [Message(line, "DGCLOUD") for line in LINES + repeats] + NOISE
    dice.shuffle(messages)
    log = read(logcat(style, messages))
    assert is_whole(log) and log.problems == []


@given(st.lists(st.booleans(), min_size=len(LINES), max_size=len(LINES)))
def test_parts_may_come_from_different_files(read, in_logcat):
    statuses = [
        f"INSTRUMENTATION_STATUS: dgcloud={line}" for line, kept in zip(LINES, in_logcat, strict=True) if not kept
    ]
    assert is_whole(read([line for line, kept in zip(LINES, in_logcat, strict=True) if kept], statuses))


@st.composite
def spoilt_lines(draw):
    """One line is dropped, cut short, or has a character changed or lost."""
    index = draw(st.integers(0, len(LINES) - 1))
    line = LINES[index]
    at = draw(st.integers(0, 60) | st.integers(0, len(line) - 1))
    other = draw(st.sampled_from("01fA/ ").filter(lambda character: character != line[at]))
    spoilt = draw(st.sampled_from(["", line[:at], line[:at] + other + line[at + 1 :], line[:at] + line[at + 1 :]]))
    return [*LINES[:index], spoilt, *LINES[index + 1 :]]


@given(spoilt_lines())
def test_a_dropped_or_damaged_line_is_always_noticed(read, lines):
    runs = read(lines).executions
    assert any(run.damaged or not run.ended for run in runs)
    assert all(found == CELLS[case] for run in runs for case, found in run.cells.items())


@given(spoilt_lines(), st.booleans())
def test_one_sound_copy_is_enough(read, lines, sound_first):
    log = read(LINES, lines) if sound_first else read(lines, LINES)
    assert is_whole(log)


def test_attempts_are_never_pooled(read):
    log = read(LINES + flat(framed(cell(1), execution="99999999")))
    assert [(run.execution, list(run.cells)) for run in log.executions] == [("0a1b2c3d", [0, 1]), ("99999999", [1])]


def sealed(content):
    payload = base64.b64encode(zlib.compress(content)).decode()
    return f"DGCLOUD1 f - 0a 0 1/1 {zlib.crc32(f'f - 0a 0 {payload}'.encode()):08x} {payload};"


def test_a_sound_line_that_holds_no_record_is_damage(read):
    assert "is not valid" in read(sealed(b'{"type": "cell"}')).executions[0].damaged[0]


def test_a_record_past_the_limit_is_not_expanded(read):
    (problem,) = read(sealed(b" " * (limits.RECORD_BYTES + 1))).problems
    assert "more than 32 MiB" in problem.message


def test_an_unreadable_file_costs_nothing_if_another_has_the_records(tmp_path):
    (tmp_path / "sound").write_text("\n".join(LINES))
    log = read_device_log([tmp_path / "absent", tmp_path / "sound"])
    assert is_whole(log) and log.problems == []


class TestBackEnds:
    @staticmethod
    def replacing(delegate, nodes=3, total=3, **header):
        text = f"Replacing {nodes} out of {total} node(s) with delegate ({delegate}) node, yielding 1 partitions."
        return Message(text, **header)

    @pytest.fixture
    def verified(self, read):
        def call(tested, *logged, before=(), style="threadtime", without=()):
            records = [[Message(line, "DGCLOUD") for line in lines] for lines in framed(cell(0), tested)]
            records[1] += before
            records[3] = [*([] if "begin" in without else records[3]), *logged]
            log = read(logcat(style, flat(records)), flat(framed(cell(0), tested)))
            return log.executions[0].cells[1]

        return call

    @pytest.mark.parametrize("style", ["threadtime", "tag"])
    @pytest.mark.parametrize("backend", ["nnapi", "npu", "gpu"])
    def test_a_silent_fall_back_is_unsupported(self, verified, backend, style):
        found = verified(cell(1, backend=backend), self.replacing("TfLiteXNNPackDelegate"), style=style)
        assert (found.status, found.backend.observed) == ("unsupported", "xnnpack")

    def test_it_is_caught_even_if_logcat_lost_the_begin_record(self, verified):
        found = verified(cell(1, backend="nnapi"), self.replacing("TfLiteXNNPackDelegate"), without=["begin"])
        assert found.status == "unsupported"

    def test_partial_delegation_is_counted(self, verified):
        logged = [self.replacing("TfLiteGpuDelegateV2", 20, 30), Message("Initialized OpenGL-based API.")]
        found = verified(cell(1, backend="gpu"), *logged, self.replacing("TfLiteXNNPackDelegate", 10, 11))
        assert found.status == "ok"
        assert found.backend == Backend(
            requested="gpu", observed="gpu", delegated_nodes=20, total_nodes=30, detail="OpenGL"
        )

    def test_a_delegate_that_logs_and_then_throws_proves_nothing(self, verified):
        gpu = self.replacing("TfLiteGpuDelegateV2")
        assert verified(cell(1, backend="gpu", status="unsupported"), gpu).backend.observed == "unverified"
        assert verified(cell(1, backend="gpu"), gpu, self.replacing("TfLiteXNNPackDelegate")).status == "unsupported"

    def test_either_model_of_a_pair_falling_back_is_enough(self, verified):
        paired = cell(1, backend="nnapi", pairs=Pairs(blocks=[], baseline_sha256="cd", baseline_size_bytes=1))
        logged = self.replacing("TfLiteNnapiDelegate"), self.replacing("TfLiteXNNPackDelegate", 5, 5)
        assert verified(paired, *logged).status == "unsupported"

    def test_other_processes_and_other_cases_are_no_evidence(self, verified):
        earlier = [self.replacing("TfLiteNnapiDelegate")]
        found = verified(cell(1, backend="nnapi"), self.replacing("TfLiteXNNPackDelegate", pid=99), before=earlier)
        assert (found.status, found.backend.observed) == ("ok", "unverified")

    def test_no_node_on_the_accelerator_is_a_fall_back(self, verified):
        tested = cell(1).model_copy(update={"backend": Backend(requested="qnn", observed="qnn", delegated_nodes=0)})
        assert verified(tested).status == "unsupported"
