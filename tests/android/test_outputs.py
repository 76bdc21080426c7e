"""Collapse and agreement where they are easy to get wrong, on the host and in the harness alike."""

import numpy as np
import pytest

from dgcloud.host.execution import execute
from dgcloud.logs.agreement import agreement_of
from dgcloud.schema.records import CellRecord
from tests.support import models, needs
from tests.support.android import bench

PAIRED = {"timing": {"paired_blocks": 2}}


def both(make, folder, name):
    """A model, and its copy with zero weights."""
    make(folder / f"{name}-old.onnx", 1)
    make(folder / f"{name}.onnx", 0)
    return PAIRED | {"file": f"{name}.onnx", "baseline": f"{name}-old.onnx"}


def onnx_tables(folder):
    row = ("float32", [1, 16])
    weights = np.random.default_rng(0).standard_normal((16, 16)).astype(np.float32)

    def recurrent(path, scale):
        nodes = [("MatMul", ["x", "w"], ["a"]), ("Add", ["a", "h"], ["b"]), ("Cos", ["b"], ["y"])]
        models.onnx_graph(path, nodes, {"x": row, "h": row}, {"y": row}, {"w": scale * weights})

    def noisy(path, scale):
        nodes = [("MatMul", ["x", "w"], ["a"]), ("RandomNormalLike", ["a"], ["n"]), ("Add", ["a", "n"], ["y"])]
        models.onnx_graph(path, nodes, {"x": row}, {"y": row}, {"w": scale * weights})

    def product(path, scale):
        models.onnx_graph(path, [("Mul", ["x", "w"], ["y"])], {"x": row}, {"y": row}, {"w": scale * weights[:1]})

    nodes = [("Gather", ["w", "ids"], ["e"]), ("ReduceMax", ["e"], ["y"], {"axes": [1], "keepdims": 0})]
    models.onnx_graph(folder / "bag.onnx", nodes, {"ids": ("int64", [1, 8])}, {"y": row}, {"w": weights})
    for rows in (3, 5):
        np.save(folder / f"rows{rows}.npy", weights[:rows])
    np.save(folder / "steps.npy", weights[:6, None])
    lengths = both(lambda path, scale: models.onnx_model(path, rows="rows", scale=scale), folder, "lengths")
    return [
        lengths | {"sequences": [{"inputs": {"x": {"file": f"rows{n}.npy", "shape": [n, 16]}}} for n in (3, 5)]},
        both(recurrent, folder, "recurrent")
        | {"carry": {"y": "h"}, "sequences": [{"inputs": {"x": {"file": "steps.npy"}}}]},
        both(noisy, folder, "noisy"),
        both(product, folder, "signed_zeros"),
        {"file": "bag.onnx", "inputs": {"ids": {"values": [[1, 2, 3, 4, 5, 6, 7, 8]]}}},
    ]


def tflite_tables(folder):
    needs.modules("ai_edge_litert")
    models.tflite_int8(folder / "old.tflite", inputs=(0.012, 5))
    models.tflite_int8(folder / "recalibrated.tflite", outputs=(0.045, -20))
    models.tflite_int8(folder / "tenfold.tflite", inputs=(0.012, 5), weights=0.02, outputs=(0.4, 0))
    return [PAIRED | {"file": f"{name}.tflite", "baseline": "old.tflite"} for name in ("recalibrated", "tenfold")]


@pytest.fixture(scope="module", params=["host", pytest.param("android", marks=pytest.mark.android)])
def cell(request, tmp_path_factory):
    cells = []
    for tables in (onnx_tables, tflite_tables):
        folder = tmp_path_factory.mktemp("outputs")
        bundle = bench.plan(folder, tables(folder))
        if request.param == "host":
            cells += [record for record in execute(bundle) if isinstance(record, CellRecord)]
        else:
            cells += bench.execute(bundle).records.cells.values()
    return {each.model: each for each in cells}


@pytest.mark.parametrize("model", ["lengths", "recurrent", "signed_zeros"])
def test_no_length_of_a_sample_nor_state_nor_sign_of_zero_hides_a_collapse(cell, model):
    assert (cell[model].accuracy.varies, cell[model].pairs.baseline_varies) == (False, True)


def test_random_outputs_prove_nothing(cell):
    assert cell["noisy"].accuracy.varies is None


def test_a_model_that_ignores_the_order_of_its_tokens_has_not_collapsed(cell):
    assert cell["bag"].accuracy.varies


def test_quantised_inputs_and_outputs_are_compared_as_what_they_stand_for(cell):
    assert agreement_of([cell["recalibrated"].pairs]).snr_db > 28
    assert agreement_of([cell["tenfold"].pairs]).snr_db == pytest.approx(20 * np.log10(1 / 9), abs=0.01)
