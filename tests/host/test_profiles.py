"""Operator profiles on this computer, with the names that dgcloud then gives them."""

import numpy as np
import pytest

from dgcloud.host.engines import tally
from dgcloud.runs.operator_names import OperatorNamer
from dgcloud.schema.records import Operator, Place
from dgcloud.suite.models.formats.tflite_names import XNNPACK_KINDS, TfliteNames
from tests.support import needs, operator_models
from tests.support.models import onnx_graph
from tests.support.operator_models import CHANNELS, EVEN, SIZE

ROW = ("float32", [1, 8])
X = {"x": np.ones((1, 8), np.float32)}
WEIGHTS = {"w": np.eye(8, dtype=np.float32), "b": np.ones(8, np.float32)}


@pytest.fixture
def profile_of(plans):
    def profile(path, inputs, backend="cpu", **fields):
        runtime = "onnx" if path.suffix == ".onnx" else "litert"
        workload = plans.workload(path, inputs, **fields)
        options = {"profile": True, "scenario": {"backend": backend}}
        cell = plans.measure(workload, runtime, **options)
        assert cell.status == "ok", cell.error
        return OperatorNamer().named(cell, plans.bundle(workload, runtime=runtime, **options).folder).profile

    return profile


@pytest.fixture
def graphs():
    needs.modules("ai_edge_litert")
    from tests.support.android import tflite_graphs

    return tflite_graphs


@pytest.mark.parametrize("named", [True, False])
def test_fused_convolutions_in_another_layout_keep_the_users_names(profile_of, tmp_path, named):
    path = operator_models.onnx_chain(tmp_path / "net.onnx", EVEN, named=named)
    profile = profile_of(path, {"x": np.ones((1, CHANNELS, SIZE, SIZE), np.float32)})
    assert {operator.name for operator in profile if "Conv" in operator.op_type} == set(EVEN)
    added = {operator.name for operator in profile if "Conv" not in operator.op_type}
    assert added <= {"x (ReorderInput)", "y (ReorderOutput)"}
    assert all(0 < operator.min_ns <= operator.median_ns < operator.total_ns for operator in profile)


def test_nameless_nodes_on_two_branches_go_by_their_own_outputs(profile_of, tmp_path):
    nodes = [
        ("Sin", ["x"], ["left"]),
        ("MatMul", ["x", "w"], ["product"]),
        ("Add", ["product", "b"], ["dense"]),
        ("Cos", ["dense"], ["right"]),
        ("Sin", ["right"], ["deeper"]),
        ("Sub", ["left", "deeper"], ["y"]),
    ]
    profile = profile_of(onnx_graph(tmp_path / "net.onnx", nodes, {"x": ROW}, {"y": ROW}, WEIGHTS), X)
    types = {operator.name: operator.op_type for operator in profile}
    assert types == {"left": "Sin", "product": "Gemm", "right": "Cos", "deeper": "Sin", "y": "Sub"}


def test_a_loop_is_not_charged_for_the_nodes_in_its_body(profile_of, tmp_path):
    from onnx import TensorProto, helper

    def declared(name, kind, shape):
        return helper.make_tensor_value_info(name, kind, shape)

    square = [256, 256]
    body = helper.make_graph(
        [helper.make_node("MatMul", ["now", "now"], ["next"], name="squared")],
        "body",
        [declared("i", TensorProto.INT64, []), declared("go", TensorProto.BOOL, []), declared("now", 1, square)],
        [declared("go", TensorProto.BOOL, []), declared("next", 1, square)],
    )
    nodes = [("Loop", ["turns", "yes", "x"], ["y"], {"body": body, "name": "loop"})]
    constants = {"turns": np.array(4), "yes": np.array(True)}
    path = onnx_graph(tmp_path / "net.onnx", nodes, {"x": ("float32", square)}, {"y": ("float32", square)}, constants)
    by_name = {operator.name: operator for operator in profile_of(path, {"x": np.eye(256, dtype=np.float32)})}
    assert (by_name["squared"].count, by_name["loop"].count) == (40, 10)
    assert by_name["loop"].min_ns < by_name["squared"].min_ns


@pytest.mark.parametrize(("backend", "provider"), [("cpu", "CPU"), ("xnnpack", "XNNPACK")])
def test_litert_is_profiled_on_the_back_end_and_at_the_size_that_were_timed(
    profile_of, graphs, tmp_path, backend, provider
):
    path = operator_models.tflite_chain(tmp_path / "net.tflite", EVEN, open_size=True)
    profile = profile_of(path, {"x": np.ones((1, 64, 64, CHANNELS), np.float32)}, backend)
    listed = {(operator.name, operator.op_type, operator.provider, operator.count) for operator in profile}
    assert listed == {(name, "CONV_2D", provider, 10) for name in EVEN}
    # At the file's own size, one pixel, a convolution takes a few microseconds.
    assert min(operator.min_ns for operator in profile) > 50_000


@pytest.mark.parametrize(("method", "op_type"), [("minus", "SUB"), ("times", "MUL"), (None, "SUB")])
def test_each_signature_has_its_own_profile(profile_of, graphs, tmp_path, method, op_type):
    inputs = {name: np.ones((3, 2), np.float32) for name in "ab"}
    (operator,) = profile_of(graphs.two_signatures(tmp_path / "net.tflite"), inputs, method=method)
    assert (operator.name, operator.op_type) == ("out", op_type)


def test_a_model_of_strings_is_profiled(profile_of, graphs, tmp_path):
    inputs = {"x": np.array(["a", "", "c", "dé"], object), "indices": np.int32([3, 0, 1])}
    (operator,) = profile_of(graphs.gather(tmp_path / "net.tflite", "STRING"), inputs)
    assert (operator.name, operator.op_type) == ("y", "GATHER")


def test_what_xnnpack_leaves_is_shown_on_the_cpu(profile_of, graphs, tmp_path):
    inputs = {"x": np.ones(4, np.float32), "indices": np.int32([3, 0, 1, 2])}
    profile = profile_of(graphs.partly_delegable(tmp_path / "net.tflite"), inputs, "xnnpack")
    assert {operator.name: operator.provider for operator in profile} == {"h1": "XNNPACK", "h2": "XNNPACK", "y": "CPU"}


def test_an_unknown_release_of_litert_gives_no_profile_and_still_a_time(profile_of, graphs, tmp_path, monkeypatch):
    monkeypatch.setattr("ai_edge_litert.__version__", "2.0.3")
    inputs = {"x": np.ones(4, np.float32), "indices": np.int32([3, 0, 1, 2])}
    assert profile_of(graphs.partly_delegable(tmp_path / "net.tflite"), inputs) == []


def test_xnnpacks_operators_get_no_name_by_a_guess(graphs, tmp_path):
    names = TfliteNames.read(operator_models.tflite_chain(tmp_path / "net.tflite", EVEN))

    def renamed(*types):
        fields = {"name": "raw", "provider": "XNNPACK", "count": 1, "total_ns": 1, "place": Place(subgraph=0)}
        return [each.name for each in names.rename([Operator(op_type=f"{kind} (NC)", **fields) for kind in types])]

    assert renamed("Convolution", "Convert", "Fully Connected", "Convolution") == [
        "first",
        "Convert after first",
        "second",
        "third",
    ]
    assert renamed("Convolution", "Convolution") == ["Convolution at the start"] * 2


def test_the_builtin_codes_are_the_schemas(graphs):
    from ai_edge_litert.schema_py_generated import BuiltinOperator

    for _, builtins in XNNPACK_KINDS:
        assert {getattr(BuiltinOperator, name): name for name in builtins.values()} == builtins


def test_a_huge_model_keeps_its_slowest_operators_and_its_whole_time():
    gathered, count = tally.Tally(), tally.MOST_OPERATORS + 500
    for _ in range(3):
        for number in range(count):
            gathered.add(number, tally.Call(f"{number}/" + "n" * 1000, "Add", "CPU", number))
        gathered.end_inference()
    *listed, rest = gathered.operators()
    assert (len(listed), listed[0].median_ns, len(listed[0].name)) == (4000, count - 1, tally.LONGEST_NAME)
    assert (rest.name, rest.count, rest.median_ns) == ("other Add", 1500, sum(range(500)))
