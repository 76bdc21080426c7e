"""One suite of GGUF models, with the tokens that each must choose. The host and the harness are both held to it."""

from tests.support.language import gguf_models, llama_builds
from tests.support.language.decoders import greedy
from tests.support.language.gguf_models import PROMPT

NEW_TOKENS = 12


def builds(number=llama_builds.NEW):
    return {"llama.cpp": {"host": str(llama_builds.host_build(number)), "archive": str(llama_builds.archive(number))}}


def entry(name, file, **generate):
    return {"name": name, "file": str(file), "generate": {"prompt": PROMPT, "new_tokens": NEW_TOKENS, **generate}}


def entries(folder):
    whole = gguf_models.llama(folder / "whole.gguf")
    parts = gguf_models.llama(folder / "parts.gguf", split_max_tensors=8)
    return [
        entry("whole", whole) | {"scenarios": ["cpu_1thread", "gpu_default"]},
        entry("deep", parts, depth=70, chunk=3) | {"scenarios": ["cpu_2threads"]},
    ]


def assert_generated(cells, plan):
    """`cells` begin with those of `entries`."""
    whole, on_gpu, deep = cells[:3]
    for cell in (whole, deep):
        assert cell.status == "ok", cell.error
        before = [*plan.workload(plan.cases[cell.case]).generation.filler, *PROMPT]
        assert cell.generation.token_ids == greedy(gguf_models.llama_logits, before, NEW_TOKENS)
        assert len(set(cell.generation.token_ids)) > 2
        assert (cell.accuracy.passed, cell.accuracy.reference, cell.backend.observed) == (True, "host", "cpu")
        assert cell.surroundings.cpu_ms_per_inference is not None  # It is null for a model that had to restart.
    assert len(plan.workloads[1].file.companions) == 2
    assert on_gpu.status == "unsupported"
    assert "finds no gpu" in on_gpu.error
