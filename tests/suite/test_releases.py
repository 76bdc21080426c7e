"""A model that the phones' library is too old to load is refused before anything is built."""

import onnx
import pytest

from tests import decoders, models, needs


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


def test_turning_off_the_try_on_this_computer_lifts_no_limit_of_the_phones(project, refusal):
    entry = f'[[models]]\nfile = "{stamped(project / "m.onnx", opset=22)}"\npreflight = false\n'
    assert "needs onnx 1.21.0 or later" in refusal(toml=entry + library("1.20.0"))


@pytest.mark.parametrize("folder", ["new", "release"])
def test_each_side_s_encoder_is_held_to_the_same_limits(project, refusal, folder):
    for each in ("new", "release"):
        decoders.encoder_and_decoder(project / each)
    encoder = onnx.load(project / folder / "encoder_model.onnx")
    encoder.ir_version = 14
    onnx.save(encoder, project / folder / "encoder_model.onnx")
    entry = (
        '[[models]]\nfile = "new/decoder_model_merged.onnx"\nbaseline = "release/decoder_model_merged.onnx"\n'
        'generate = { encoder = "new/encoder_model.onnx", prompt = [1], new_tokens = 2 }\n'
    )
    assert f"{folder}/encoder_model.onnx needs onnx 1.32.0 or later" in refusal(toml=entry + library("1.29.0"))


def test_no_job_asks_for_webgpu_of_a_release_without_it(project, plan):
    name = stamped(project / "m.onnx")
    planned = plan(name, toml=library("1.21.0"), scenarios=["gpu_default"]).planned
    assert not planned.bundles and "1.22.0" in planned.unsupported[0].reason
    assert plan(name, toml=library("1.22.0"), scenarios=["gpu_default"]).bundle.plan.cases


def test_no_job_asks_for_qnn_of_the_library_without_it(project, plan):
    name = stamped(project / "m.onnx")
    planned = plan(name, scenarios=["qnn"]).planned
    assert not planned.bundles and "onnxruntime-android-qnn" in planned.unsupported[0].reason
    assert plan(name, scenarios=["qnn"], for_phones=False).bundle.plan.cases
    (project / "qnn.aar").touch()
    assert plan(name, scenarios=["qnn"], toml='[runtimes.onnx]\naar = "qnn.aar"').bundle.plan.cases
