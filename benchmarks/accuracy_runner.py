"""Runs the inferences that accuracy_defaults.py lists on standard input. It needs only numpy and the runtimes."""

import json
import sys

import numpy as np


def with_onnx(path, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def with_litert(path, inputs, backend):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = {"cpu": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, "xnnpack": OpResolverType.BUILTIN}
    interpreter = Interpreter(path, num_threads=1, experimental_op_resolver_type=kernels[backend])
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], inputs[tensor["name"]])
    interpreter.invoke()
    return [interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()]


def main():
    for job in json.load(sys.stdin):
        inputs = dict(np.load(job["inputs"]))
        if job["model"].endswith(".onnx"):
            outputs = with_onnx(job["model"], inputs)
        else:
            outputs = with_litert(job["model"], inputs, job["backend"])
        np.savez(job["outputs"], *outputs)


if __name__ == "__main__":
    main()
