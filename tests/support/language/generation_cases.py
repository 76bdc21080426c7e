"""One suite of decoders, with the tokens that each must choose. The host and the harness are both held to it."""

from functools import partial

import numpy as np

from tests.support.language import cache_decoders, decoders
from tests.support.language.decoders import PROMPT, attending_logits, greedy, summing_logits

NEW_TOKENS = 18
FEATURES = np.linspace(-1, 1, 3 * decoders.WIDTH, dtype=np.float32).reshape(1, 3, -1)
REFERENCES = {
    "growing": summing_logits,
    "growing_deep": summing_logits,
    "in_place": attending_logits,
    "in_place_deep": attending_logits,
    "mixed": cache_decoders.mixed_logits,
    "mixed_deep": cache_decoders.mixed_logits,
    "fixed_deep": summing_logits,
    "encoded": partial(summing_logits, encoded=2 * FEATURES.sum((0, 1))),
    "signatures": summing_logits,
    "signatures_deep": summing_logits,
    "recurrent": summing_logits,
    "recurrent_deep": summing_logits,
    "own_cache": summing_logits,
}


def entry(name, file, **generate):
    return {"name": name, "file": file, "generate": {"prompt": PROMPT, "new_tokens": NEW_TOKENS, **generate}}


def onnx_entries(folder):
    decoders.optimum_decoder(folder / "optimum.onnx")
    decoders.optimum_decoder(folder / "retrained.onnx", seed=1)
    decoders.genai_decoder(folder / "genai/model.onnx")
    cache_decoders.mixed_decoder(folder / "mixed/model.onnx")
    cache_decoders.fixed_decoder(folder / "fixed/model.onnx")
    decoders.encoder_and_decoder(folder)
    np.save(folder / "features.npy", FEATURES)
    return [
        entry("growing", "optimum.onnx", chunk=3) | {"baseline": "retrained.onnx"},
        entry("growing_deep", "optimum.onnx", chunk=4, depth=10),
        entry("in_place", "genai/model.onnx"),
        entry("in_place_deep", "genai/model.onnx", chunk=4, depth=10),
        entry("mixed", "mixed/model.onnx"),
        entry("mixed_deep", "mixed/model.onnx", chunk=4, depth=10),
        entry("fixed_deep", "fixed/model.onnx", chunk=4, depth=10),
        entry("encoded", "decoder_model_merged.onnx", encoder="encoder_model.onnx")
        | {"inputs": {"features": {"file": "features.npy"}}},
    ]


def litert_entries(folder):
    decoders.litert_decoder(folder / "decoder.tflite", widths=(4, 8))
    decoders.litert_decoder(folder / "recurrent.tflite", widths=(2,), recurrent=True)
    return [
        entry("signatures", "decoder.tflite") | {"scenarios": ["cpu_1thread", "xnnpack_1thread"]},
        entry("signatures_deep", "decoder.tflite", chunk=4, depth=10),
        entry("recurrent", "recurrent.tflite"),
        entry("recurrent_deep", "recurrent.tflite", depth=10),
    ]


def assert_generated(cell, workload):
    assert cell.status == "ok", cell.error
    before = [*workload.generation.filler, *PROMPT]
    assert cell.generation.token_ids == greedy(REFERENCES[cell.model], before, NEW_TOKENS)
    assert len(set(cell.generation.token_ids)) > 2
    assert (cell.accuracy.passed, cell.accuracy.varies) == (True, True)
    assert [(name, each.dtype, each.infinite) for name, each in cell.work.outputs.items()] == [
        ("logits", "float32", None)
    ]
    assert (cell.surroundings.cpu_ms_per_inference is None) == cell.model.startswith("recurrent")
    assert len(cell.generation.passes) == cell.calls.count > 1
    for times, token_ns in zip(cell.generation.passes, cell.calls.samples_ns, strict=True):
        assert (times.steps, len(times.stretches_ns)) == (NEW_TOKENS - 1, 16)
        assert token_ns == sum(times.stretches_ns) // times.steps
        assert times.first_token_ns >= times.prefill_ns + (times.encode_ns or 0) > 0
        assert (times.encode_ns is not None) == (cell.model == "encoded")


def assert_fed_the_baselines_tokens(pairs):
    """Of `growing`, whose baseline has other weights."""
    tokens = greedy(partial(summing_logits, seed=1), PROMPT, NEW_TOKENS)
    streams = [[*PROMPT, *tokens[:step]] for step in range(NEW_TOKENS)]
    wanted, given = (np.array([summing_logits(stream, seed) for stream in streams]) for seed in (1, 0))
    (logits,) = pairs.output_difference
    assert (logits.sums.rows, logits.sums.matching_rows) == (NEW_TOKENS, sum(given.argmax(1) == tokens))
    assert np.isclose(logits.sums.error_squares, np.square(given - wanted).sum(), rtol=1e-4)
    assert np.isclose(
        logits.sums.centred_products, np.sum((given - given.mean(0)) * (wanted - wanted.mean(0))), rtol=1e-4
    )
    assert pairs.baseline_outputs["logits"].shape == [wanted.shape[1]]
    assert not any(block.metrics for block in pairs.blocks)
    assert all(len(block.baseline_passes) == len(block.candidate_passes) == 2 for block in pairs.blocks)
