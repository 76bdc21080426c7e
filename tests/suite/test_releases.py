"""A model that the phones' library is too old to load is refused before anything is built."""

import onnx
import pytest

from tests import models, needs


def stamped(path, ir_version=8, opset=17):
    model = onnx.load(models.onnx_model(path))
    model.ir_version, model.opset_import[0].version = ir_version, opset
    onnx.save(model, path)
    return path.name


def library(version, runtime="onnx"):
    return f'[runtimes.{runtime}]\nversion = "{version}"\n'


@pytest.mark.parametrize(
    ("stamp", "version", "said"),
    [
        ({"ir_version": 14}, "1.29.0", "needs onnx 1.32.0 or later for its IR version 14"),
        ({"opset": 27}, "1.29.0", "needs onnx 1.32.0 or later for its opset 27"),
        ({"opset": 22}, "1.20.0", "needs onnx 1.21.0 or later for its opset 22"),
        ({"opset": 21}, "1.9.0", "needs onnx 1.18.0 or later"),
        ({"opset": 99}, "1.32.0", "needs onnx 1.33.0 or later"),
    ],
)
def test_a_newer_onnx_model_is_refused_with_the_release_that_would_do(project, refusal, stamp, version, said):
    assert said in refusal(stamped(project / "m.onnx", **stamp), toml=library(version))


def test_the_host_and_a_new_enough_library_take_it(project, plan):
    name = stamped(project / "m.onnx", opset=22)
    assert plan(name, toml=library("1.20.0"), for_phones=False).bundle.plan.cases
    assert "newer" not in plan(name, toml=library("1.21.0")).notices


def test_tflite_goes_by_the_release_that_the_converter_states(project, plan, refusal):
    needs.modules("ai_edge_litert")
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    path = models.tflite_model(project / "m.tflite")
    assert "newer than the phones' tflite 2.16.1" in plan(path.name, runtime="tflite").notices

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    model.metadata = [models.tflite_table("Metadata", name="min_runtime_version", buffer=len(model.buffers))]
    model.buffers.append(models.tflite_table("Buffer", data=list(b"2.17.0".ljust(16, b"\0"))))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    assert "needs tflite 2.17.0 or later" in refusal(path.name, runtime="tflite")
    assert plan(path.name, runtime="litert").bundle.plan.cases
