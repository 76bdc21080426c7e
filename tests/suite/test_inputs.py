from typing import get_args

import numpy as np
import onnx
import pytest

from dgcloud.schema.stored_tensors import DType
from dgcloud.schema.tensors import numpy_dtype
from dgcloud.suite.data import values
from tests.support import models, needs
from tests.support.suite.samples import encoder, entry


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("float32", -0.5, 0.5), ("int64", 0, 99), ("uint8", 0, 254), ("int8", -127, 127), ("int16", 0, 0), ("bool", 0, 1)],
)
def test_random_inputs_span_tflites_ranges(dtype, low, high):
    array = values.seeded(dtype, [20_000], None, "0/0", "")
    assert (array.min(), array.max()) == pytest.approx((low, high), abs=1e-3)


def test_random_bytes_never_change():
    """History compares runs across releases, so these values are a promise."""
    assert values.seeded("int32", [4], None, "0/0", "").tolist() == [47, 68, 64, 44]
    assert values.seeded("float32", [2], None, "0/0", "").tobytes().hex() == "8c92e03e1fc4e23a"


def test_the_widest_ranges_do_not_overflow():
    assert values.seeded("int64", [99], (-(2**63), 2**63 - 1), "", "").min() < -(2**61)
    assert values.seeded("uint64", [99], (2**64 - 2, 2**64 - 1), "", "").min() == 2**64 - 2


@pytest.mark.parametrize("dtype", get_args(DType))
def test_every_type_reaches_the_model(project, plan, dtype):
    models.onnx_identity(project / "m.onnx", dtype)
    (project / "own.aar").touch()  # The default library does not take them all.
    made = plan("m.onnx", toml='[runtimes.onnx]\naar = "own.aar"')
    assert made.input().dtype == numpy_dtype(dtype)
    assert made.step.expected[0].tensor.blob == made.step.inputs[0].blob


def test_inputs_follow_the_seed_and_nothing_else(project, plan):
    models.onnx_model(project / "m.onnx")
    models.onnx_model(project / "other.onnx", width=8)
    alone = plan("m.onnx").step.inputs
    assert plan("other.onnx", "m.onnx").bundle.plan.workloads[1].sequences[0][0].inputs == alone
    assert plan("m.onnx", toml="seed = 1").step.inputs != alone


def test_an_open_batch_becomes_one_with_a_notice(project, plan):
    models.onnx_model(project / "m.onnx", rows="N")
    made = plan("m.onnx")
    assert made.step.inputs[0].shape == [1, 16] and "batch dimension of 'x' is set to 1" in made.notices


def test_other_open_dimensions_are_listed_with_flags_that_work(project, plan, refusal):
    encoder(project / "m.onnx")
    said = refusal("m.onnx")
    assert said.count("has the open shape [batch_size, sequence_length]") == 3
    flags = next(line for line in said.splitlines() if "--shape" in line).split()[1::2]
    assert [tensor.shape for tensor in plan("m.onnx", shapes=flags).step.inputs] == [[1, 128]] * 3


@pytest.mark.parametrize("flag", ["input_ids=1,9", "input_ids=[1, 9]", "input_ids=1x9", "0=1,9", "sequence_length=9"])
@pytest.mark.parametrize("written", ["", "inputs.attention_mask.shape = [1, 128]"])
def test_one_flag_sizes_every_input_that_shares_the_dimension(project, plan, flag, written):
    encoder(project / "m.onnx")
    assert [tensor.shape for tensor in plan(toml=entry(written), shapes=[flag]).step.inputs] == [[1, 9]] * 3


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("input_id=1,9", "Did you mean 'input_ids'?"),
        ("input_ids=9", "does not fit 'input_ids', which is [batch_size, sequence_length]"),
        ("input_ids=1,-1", "none open"),
        ("1,9", "not an input's name"),
        ("input_ids=1,9:int32", "is int64"),
        ("input_ids=999999999,999999999", "over the limit of 512 MiB"),
    ],
)
def test_a_wrong_flag_is_never_ignored(project, refusal, flag, message):
    encoder(project / "m.onnx")
    assert message in refusal("m.onnx", shapes=[flag])


def test_a_transformers_mask_and_token_types_get_valid_values(project, plan):
    encoder(project / "m.onnx")
    made = plan("m.onnx", shapes=["input_ids=1,9"])
    assert (made.input(1) == 1).all() and (made.input(2) == 0).all() and made.input(0).std() > 0
    assert "'token_type_ids' is all 0s" in made.notices


@pytest.mark.parametrize("for_phones", [True, False])
def test_only_the_integer_input_that_fails_becomes_constant(project, plan, for_phones):
    nodes = [("Gather", ["table", "kind"], ["t"]), ("Add", ["t", "word"], ["y"])]
    tensor = ("int64", [9])
    models.onnx_graph(
        project / "m.onnx", nodes, {"word": tensor, "kind": tensor}, {"y": tensor}, {"table": np.arange(3)}
    )
    made = plan("m.onnx", for_phones=for_phones)
    assert made.input(0).std() > 0 and (made.input(1) == 1).all()
    assert "'kind' is all 1s" in made.warnings


def test_where_no_constant_helps_the_likely_input_is_named(project, refusal):
    inputs = {"x": ("float32", [6]), "size": ("int64", [2])}
    models.onnx_graph(project / "m.onnx", [("Reshape", ["x", "size"], ["y"])], inputs, {"y": ("float32", None)})
    assert "The likely cause is 'size'" in refusal("m.onnx")


@pytest.mark.parametrize(
    "table",
    [
        "values = [[1, 2], [3, 4]]",
        "values = [1, 2, 3, 4.0]",
        'file = "x.npy"',
        'file = "fortran.npy"',
        'file = "big-endian.npy"',
        'file = "double.npy"',
        'file = "x.pb"',
        'file = "x.bin"',
    ],
)
def test_each_way_to_give_values(project, plan, table):
    models.onnx_identity(project / "m.onnx", shape=["N", 2, 2])
    x = np.float32([[[1, 2], [3, 4]]])
    for name, array in {"x": x, "fortran": np.asfortranarray(x), "big-endian": x.astype(">f4")}.items():
        np.save(project / name, array)
    np.save(project / "double", x[0].astype(float))
    onnx.save_tensor(onnx.numpy_helper.from_array(x), project / "x.pb")
    x.tofile(project / "x.bin")
    np.testing.assert_array_equal(plan(toml=entry(f"inputs.x = {{ {table} }}")).input(), x, strict=True)


def test_constants_ranges_strings_and_bfloat16(project, plan):
    models.onnx_identity(project / "m.onnx", "int8", [99])
    assert set(plan(toml=entry("inputs.x.constant = -3")).input()) == {-3}
    assert set(plan(toml=entry("inputs.x.range = [-1, 1]")).input()) == {-1, 0, 1}
    models.onnx_identity(project / "m.onnx", "string", [2])
    (project / "x.bin").write_bytes("né\0b\0".encode())
    np.save(project / "x.npy", ["né", "b"])
    for table in ('file = "x.bin"', 'file = "x.npy"', 'values = ["né", "b"]'):
        assert plan(toml=entry(f"inputs.x.{table}")).input().tolist() == ["né", "b"]
    models.onnx_identity(project / "m.onnx", "bfloat16", [2])
    np.save(project / "x.npy", np.array([1.5, 2], numpy_dtype("bfloat16")))
    assert plan(toml=entry('inputs.x.file = "x.npy"')).input().tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inputs.X = {}", "line 3: models[0].inputs.X: the model has no input 'X'.\nDid you mean 'x'?"),
        ("inputs.x.shape = [3, 3]", "the shape [3, 3] does not fit 'x', which is [2, 3]"),
        ("inputs.x.values = [1, 2]", "has 2 values, but 'x' is uint8 [2, 3], which takes 6"),
        ("inputs.x.values = [[1, 2, 3], [4]]", "differ in length"),
        ("inputs.x.constant = 300", "uint8 cannot hold 300"),
        ("inputs.x.constant = 0.5", "uint8 cannot hold 0.5"),
        ("inputs.x.constant = 'a'", "uint8 cannot hold 'a'"),
        ("inputs.x.range = [-1, 1]", "uint8 cannot hold -1"),
        ("inputs.x.file = 'short.bin'", "short.bin has 5 bytes, but 'x' is uint8 [2, 3], which takes 6"),
        ("inputs.x.file = 'turned.npy'", "Transpose it"),
        ("inputs.x.file = 'float.npy'", "holds float64 values, but 'x' is uint8"),
        ("inputs.x.file = 'wide.npy'", "holds int64 values, but 'x' is uint8"),
        ("inputs.x.file = 'cut.npy'", "cut.npy is cut off"),
        ("inputs.x.file = 'objects.npy'", "pickled objects"),
        ("inputs.x.file = 'cut.pb'", "cut.pb is cut off"),
        ("inputs.x.file = 'cat.jpg'", "cat.jpg is damaged"),
        ("inputs.x.file = 'absent.npy'", "absent.npy does not exist"),
        ("inputs.x.scalar = true", "is a tensor"),
        ("inputs.x = {}\ninputs.0 = {}", "are the same input"),
    ],
    ids=range(19),
)
def test_data_that_does_not_fit_is_named(project, refusal, line, message):
    models.onnx_identity(project / "m.onnx", "uint8", [2, 3])
    arrays = {"turned": np.zeros((3, 2), "u1"), "float": np.ones((2, 3)), "wide": np.full((2, 3), 256, "i8")}
    for name, array in (arrays | {"objects": np.array([{}])}).items():
        np.save(project / name, array)
    cut = (project / "float.npy").read_bytes()[:-1]
    for name, content in {"short.bin": bytes(5), "cat.jpg": bytes(6), "cut.npy": cut, "cut.pb": b"\x4a\x7f"}.items():
        (project / name).write_bytes(content)
    assert message in refusal(toml=entry(line))


def test_a_tflite_signatures_names_select_it(project, plan):
    models.tflite_model(project / "m.tflite", signature="serve")
    assert plan("m.tflite").workload.method is None
    made = plan(toml='[[models]]\nfile = "m.tflite"\ninputs.input.constant = 2')
    assert (made.workload.method, made.step.inputs[0].name) == ("serve", "input")


def test_an_unknown_signature_is_refused(project, refusal):
    models.tflite_model(project / "m.tflite", signature="serve")
    assert "no signature 'serv'" in refusal(toml='[[models]]\nfile = "m.tflite"\nsignature = "serv"')


def test_a_pytorch_method_takes_tensors_and_scalars(project, plan, refusal, child_probe):
    needs.modules("torch")
    models.pytorch_trainer(project / "m.pt")
    head = '[[models]]\nfile = "m.pt"\nmethod = "train_step"\n'
    made = plan(toml=head + "inputs.learning_rate.constant = 2\ninputs.data.values = [[1, 2]]\noutputs.loss.atol = 0")
    found = [(tensor.name, tensor.dtype, tensor.shape, tensor.scalar) for tensor in made.step.inputs]
    assert found == [("data", "int64", [1, 2], False), ("learning_rate", "float64", [], True)]
    assert made.array(made.step.expected[0].tensor).tolist() == [[2, 4]]
    said = refusal(toml=head)
    assert "'data' has no stated shape" in said and "inputs.learning_rate = { constant = 0.5 }" in said


@pytest.mark.parametrize("name", ["cat.jpg", "example.pb"])
def test_one_string_may_be_any_bytes(project, plan, no_runtimes, name):
    models.onnx_identity(project / "m.onnx", "string", [1])
    (project / name).write_bytes(b"\xff\xd8\0\1\0")
    made = plan(toml=entry(f'inputs.x = {{ dtype = "string", shape = [1], file = "{name}" }}'))
    assert made.bundle.blobs.path(made.step.inputs[0].blob).read_bytes() == b"\5\0\0\0\xff\xd8\0\1\0"


def test_absurd_nesting_is_refused(project, refusal):
    models.onnx_identity(project / "m.onnx")
    assert "`values`" in refusal(toml=entry(f"inputs.x.values = {'[' * 99}1{']' * 99}"))


def test_an_empty_dimension_hides_no_absurd_one(project, refusal):
    models.onnx_identity(project / "m.onnx", shape=["N", "M"])
    assert "over the limit" in refusal(toml=entry(f"inputs.x = {{ values = [], shape = [{10**19}, 0] }}"))
