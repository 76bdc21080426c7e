"""A provider ignores a name that it does not know, and refuses a value only on the phone."""

import zipfile

import pytest

from tests.support import models


def scenario(backend, option, library=""):
    return f'[scenarios.own]\nbackend = "{backend}"\nprovider_options = {{ {option} }}\n[runtimes.onnx]\n{library}'


@pytest.fixture(autouse=True)
def files(project):
    models.onnx_model(project / "m.onnx")
    with zipfile.ZipFile(project / "own.aar", "w") as aar:
        aar.writestr("jni/arm64-v8a/libonnxruntime.so", b"\0htp_option_of_tomorrow\0")


@pytest.mark.parametrize(
    ("backend", "option", "library", "said"),
    [
        ("xnnpack", "intra_op_threads = 2", "", "Did you mean 'intra_op_num_threads'?"),
        ("xnnpack", 'intra_op_num_threads = "two"', "", "a whole number"),
        ("gpu", 'preferredlayout = "NCHW"', "", "Did you mean 'preferredLayout'?"),
        ("gpu", 'preferredLayout = "nchw"', 'version = "1.23.0"', "Did you mean 'NCHW'?"),
        ("qnn", 'htp_perfomance_mode = "burst"', 'aar = "own.aar"', "Did you mean 'htp_performance_mode'?"),
        ("qnn", "htp_option = 1", 'aar = "own.aar"', "has no option 'htp_option'"),
    ],
)
def test_a_misspelt_option_is_refused_with_its_place(refusal, backend, option, library, said):
    message = refusal("m.onnx", toml=scenario(backend, option, library), scenarios=["own"])
    assert said in message and "dgcloud.toml" in message and "scenarios.own.provider_options" in message


@pytest.mark.parametrize(
    ("backend", "option", "library"),
    [
        ("xnnpack", "intra_op_num_threads = 2", ""),
        ("gpu", "enableGraphCapture = true", ""),
        ("gpu", "optionOfTomorrow = 1", 'version = "1.99.0"'),
        ("qnn", "vtcm_mb = 8, htp_option_of_tomorrow = 1", 'aar = "own.aar"'),
    ],
)
def test_what_the_library_has_or_may_have_is_taken(plan, backend, option, library):
    assert plan("m.onnx", toml=scenario(backend, option, library), scenarios=["own"]).bundle.plan.cases
