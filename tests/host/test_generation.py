"""Generation on the host: each layout against numpy, what is refused, and the figures."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import tomli_w

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.execution import execute
from dgcloud.host.measure.token_loop import TokenLoop
from dgcloud.logs.generation import generation_metrics, generation_result
from dgcloud.schema.generation import GenerationRecord
from tests.support import models, needs
from tests.support.android import bench
from tests.support.language import cache_decoders, decoders
from tests.support.language import generation_cases as cases

TIMING = bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 2}


def measured(folder, entries):
    bundle = bench.plan(folder, entries, timing=TIMING)
    cells = [record for record in execute(bundle) if record.type == "cell"]
    for cell in cells:
        cases.assert_generated(cell, bundle.plan.workload(bundle.plan.cases[cell.case]))
    return cells


def test_onnx_decoders_choose_numpys_tokens(project):
    cells = measured(project, cases.onnx_entries(project))
    cases.assert_fed_the_baselines_tokens(cells[0].pairs)


@pytest.mark.parametrize(
    ("module", "file", "make"),
    [
        ("onnxruntime", "net.onnx", cache_decoders.mixed_decoder),
        ("ai_edge_litert", "net.tflite", partial(decoders.litert_decoder, widths=(2,), recurrent=True)),
        ("executorch", "net.pte", partial(models.executorch_decoder, recurrent=True)),
    ],
)
def test_every_generation_starts_from_the_same_recurrent_state(project, module, file, make):
    needs.modules(module)
    make(project / file)
    entries = [cases.entry(f"at{depth}", file, depth=depth) | {"preflight": False} for depth in (0, 10)]
    script = [sys.executable, "-m", "tests.support.host.generations", bench.plan(project, entries).folder]
    done = subprocess.run(script, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True)
    shallow, deep = json.loads(done.stdout)
    assert shallow == [shallow[0]] * 3
    assert deep == [deep[0]] * 3 != shallow


def test_prefill_and_decode_signatures_choose_numpys_tokens(project):
    needs.modules("ai_edge_litert")
    assert len(measured(project, cases.litert_entries(project))) == 5


def test_an_executorch_decoder_with_llamas_kernels_chooses_numpys_tokens_within_its_context(project):
    needs.modules("executorch")
    models.executorch_decoder(project / "decoder.pte")
    measured(project, [cases.entry("own_cache", "decoder.pte", depth=6)])
    undescribed = bench.plan(project, [{"file": "decoder.pte"}]).plan.workloads[0].generation
    assert (len(undescribed.prompt), len(undescribed.host_choices)) == (32, 16)


class Clockwork(Decoder):
    """A decoder whose calls take as many microseconds as the cache then holds tokens."""

    def __init__(self):
        self.time_ns, self.held, self.fed = 0, 0, []

    def call(self, graph, inputs):
        self.fed.append(inputs["input_ids"][0].tolist())
        self.held += len(self.fed[-1])
        self.time_ns += 1000 * self.held

    def logits(self):
        return decoders.weights()["head"][:1]

    def rewind(self, depth):
        self.held = depth


def test_the_figures_follow_their_definitions(project):
    decoders.optimum_decoder(project / "net.onnx")
    entry = {"file": "net.onnx", "generate": {"prompt_tokens": 6, "new_tokens": 33, "depth": 100, "chunk": 4}}
    generation = bench.plan(project, [entry]).plan.workloads[0].generation
    decoder = Clockwork()
    generator = TokenLoop(generation, decoder, None, None, lambda: decoder.time_ns)
    first, second = generator.generate(None), generator.generate(list(range(33)))

    assert first == second
    assert [len(tokens) for tokens in decoder.fed] == [4] * 25 + ([4, 2] + [1] * 32) * 2
    assert decoder.fed[-32:] == [[token] for token in range(32)]
    record = GenerationRecord(token_ids=[0] * 33, depth=100, prompt_tokens=6, passes=[first])
    # Prefill ends at depths 104 and 106, and decoding at 107 to 138.
    assert generation_metrics(record, token_ms=0.1225) == pytest.approx(
        {
            "time_to_first_token_ms": 0.21,
            "prefill_tokens_per_sec": 6 / 210e-6,
            "decode_tokens_per_sec": 1 / 122.5e-6,
            "deepest_token_ms": 0.1345,
        }
    )
    assert sum(first.stretches_ns) / first.steps == 122_500
    deepest = generation_result(record).speed_by_depth[-1]
    assert (deepest.depth, deepest.tokens_per_sec) == (136.5, pytest.approx(1 / 137.5e-6))


@pytest.mark.parametrize(
    ("file", "keys", "said"),
    [
        ("strange.onnx", {}, "does not know its input 'token_type_ids'"),
        ("plain.onnx", {}, "not a decoder with a KV cache"),
        ("optimum.onnx", {"generate": {"prompt": [1, 200]}}, "has the id 200, and the vocabulary only 200"),
        ("optimum.onnx", {"generate": {"encoder": "encoder_model.onnx"}}, "takes no `encoder_hidden_states`"),
        ("optimum.onnx", {"generate": {"depth": 1300}}, "optimum.onnx cannot generate"),
        ("optimum.onnx", {"inputs": {"input_ids": {"shape": [1, 4]}}}, "has no input 'input_ids'"),
        ("optimum.onnx", {"stateful": True}, "`stateful`, which does not go with `generate`"),
        ("decoder_model_merged.onnx", {}, "Name its encoder"),
        ("decoder_model_merged.onnx", {"generate": {"encoder": "encoder_model.onnx", "chunk": 2}}, "Remove `chunk`"),
        ("genai/model.onnx", {"generate": {"depth": 400}}, "needs 592 positions, and the model has 512"),
        ("lone.onnx", {}, "Put its genai_config.json beside it"),
        (
            "decoder.tflite",
            {"generate": {"prompt_tokens": 128, "new_tokens": 64}},
            "needs 191 positions, and the model has 64",
        ),
        ("decoder.tflite", {"generate": {"chunk": 5}}, "Set `chunk` to one of: 4"),
    ],
)
def test_what_the_loop_cannot_run_is_refused_by_name(project, file, keys, said):
    needs.modules("ai_edge_litert")
    cases.onnx_entries(project)
    decoders.optimum_decoder(project / "strange.onnx", extra_input="token_type_ids")
    decoders.litert_decoder(project / "decoder.tflite")
    models.onnx_model(project / "plain.onnx")
    (project / "lone.onnx").write_bytes((project / "genai/model.onnx").read_bytes())
    with pytest.raises(UsageError) as refusal:
        bench.plan(project, [{"file": file, "generate": {}} | keys])
    assert said in str(refusal.value)


def test_init_recognises_each_decoder_and_what_it_writes_runs(cli, project):
    needs.modules("ai_edge_litert")
    cases.onnx_entries(project)
    decoders.litert_decoder(project / "decoder.tflite")
    assert cli("init", "optimum.onnx", "decoder_model_merged.onnx", "decoder.tflite").returncode == 0
    done = cli("submit", "--min-secs", "0", "--json")
    results = json.loads(done.stdout)["results"]
    assert [len(result["generation"]["token_ids"]) for result in results] == [64, 64, 16]
    assert [result["latency_ms"]["count"] for result in results] == [5] * 3
    assert all(
        result["metrics"]["decode_tokens_per_sec"] == 1000 / result["latency_ms"]["median"] for result in results
    )
    assert "encoder_ms" in results[1]["metrics"]
    assert "decode tok/s" in cli("report").stdout
    assert "Decode speed against depth" in cli("report", "--format", "html").stdout


def test_two_layouts_are_compared_with_no_configuration_of_the_second(project):
    decoders.optimum_decoder(project / "optimum.onnx")
    decoders.genai_decoder(project / "genai.onnx")
    config = {"timing": TIMING, "models": [cases.entry("first", "optimum.onnx")]}
    (project / "dgcloud.toml").write_text(tomli_w.dumps(config))
    results = api.compare("optimum.onnx", "genai.onnx", project=project)
    _, side = results.comparison
    assert results.results[1].generation.token_ids == decoders.greedy(decoders.attending_logits, decoders.PROMPT, 18)
    assert (side.agreement.samples, side.agreement.top1 < 0.5) == (18, True)
    assert side.metrics["decode_tokens_per_sec"] == 1000 / side.median_ms
    assert "first token ms" in api.report(results, "markdown", project=project)


def test_lengths_are_swept_for_every_side_and_amounts_are_held_to_a_whole_generation(project):
    decoders.optimum_decoder(project / "a.onnx")
    decoders.optimum_decoder(project / "b.onnx", seed=1)
    entry = cases.entry("a", "a.onnx") | {"audio_secs": 2, "items": 3, "sweep": {"depth": [0, 40]}}
    (project / "dgcloud.toml").write_text(tomli_w.dumps({"timing": TIMING, "models": [entry]}))
    first, *_ = results = api.compare("a.onnx", "b.onnx", project=project).results
    assert [(each.generation.depth, each.generation.prompt_tokens) for each in results] == [(0, 7)] * 2 + [(40, 7)] * 2
    whole_ms = first.metrics["time_to_first_token_ms"] + 17 * first.latency_ms.median
    assert first.metrics["real_time_factor"] == pytest.approx(whole_ms / 2000)
    mean_whole_ms = first.metrics["time_to_first_token_ms"] + 17 * first.latency_ms.mean
    assert first.metrics["items_per_sec"] == pytest.approx(3000 / mean_whole_ms)

    undescribed = api.submit("b.onnx", sweep={"depth": [3, 9]}, project=project).results
    assert [each.generation.depth for each in undescribed] == [3, 9]
