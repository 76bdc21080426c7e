"""How often a slow operator, planted in a real model, is named first, and how often any other is named at all.

    python benchmarks/operator_changes.py [--trials 10] [--percent 15] MODEL.onnx MODEL.tflite ...

Both sides get one more fully connected layer, on an input of its own. The candidate's is so wide that the model takes
about `--percent` longer. A trial is the two confirming jobs of a blocked cell, measured on this computer.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dgcloud.suite.models.onnx_names import OnnxNames
from dgcloud.suite.models.tflite_names import TfliteNames

from dgcloud.host.engines import engine_class
from dgcloud.host.engines.port import Feed, LoadRequest
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.case_run import measure
from dgcloud.logs.operator_changes import operator_changes
from dgcloud.runs.operator_names import OperatorNamer, rename
from dgcloud.schema.plan import Scenario
from dgcloud.schema.timing import Pairing
from tests.support.host.plans import Plans

ROWS, DEPTH = 128, 256
NARROW, TRIAL_WIDTH = 4, 128
OPEN_SIZE = 32
JOBS = 2
PAIRING = Pairing(orders=["ABBA", "BAAB"] * 2, warmup_runs=1, samples_per_slot=3)


def plant_in_onnx(source, target, width):
    model = onnx.load(source)
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info("planted_in", onnx.TensorProto.FLOAT, [ROWS, DEPTH]))
    graph.output.append(helper.make_tensor_value_info("planted_out", onnx.TensorProto.FLOAT, [ROWS, width]))
    graph.initializer.append(numpy_helper.from_array(np.ones((DEPTH, width), np.float32), "planted_weights"))
    graph.node.append(helper.make_node("MatMul", ["planted_in", "planted_weights"], ["planted_out"], name="planted"))
    onnx.save(model, target)


def plant_in_tflite(source, target, width):
    def table(kind, **fields):
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    model = schema.ModelT.InitFromPackedBuf(source.read_bytes())
    graph, code = model.subgraphs[0], schema.BuiltinOperator.FULLY_CONNECTED
    first = len(graph.tensors)
    model.buffers.append(table("Buffer", data=np.ones(width * DEPTH, np.float32).view(np.uint8)))
    graph.tensors += [
        table("Tensor", name="planted_in", shape=[ROWS, DEPTH]),
        table("Tensor", name="planted_weights", shape=[width, DEPTH], buffer=len(model.buffers) - 1),
        table("Tensor", name="planted", shape=[ROWS, width]),
    ]
    model.operatorCodes.append(table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
    operator = table("Operator", opcodeIndex=len(model.operatorCodes) - 1, inputs=[first, first + 1, -1])
    operator.outputs = [first + 2]
    operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
    operator.builtinOptions = table("FullyConnectedOptions")
    graph.operators.insert(len(graph.operators) // 2, operator)
    graph.inputs, graph.outputs, model.signatureDefs = [*graph.inputs, first], [*graph.outputs, first + 2], None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    target.write_bytes(builder.Output())


def ones_for(engine, path):
    inputs = {}
    for spec in engine.load(LoadRequest(path)).signature().inputs:
        shape = [size if isinstance(size, int) else OPEN_SIZE if axis else 1 for axis, size in enumerate(spec.shape)]
        inputs[spec.name] = np.ones(shape, spec.dtype)
    return inputs


def least_secs(engine, path, inputs, folder):
    """By operator."""
    feeds = [Feed(name, array) for name, array in inputs.items()]
    model = engine.load(LoadRequest(path, feeds=feeds, profile_folder=folder))
    profile = model.profile(lambda: model.bind(feeds)(), lambda: [model.bind(feeds)() for _ in range(10)])
    names = OnnxNames if path.suffix == ".onnx" else TfliteNames
    secs = Counter()
    for operator in rename(profile, names.read(path)):
        secs[operator.name] += operator.min_ns / 1e9
    return secs


def trials(source, backend, folder, options):
    """Yields the comparisons of each trial's jobs."""
    runtime, plant = ("onnx", plant_in_onnx) if source.suffix == ".onnx" else ("litert", plant_in_tflite)
    engine = engine_class(runtime)(Scenario(name="sizing", backend=backend, num_threads=1))
    old, new = folder / f"old{source.suffix}", folder / f"new{source.suffix}"
    plant(source, old, NARROW)
    inputs = ones_for(engine, old)
    model_secs = sum(least_secs(engine, old, inputs, folder).values())
    plant(source, new, TRIAL_WIDTH)
    trial_secs = least_secs(engine, new, inputs, folder)["planted"]
    plant(source, new, round(TRIAL_WIDTH * model_secs * options.percent / 100 / trial_secs))
    plans = Plans(folder)
    workload = plans.workload(new, inputs, baseline=old)
    bundle = plans.bundle(workload, runtime=runtime, scenario={"backend": backend}, pairing=PAIRING)
    case = bundle.plan.cases[0]
    assignment = Assignment(case, bundle.plan.sides(case), plans.blobs, confirming=True)
    namer = OperatorNamer()
    for _ in range(options.trials):
        yield [namer.named(measure(assignment, folder), bundle.folder).pairs for _ in range(JOBS)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--percent", type=float, default=15)
    options = parser.parse_args()
    for source in options.models:
        for backend in ["cpu"] if source.suffix == ".onnx" else ["cpu", "xnnpack"]:
            with tempfile.TemporaryDirectory() as folder:
                named = [
                    [change.name for change in operator_changes(jobs)]
                    for jobs in trials(source, backend, Path(folder), options)
                ]
            first = sum(names[:1] == ["planted"] for names in named)
            misnamed = sum(bool(set(names) - {"planted"}) for names in named)
            print(
                f"{source.name} {backend}: named first in {first} of {len(named)} trials, another named in {misnamed}"
            )


if __name__ == "__main__":
    main()
