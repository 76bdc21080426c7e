"""Decode speed on the host against a bare loop and onnxruntime-genai's own engine, on one file and one thread.

    python benchmarks/generation.py FOLDER/model.onnx [--rounds 15]

The model is one from onnxruntime-genai's builder, and that package must be installed. The three take turns in one
process, and each figure is the median of the rounds' ratios. Exits 1 if dgcloud is over 3% off the bare loop, or
over 10% off the engine.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import numpy as np
import onnxruntime as ort
import onnxruntime_genai as genai

from dgcloud.host.engines import engine_class
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.timing import Timer
from tests.support.android import bench

DEPTHS = (16, 1024)
PROMPT_TOKENS, STEPS = 4, 16
LIMITS_PERCENT = {"bare loop": 3, "onnxruntime-genai": 10}


def bare_loop(path, tokens):
    """Like the engine, it keeps past and present in one buffer."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    head_size = json.loads(path.with_name("genai_config.json").read_text())["model"]["decoder"]["head_size"]
    binding, buffers = session.io_binding(), []
    binding.bind_output("logits")
    for past in session.get_inputs()[2:]:
        shape = (1, past.shape[1], len(tokens) + STEPS + 1, head_size)
        buffers.append(ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32)))
        binding.bind_ortvalue_input(past.name, buffers[-1])
        binding.bind_ortvalue_output(past.name.replace("past_key_values", "present"), buffers[-1])

    def step(ids, depth):
        binding.bind_cpu_input("input_ids", np.array([ids]))
        binding.bind_cpu_input("attention_mask", np.ones((1, depth + len(ids)), np.int64))
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        return int(binding.get_outputs_as_ortvaluevector()[0].numpy()[0, -1].argmax())

    for start in range(0, len(tokens), 128):
        first = step(tokens[start : start + 128], start)

    def token_ns():
        step(tokens[-PROMPT_TOKENS:], len(tokens) - PROMPT_TOKENS)  # The others come warm from a prompt too.
        token, start_ns = first, time.perf_counter_ns()
        for depth in range(len(tokens), len(tokens) + STEPS):
            token = step([token], depth)
        return (time.perf_counter_ns() - start_ns) / STEPS

    token_ns.buffers = buffers
    return token_ns


def engine(path, tokens):
    config = genai.Config(str(path.parent))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    length = len(tokens) + STEPS + 2
    parameters.set_search_options(do_sample=False, min_length=length, max_length=length)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(tokens)

    def token_ns():
        generator.rewind_to(len(tokens) - PROMPT_TOKENS)
        generator.append_tokens(tokens[-PROMPT_TOKENS:])
        generator.generate_next_token()  # It chooses from the prompt's logits, and runs nothing.
        start_ns = time.perf_counter_ns()
        for _ in range(STEPS):
            generator.generate_next_token()
        return (time.perf_counter_ns() - start_ns) / STEPS

    token_ns.model = model
    return token_ns


def measure(path, depth, rounds, folder):
    """Each loop's nanoseconds for a token, round by round."""
    generate = {"depth": depth - PROMPT_TOKENS, "prompt_tokens": PROMPT_TOKENS, "new_tokens": STEPS + 1}
    bundle = bench.plan(folder, [{"file": str(path), "generate": generate, "preflight": False}])
    (side,) = bundle.plan.sides(bundle.plan.cases[0])
    tokens = [*side.workload.generation.filler, *side.workload.generation.prompt]
    runner = GeneratingRunner(engine_class("onnx")(side.scenario), side.workload, bundle.blobs, folder, Timer())
    with ExitStack() as stack:
        loops = {
            "dgcloud": stack.enter_context(runner.load()).time_next,
            "bare loop": bare_loop(path, tokens),
            "onnxruntime-genai": engine(path, tokens),
        }
        times_ns = {name: [] for name in loops}
        for turn in range(rounds + 1):
            for name in list(loops)[:: 1 if turn % 2 else -1]:
                times_ns[name].append(loops[name]())
    return {name: samples[1:] for name, samples in times_ns.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    missed = False
    for depth in DEPTHS:
        with tempfile.TemporaryDirectory() as folder:
            times_ns = measure(options.model.absolute(), depth, options.rounds, Path(folder))
        print(f"depth {depth}: dgcloud decodes {1e9 / statistics.median(times_ns['dgcloud']):.1f} tokens a second")
        for name, limit_percent in LIMITS_PERCENT.items():
            ratios = [theirs / ours for theirs, ours in zip(times_ns[name], times_ns["dgcloud"], strict=True)]
            percent = 100 * (statistics.median(ratios) - 1)
            missed |= abs(percent) > limit_percent
            print(f"  its speed against the {name}'s: {percent:+.1f}%")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
