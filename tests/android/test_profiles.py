"""Operator profiles through the real APKs, with the names that dgcloud then gives them."""

from functools import cache

import pytest
import tomli_w

from dgcloud.logs.cells import to_result
from dgcloud.logs.operator_changes import operator_changes
from dgcloud.progress import Progress
from dgcloud.runs.operator_names import OperatorNamer
from dgcloud.suite.comparing import as_comparison
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support import needs, operator_models
from tests.support.android import bench
from tests.support.operator_models import EVEN, INSERTED

pytestmark = pytest.mark.android

interpreters = pytest.mark.parametrize("runtime", ["litert", "tflite"])
PAIRED = {"paired_blocks": 4}


def onnx_tables(folder):
    operator_models.onnx_chain(folder / "old.onnx", EVEN)
    operator_models.onnx_chain(folder / "new.onnx", INSERTED)
    operator_models.onnx_chain(folder / "nameless.onnx", EVEN, named=False)
    return [
        {"name": "planted", "file": "new.onnx", "baseline": "old.onnx", "timing": PAIRED},
        {"name": "even", "file": "nameless.onnx", "profile": True},
    ]


def interpreter_tables(folder):
    from tests.support.android import tflite_graphs

    operator_models.tflite_chain(folder / "old.tflite", EVEN)
    operator_models.tflite_chain(folder / "new.tflite", INSERTED)
    operator_models.tflite_chain(folder / "open.tflite", EVEN, open_size=True)
    both = {"scenarios": ["cpu_1thread", "xnnpack_1thread"]}
    image = {"x": {"shape": [1, 64, 64, operator_models.CHANNELS]}}
    pairs = {"a": {"values": [[1, 2], [3, 4]]}, "b": {"values": [[10, 20], [30, 40]]}}
    words = {"x": {"values": ["a", "", "c", "dé"]}, "indices": {"values": [3, 0, 1]}}
    profiled = [
        {"name": "even", "file": "open.tflite", "inputs": image, "scenarios": [*both["scenarios"], "xnnpack_2threads"]},
        {"file": tflite_graphs.two_signatures(folder / "signed.tflite").name, "signature": "times", "inputs": pairs},
        {"file": tflite_graphs.gather(folder / "words.tflite", "STRING").name, "inputs": words},
        {
            "file": tflite_graphs.partly_delegable(folder / "partly.tflite").name,
            "inputs": {"indices": {"range": [0, 3]}},
            "scenarios": ["xnnpack_1thread"],
        },
    ]
    planted = {"name": "planted", "file": "new.tflite", "baseline": "old.tflite", "timing": PAIRED} | both
    return [planted, *({"scenarios": ["cpu_1thread"], "profile": True} | table for table in profiled)]


@pytest.fixture(scope="module")
def result_of(tmp_path_factory):
    needs.modules("ai_edge_litert")

    @cache
    def executed(runtime):
        folder = tmp_path_factory.mktemp(runtime)
        tables = onnx_tables(folder) if runtime == "onnx" else interpreter_tables(folder)
        return bench.execute(bench.plan(folder, [table | {"runtime": runtime} for table in tables]), profile="pairs")

    def result(runtime, model, scenario="cpu_1thread"):
        cell = executed(runtime).measured(model, scenario)
        assert cell.profile or cell.pairs.candidate_profile, executed(runtime).log_of(model, scenario)
        return to_result(OperatorNamer().named(cell, executed(runtime).bundle.folder), None, "phone")

    return result


@pytest.mark.parametrize(
    ("runtime", "scenario"),
    [
        ("onnx", "cpu_1thread"),
        ("litert", "cpu_1thread"),
        ("litert", "xnnpack_1thread"),
        ("tflite", "cpu_1thread"),
        ("tflite", "xnnpack_1thread"),
    ],
)
def test_a_planted_operator_is_named_first(result_of, runtime, scenario):
    first = operator_changes(result_of(runtime, "planted", scenario).pairs)[0]
    assert (first.name, first.kind, first.baseline_ms) == ("planted", "appeared", 0)


def test_nameless_onnx_nodes_go_by_their_outputs(result_of):
    convolutions = [operator for operator in result_of("onnx", "even").profile if "Conv" in operator.op_type]
    assert {(operator.name, operator.count) for operator in convolutions} == {(name, 10) for name in EVEN}


@interpreters
@pytest.mark.parametrize(
    ("scenario", "provider"), [("cpu_1thread", "CPU"), ("xnnpack_1thread", "XNNPACK"), ("xnnpack_2threads", "XNNPACK")]
)
def test_the_profile_is_of_the_scenario_and_the_size_that_were_timed(result_of, runtime, scenario, provider):
    profile = result_of(runtime, "even", scenario).profile
    listed = {(operator.name, operator.op_type, operator.provider, operator.count) for operator in profile}
    assert listed == {(name, "CONV_2D", provider, 10) for name in EVEN}
    # At the file's own size, one pixel, a convolution takes a few microseconds.
    assert min(operator.median_ms for operator in profile) > 0.05


@interpreters
def test_signatures_and_strings_are_profiled(result_of, runtime):
    assert [(each.name, each.op_type) for each in result_of(runtime, "signed").profile] == [("out", "MUL")]
    assert [(each.name, each.op_type) for each in result_of(runtime, "words").profile] == [("y", "GATHER")]


@interpreters
def test_what_xnnpack_leaves_is_shown_on_the_cpu(result_of, runtime):
    providers = {each.name: each.provider for each in result_of(runtime, "partly", "xnnpack_1thread").profile}
    assert providers == {"h1": "XNNPACK", "h2": "XNNPACK", "y": "CPU"}


def test_two_libraries_in_one_process_each_profile_their_own_side(tmp_path):
    """Each class loader has a copy of JNA. The two libraries' XNNPACKs have different names for an addition."""
    needs.modules("ai_edge_litert")
    from tests.support.android import tflite_graphs

    table = {"file": tflite_graphs.partly_delegable(tmp_path / "net.tflite").name, "scenarios": ["xnnpack_1thread"]}
    table["inputs"] = {"indices": {"range": [0, 3]}}
    config = {"timing": bench.BRIEF_TIMING | PAIRED, "models": [table]}
    (tmp_path / "dgcloud.toml").write_text(tomli_w.dumps(config))
    suite = as_comparison(load_suite(SuiteRequest(cwd=tmp_path)), ["tflite", "litert"])
    (bundle,) = make_plans(suite, tmp_path / "plans", for_phones=True, progress=Progress()).bundles
    (pairs,) = [cell.pairs for cell in bench.execute(bundle, profile="pairs").records.cells.values() if cell.pairs]
    assert {operator.op_type for operator in pairs.baseline_profile} == {"Add (ND, F32)", "GATHER"}
    assert {operator.op_type for operator in pairs.candidate_profile} == {"Add (ND)", "GATHER"}
