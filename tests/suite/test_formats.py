import gzip
import pickle

import onnx
import pytest

from dgcloud.errors import UsageError
from dgcloud.suite.models.formats import detect
from tests.support import models, needs
from tests.support.suite.samples import FULL, LITE, zipped


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("mnist.ort", "ort"),
        ("identity_string.onnx", "onnx"),
        ("multi_add.bin", "tflite"),
        ("foo1.pt", "torchscript"),
        ("dummy_test_model.ptl", "torchscript-lite"),
        ("add.pte", "executorch"),
    ],
)
def test_content_decides_whatever_the_suffix(project, name, found):
    (project / "model.onnx").write_bytes(needs.shared(f"corpus/models/{name}").read_bytes())
    assert detect(project / "model.onnx").name == found


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html><html>", "a web page"),
        (gzip.compress(b"x", mtime=0), "an archive"),
        (pickle.dumps({}), "pickle"),
        (zipped("archive/data.pkl", "archive/data/0"), "state dict"),
        (zipped("notes.txt"), "zip archive"),
        (FULL[:-30], "cut off"),
        (b"\x10\0\0\0\0\0\0\0" + b'{"weight": {}}  ', "safetensors"),
        (b'{"framework": "ONNX"}', "--config"),
        (b"hello", "not a model"),
        (bytes(5000), "not a model"),
    ],
    ids=range(12),
)
def test_what_is_no_model_is_named(project, refusal, content, message):
    (project / "m.onnx").write_bytes(content)
    said = refusal("m.onnx")
    assert said.startswith("m.onnx is ") and message in said


def test_a_missing_file_and_a_folder(project, refusal):
    models.onnx_model(project / "saved/model.onnx")
    assert refusal("saved/modle.onnx").endswith("does not exist.\nDid you mean 'model.onnx'?")
    assert "is a directory" in refusal("saved")


@pytest.mark.parametrize("make", [models.onnx_model, models.tflite_model])
def test_a_model_cut_anywhere_is_refused_without_its_runtime(project, make):
    whole = make(project / "whole", width=4).read_bytes()
    # A flatbuffer ends in a name, which the runtime does not need.
    for length in range(8, len(whole) - 16, 7):
        (project / "cut").write_bytes(whole[:length])
        with pytest.raises(UsageError, match="cut off"):
            detect(project / "cut")


def test_full_torchscript_offered_as_lite_gets_the_export_fix(project, refusal):
    (project / "m.ptl").write_bytes(FULL)
    for said in (
        refusal(toml='[[models]]\nfile = "m.ptl"\nruntime = "pytorch-lite"'),
        refusal("m.ptl", toml="", runtime="pytorch_lite"),
    ):
        assert "m.ptl is full TorchScript" in said and "_save_for_lite_interpreter" in said


def test_a_misleading_suffix_is_remarked_on(project, plan, no_runtimes):
    (project / "full.ptl").write_bytes(FULL)
    (project / "lite.pt").write_bytes(LITE)
    made = plan("full.ptl", "lite.pt", shapes=["x=1,4"])
    assert [bundle.plan.runtime for bundle in made.planned.bundles] == ["pytorch", "pytorch-lite"]
    assert "full.ptl is full TorchScript despite its suffix" in made.warnings


def test_external_data_travels_with_the_model_and_is_part_of_its_identity(project, plan):
    models.onnx_model(project / "m.onnx", external="weights/w.bin")
    first = plan("m.onnx").workload.file
    models.onnx_model(project / "m.onnx", external="weights/w.bin", seed=1)
    second = plan("m.onnx").workload.file
    assert list(first.companions) == ["weights/w.bin"]
    assert first.size_bytes == first.blob.size_bytes + 2 * 16 * 16 * 4
    assert first.blob == second.blob and first.identity_sha256 != second.identity_sha256


def test_missing_or_short_external_data_is_named(project, refusal):
    models.onnx_model(project / "m.onnx", external="w.bin")
    (project / "w.bin").write_bytes(b"short")
    assert "w.bin is cut off: it has 5 of 2,048 bytes" in refusal("m.onnx")
    (project / "w.bin").unlink()
    assert "external data file w.bin does not exist" in refusal("m.onnx")


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "..\\w.bin", "{project}/w.bin", "C:w.bin", ""])
def test_external_data_cannot_come_from_outside_the_models_folder(project, refusal, location):
    model = onnx.load(models.onnx_model(project / "m.onnx", external="w.bin"), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(project=project)
    (project / "in").mkdir()
    (project / "in/m.onnx").write_bytes(model.SerializeToString())
    assert "not inside the model's folder" in refusal("in/m.onnx")


def test_a_link_may_lead_only_where_the_models_own_does(project, plan, refusal):
    models.onnx_model(project / "store/m.onnx", external="w.bin")
    (project / "view").mkdir()
    for name in ("m.onnx", "w.bin"):
        (project / "view" / name).symlink_to(project / "store" / name)
    assert plan("view/m.onnx", for_phones=False).workload.file.companions
    (project / "view/m.onnx").unlink()
    (project / "view/m.onnx").write_bytes((project / "store/m.onnx").read_bytes())
    assert "a link out of the model's folder" in refusal("view/m.onnx")


def test_external_data_is_found_across_the_chunks_of_the_search(project, plan, monkeypatch):
    monkeypatch.setattr("dgcloud.host.engines.marks._CHUNK_BYTES", 3)
    models.onnx_model(project / "m.onnx", external="w.bin")
    assert list(plan("m.onnx").workload.file.companions) == ["w.bin"]
