"""Tiny LiteRT-LM bundles, written by its makers' builder. The token with the id N is the word tN."""

import json

from tests.support.language import decoders

TEXT_PROMPT = " ".join(f"t{token}" for token in decoders.PROMPT)


def words(tokens):
    return " ".join(f"t{token}" for token in tokens)


def numpys_text(count, prompt=decoders.PROMPT, never=None):
    def logits(tokens):
        values = decoders.summing_logits(tokens)
        values[[] if never is None else never] = -1e9
        return values

    return words(decoders.greedy(logits, prompt, count))


def bundle(
    path, *, seed=0, stop=199, metadata="", tokeniser=None, author="tests", backend=None, width=8, idle_layers=0
):
    """`tokeniser` is a file, in place of the one of words. `backend` is the only one that may run it."""
    model = decoders.litert_decoder(
        path.with_suffix(".inner"), seed=seed, context=256, widths=(width,), for_engine=True, idle_layers=idle_layers
    )
    if tokeniser is None:
        tokeniser = path.with_suffix(".json")
        vocabulary = {f"t{token}": token for token in range(decoders.VOCABULARY)}
        settings = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}}
        tokeniser.write_text(
            json.dumps(settings | {"model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "t0"}})
        )
    stated = f"stop_tokens {{ token_ids {{ ids: {stop} }} }} max_num_tokens: 256 {metadata}"
    return pack(path, model, tokeniser, stated, author=author, backend=backend)


def pack(path, model, tokeniser, metadata, *, author="tests", backend=None):
    from litert_lm_builder import litertlm_builder as makers

    path.with_suffix(".pbtext").write_text(metadata + " llm_model_type { generic_model {} }")
    builder = makers.LitertLmFileBuilder()
    builder.add_system_metadata(makers.Metadata(key="Authors", value=author, dtype=makers.DType.STRING))
    builder.add_llm_metadata(str(path.with_suffix(".pbtext")))
    add_tokeniser = builder.add_hf_tokenizer if tokeniser.suffix == ".json" else builder.add_sentencepiece_tokenizer
    add_tokeniser(str(tokeniser))
    builder.add_tflite_model(str(model), makers.TfLiteModelType.PREFILL_DECODE, backend_constraint=backend)
    with path.open("wb") as file:
        builder.build(file)
    return path


NEW_TOKENS = 18
STOP = decoders.greedy(decoders.summing_logits, decoders.PROMPT, 5)[-1]
TEXTS = {
    "plain": numpys_text(NEW_TOKENS),
    "ids": numpys_text(NEW_TOKENS),
    "stopping": numpys_text(NEW_TOKENS, never=STOP),
    "started": numpys_text(NEW_TOKENS, [2, *decoders.PROMPT]),
}


def entry(name, file, **generate):
    return {"name": name, "file": file, "generate": {"prompt": TEXT_PROMPT, "new_tokens": NEW_TOKENS, **generate}}


def entries(folder):
    """The host and the harness are both held to these."""
    bundle(folder / "plain.litertlm")
    bundle(folder / "signed.litertlm", author="another")
    bundle(folder / "retrained.litertlm", seed=1)
    bundle(folder / "stopping.litertlm", stop=STOP)
    template = 'prompt_templates { user { prefix: "t7 " suffix: " t8" } }'
    bundle(folder / "started.litertlm", metadata=f'start_token {{ token_str: "t2" }} {template}')
    return [
        entry("plain", "plain.litertlm") | {"baseline": "signed.litertlm"},
        entry("ids", "plain.litertlm", prompt=decoders.PROMPT) | {"baseline": "retrained.litertlm"},
        entry("stopping", "stopping.litertlm"),
        entry("started", "started.litertlm"),
    ]


def assert_wrote_numpys_text(cells):
    cells = {cell.model: cell for cell in cells if cell.model in TEXTS}
    for name, text in TEXTS.items():
        cell = cells[name]
        assert cell.status == "ok", cell.error
        assert (cell.generation.text, cell.generation.prompt_tokens) == (text, 7 + (name == "started"))
        assert (cell.accuracy.passed, cell.accuracy.varies, cell.backend.observed) == (True, True, "cpu")
        assert cell.accuracy.metrics == {"top1_agreement": 1}
        assert list(cell.work.outputs) == ["text"]
        for times, token_ns in zip(cell.generation.passes, cell.calls.samples_ns, strict=True):
            assert (times.steps, len(times.stretches_ns)) == (NEW_TOKENS - 1, 16)
            assert token_ns == sum(times.stretches_ns) // times.steps
            assert times.first_token_ns > times.prefill_ns > 0
    assert [cells[name].pairs.compared_steps for name in ("plain", "ids")] == [NEW_TOKENS, 0]
