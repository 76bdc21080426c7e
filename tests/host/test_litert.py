import numpy as np
import pytest

from dgcloud.logs.agreement import agreement_of
from dgcloud.logs.cells import to_result
from dgcloud.schema.timing import Pairing
from tests.support import needs
from tests.support.host.plans import X
from tests.support.models import tflite_model, tflite_operator


@pytest.fixture(autouse=True)
def litert():
    needs.modules("ai_edge_litert")


@pytest.fixture
def path(tmp_path):
    return tflite_model(tmp_path / "m.tflite", layers=3, signature="serve")


def by_litert(path, x):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path)).get_signature_runner()(input=x)["output"]


@pytest.mark.parametrize(("runtime", "mmap"), [("litert", False), ("tflite", True)])
def test_xnnpack_is_proven_by_its_nodes(plans, path, runtime, mmap):
    workload = plans.workload(path, expected={"y": by_litert(path, X)}, mmap=mmap)
    cell = plans.measure(workload, runtime, scenario={"backend": "xnnpack", "require_full_delegation": True})
    assert cell.accuracy.passed
    assert (cell.backend.observed, cell.backend.delegated_nodes, cell.backend.total_nodes) == ("xnnpack", 3, 3)


@pytest.mark.parametrize(("backend", "delegates"), [("cpu", 0), ("xnnpack", 1)])
def test_xnnpack_is_off_in_a_cpu_scenario(plans, path, monkeypatch, backend, delegates):
    from dgcloud.host.engines import litert

    made, create = [], litert.Interpreter
    monkeypatch.setattr(litert, "Interpreter", lambda **options: made.append(create(**options)) or made[-1])
    assert plans.measure(plans.workload(path), "litert", scenario={"backend": backend}).backend.observed == backend
    assert [node["op_name"] for node in made[0]._get_ops_details()].count("DELEGATE") == delegates


def test_inputs_are_resized_from_step_to_step(plans, path):
    batches = [np.repeat(X, rows, axis=0) for rows in (3, 1, 2)]
    steps = [plans.step({"input": x}, {"output": by_litert(path, x)}) for x in batches]
    assert plans.measure(plans.workload(path, sequences=[steps], method="serve"), "litert").accuracy.passed


def test_an_unknown_signature_lists_the_choices(plans, path):
    error = plans.measure(plans.workload(path, method="predict"), "litert").error
    assert error == "The model has no signature 'predict'. Set `method` to one of: serve."


@pytest.mark.parametrize("backend", ["gpu", "nnapi", "npu", "hexagon"])
def test_accelerators_are_unsupported(plans, path, backend):
    cell = plans.measure(plans.workload(path), "tflite", scenario={"backend": backend})
    assert (cell.status, cell.calls) == ("unsupported", None)


@pytest.mark.parametrize("method", ["add", "sub"])
def test_each_signature_runs_its_own_graph(plans, method):
    path = needs.shared("corpus/models/multi_signatures.bin")
    from ai_edge_litert.interpreter import Interpreter

    x = np.float32([1, 2])
    wanted = Interpreter(str(path)).get_signature_runner(method)(x=x)["output_0"]
    assert plans.measure(plans.workload(path, {"x": x}, {"output_0": wanted}, method=method), "litert").accuracy.passed


def test_strings_run_on_the_cpu_and_are_not_called_xnnpack(plans):
    words = np.array([["a", "é", ""]], object)
    workload = plans.workload(needs.shared("corpus/models/string_input_model.bin"), {"x": words}, {"y": words})
    assert plans.measure(workload, "litert").accuracy.passed
    cell = plans.measure(workload, "litert", scenario={"backend": "xnnpack"})
    assert (cell.status, cell.calls, cell.backend.observed) == ("unsupported", None, "cpu")


@pytest.mark.parametrize("baseline_runs", [True, False])
def test_an_unsupported_candidate_still_shows_the_baselines_back_end(plans, tmp_path, baseline_runs):
    new = tflite_operator(tmp_path / "new.tflite", "ZEROS_LIKE")
    old = tflite_operator(tmp_path / "old.tflite", "ABS") if baseline_runs else new
    options = {"baseline": old, "pairing": Pairing(orders=["ABBA"]), "scenario": {"backend": "xnnpack"}}
    result = to_result(
        plans.measure(plans.workload(new, {"x": np.ones((1, 4), "f4")}), "litert", **options), None, "host"
    )
    assert (result.status, result.latency_ms) == ("unsupported", None)
    assert agreement_of(result.pairs) is None
    observed = [(pairs.baseline_backend.observed, pairs.blocks) for pairs in result.pairs]
    assert observed == ([("xnnpack", [])] if baseline_runs else [])
