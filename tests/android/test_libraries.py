"""Several libraries in one APK, each under its own class loader, really executed."""

import hashlib
import io
import zipfile

import numpy as np
import pytest

from dgcloud.gate.summary import with_comparison
from dgcloud.logs.agreement import agreement_of
from dgcloud.logs.cells import to_result
from tests.support import models, needs
from tests.support.android import bench, checks
from tests.support.phone.choice import has_art
from tests.support.phone.libraries import onnx_aar

pytestmark = pytest.mark.android


def compared(folder, files, libraries, blocks=4):
    needs.programs("java", "javac", "gradle", "gcc")
    needs.modules("ai_edge_litert")
    bundle = bench.compared_plan(folder, files, libraries, bench.BRIEF_TIMING | {"paired_blocks": blocks})
    executed = bench.execute(bundle)
    cells = [executed.records.cells[case.index] for case in bundle.plan.cases]
    assert [cell.error for cell in cells] == [None] * len(cells)
    return executed, cells


def packed_sha256(executed, place, name):
    with zipfile.ZipFile(executed.apks.test.path) as apk:
        assert not [entry for entry in apk.namelist() if entry.startswith("lib/")]
        with zipfile.ZipFile(io.BytesIO(apk.read(f"assets/dgcloud/libraries/{place}.apk"))) as library:
            return hashlib.sha256(library.read(f"lib/x86_64/{name}")).hexdigest()


def assert_two_native_files(executed, cell, name):
    mapped = [proof.mapped_files[name] for proof in (cell.pairs.baseline_library, cell.library)]
    assert mapped == [packed_sha256(executed, place, name) for place in (0, 1)]
    assert mapped[0] != mapped[1]
    if has_art():
        with zipfile.ZipFile(executed.apks.test.path) as apk:
            carried = apk.extract("assets/dgcloud/libraries/0.apk", executed.bundle.folder)
        checks.accepted_by_art(executed.apks.test.path, "dev.dgcloud.device.SeparateLibrary")
        checks.accepted_by_art(carried, "dev.dgcloud.device.RuntimeAdapter")


def test_two_releases_of_tflite_take_turns_and_one_passes_against_itself(tmp_path):
    model = models.tflite_model(tmp_path / "net.tflite", layers=20, width=128, rows=64)
    libraries = ["tflite=2.16.1", "tflite=2.14.0", "tflite=2.16.1"]
    executed, (_, earlier, itself) = compared(tmp_path, [model], libraries, blocks=20)

    assert (earlier.pairs.baseline_library.version, earlier.library.version) == ("2.16.1", "2.14.0")
    assert_two_native_files(executed, earlier, "libtensorflowlite_jni.so")
    assert earlier.pairs.changes == ["library tflite 2.16.1 for x86_64 -> tflite 2.14.0 for x86_64"]
    assert len(earlier.pairs.blocks) == 20
    assert agreement_of([earlier.pairs]).snr_db > 80

    assert [case.library for case in executed.bundle.plan.cases] == [0, 1, 2]
    assert itself.library == itself.pairs.baseline_library
    result = with_comparison(to_result(itself, None, None))
    assert result.agreement.max_abs_error == 0
    assert "median_ms" in result.changes
    # Other tests share the processor, which only adds time. So each block's fastest inferences are compared.
    ratios = [np.min(block.candidate_ns) / np.min(block.baseline_ns) for block in itself.pairs.blocks]
    assert np.median(ratios) == pytest.approx(1, abs=0.3)


def test_two_releases_of_onnx_runtime_and_tflite_take_turns(tmp_path):
    files = [models.onnx_model(tmp_path / "net.onnx"), models.tflite_model(tmp_path / "lite.tflite")]
    libraries = [f"onnx={onnx_aar('earlierOnnx')}", "onnx", "tflite"]
    executed, (first, later, lite) = compared(tmp_path, files, libraries)

    # Each version is the native library's own answer.
    assert (later.pairs.baseline_library.version, later.library.version) == ("1.28.0", "1.29.0")
    assert first.library == later.pairs.baseline_library
    assert_two_native_files(executed, later, "libonnxruntime.so")

    assert (lite.pairs.baseline_library.runtime, lite.library.runtime) == ("onnx", "tflite")
    assert list(lite.library.mapped_files) == ["libtensorflowlite_jni.so"]
    result = to_result(lite, executed.records.start, None)
    assert (result.conditions.runtime, result.conditions.runtime_version) == ("tflite", "2.16.1")
    assert agreement_of(result.pairs).samples == 1
