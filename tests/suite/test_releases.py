"""A model that the phones' library is too old to load is refused before anything is built."""

import onnx
import pytest

from dgcloud.suite.models.formats.tflite_releases import OPERATORS
from tests.support import models, needs
from tests.support.language import decoders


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


def test_the_opsets_of_local_functions_count_even_if_none_is_called(project, refusal):
    model = onnx.load(project / stamped(project / "m.onnx"))
    relu = onnx.helper.make_node("Relu", ["x"], ["y"])
    opsets = [onnx.helper.make_opsetid("", 27)]
    model.functions.append(onnx.helper.make_function("own", "Idle", ["x"], ["y"], [relu], opsets))
    onnx.save(model, project / "m.onnx")
    assert "needs onnx 1.32.0 or later for its opset 27" in refusal("m.onnx", toml=library("1.29.0"))


def test_an_ort_file_goes_by_the_opsets_of_its_operators(project, plan, refusal):
    """Relu last changed in opset 14, and Elu in 22. ONNX Runtime ignores the opset that the file states."""
    import onnxruntime

    for operator in ("Relu", "Elu"):
        ends = {"x": ("float32", [1])}, {"y": ("float32", [1])}
        model = onnx.load(models.onnx_graph(project / "m.onnx", [(operator, ["x"], ["y"])], *ends))
        model.opset_import[0].version = 22
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(project / f"{operator}.ort")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
    assert plan("Relu.ort", toml=library("1.20.0")).bundle.plan.cases
    assert "needs onnx 1.21.0 or later for its opset 22" in refusal("Elu.ort", toml=library("1.20.0"))


def stamped_tflite(path, operator="FULLY_CONNECTED", version=1, stated=None):
    """Adds an operator code that no node uses. The libraries look for it all the same."""
    needs.modules("ai_edge_litert")
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(models.tflite_model(path).read_bytes())
    code = getattr(schema.BuiltinOperator, operator)
    numbers = {"builtinCode": code, "deprecatedBuiltinCode": min(code, 127), "version": version}
    model.operatorCodes.append(models.tflite_table("OperatorCode", **numbers))
    if stated:
        model.metadata = [models.tflite_table("Metadata", name="min_runtime_version", buffer=len(model.buffers))]
        model.buffers.append(models.tflite_table("Buffer", data=list(stated.encode().ljust(16, b"\0"))))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path.name


def test_tflite_goes_by_the_release_that_the_converter_states(project, plan, refusal):
    name = stamped_tflite(project / "m.tflite", stated="2.17.0")
    assert "needs tflite 2.17.0 or later" in refusal(name, runtime="tflite")
    assert plan(name, runtime="litert").bundle.plan.cases


@pytest.mark.parametrize(
    ("runtime", "release", "operator", "version", "needed"),
    [
        ("tflite", "2.16.1", "FULLY_CONNECTED", 12, "2.17.0"),
        ("tflite", "2.16.1", "STABLEHLO_COMPOSITE", 1, "2.17.0"),
        ("tflite", "2.14.0", "CONV_2D", 8, "2.15.0"),
        ("litert", "2.3.0", "FULLY_CONNECTED", 15, "2.4.0"),
        ("litert", "2.4.1", "TANH", 40, "2.4.2"),
    ],
)
def test_a_newer_operator_is_refused_by_name(project, refusal, runtime, release, operator, version, needed):
    name = stamped_tflite(project / "m.tflite", operator, version)
    said = refusal(name, runtime=runtime, toml=library(release, runtime))
    assert f"needs {runtime} {needed} or later for its {operator} version {version}" in said


def test_a_converter_that_states_too_early_a_release_is_not_believed(project, refusal):
    name = stamped_tflite(project / "m.tflite", "TRANSPOSE", 7, stated="2.14.4")
    assert "TRANSPOSE version 7" in refusal(name, runtime="tflite")


@pytest.mark.parametrize(("runtime", "newest"), [("tflite", 11), ("litert", 14)])
def test_the_default_library_takes_its_newest_operators(project, plan, runtime, newest):
    assert "newer" not in plan(stamped_tflite(project / "m.tflite", version=newest), runtime=runtime).notices


def test_a_library_whose_limits_are_unknown_gets_a_note(project, plan):
    name = stamped_tflite(project / "m.tflite")
    assert "newer than the phones' litert 2.1.0" in plan(name, toml=library("2.1.0", "litert")).notices


def test_the_operators_have_the_numbers_of_the_schema():
    needs.modules("ai_edge_litert")
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    assert [getattr(BuiltinOperator, name) for name in OPERATORS] == list(range(len(OPERATORS)))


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


def test_no_job_asks_onnx_runtime_to_choose_an_nnapi_accelerator(project, plan):
    own = '[scenarios.own]\nbackend = "nnapi"\nnnapi_accelerator_name = "dsp"'
    planned = plan(stamped(project / "m.onnx"), toml=own, scenarios=["own"]).planned
    assert not planned.bundles and "nnapi_accelerator_name" in planned.unsupported[0].reason
