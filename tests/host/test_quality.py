"""Perplexity and KL divergence on the host: against numpy, and through the gate."""

import numpy as np
import pytest
import tomli_w

from dgcloud import api
from dgcloud.host.measure.assignment import Assignment
from dgcloud.host.measure.case_run import measure
from tests.support import needs
from tests.support.android import bench, large
from tests.support.language import decoders, gguf_models, litertlm_bundles, llama_builds
from tests.support.language import quality_cases as cases
from tests.support.language.tokenisers import write_tokeniser


def measured(folder, entries):
    bundle = bench.plan(folder, entries, timing=cases.TIMING | {"max_secs": 1e-6})
    assignments = [Assignment(case, bundle.plan.sides(case), bundle.blobs) for case in bundle.plan.cases]
    return [measure(assignment, bundle.folder) for assignment in assignments]


def test_perplexity_and_divergence_are_numpys(project, monkeypatch):
    monkeypatch.setattr("gc.collect", int)  # After each load, it would go through all that pytest holds.
    cells = measured(project, [*cases.entries(project), *cases.extreme_entries(project)])
    cases.assert_scored_as_numpy_does(cells[:3])
    cases.assert_extremes_stay_finite(cells[3:])


@pytest.mark.parametrize(("context", "new_tokens", "scored"), [(4096, 2, 176), (None, 60, 48), (40, 2, None)])
def test_a_passage_takes_no_position_that_the_model_may_lack(project, context, new_tokens, scored):
    large.wide_decoder(project, "float32", np.zeros((1, 200)))
    write_tokeniser(project)
    if context:
        cases.with_context(project, context)
    entry = {"file": "float32.onnx", "generate": {"prompt_tokens": 4, "new_tokens": new_tokens}, "preflight": False}
    passage = bench.plan(project, [entry]).plan.workloads[0].generation.passage
    assert (passage and len(passage.scored)) == scored


def test_a_model_with_wrong_scales_is_blocked_by_default_and_wins_no_comparison(project, cli):
    write_tokeniser(project)
    cases.with_context(project, 56)
    decoders.optimum_decoder(project / "sound.onnx")
    decoders.optimum_decoder(project / "broken.onnx", seed=1, scale=2)
    entry = {"file": "broken.onnx", "generate": {"prompt_tokens": 4, "new_tokens": 2}}
    lenient = {"tolerance_percent": 1e4, "limit_percent": 1e9, "history_limit_percent": 1e9}
    config = {"timing": cases.TIMING | {"max_secs": 0.001}, "models": [entry], "gate": lenient}
    (project / "dgcloud.toml").write_text(tomli_w.dumps(config))

    done = cli("submit", "--gate", "--baseline", "sound.onnx")
    assert (done.returncode, "max_perplexity_growth_percent = 10" in done.stdout + done.stderr) == (1, True)
    assert api.load(project=project).results[0].agreement.kl_divergence > 1
    cli("compare", "sound.onnx", "broken.onnx")
    sound, broken = api.load(project=project).comparison
    assert (sound.is_ranked, broken.is_ranked) == (True, False)
    assert broken.metrics["perplexity"] > 1.5 * sound.metrics["perplexity"]


def test_one_comparison_sets_three_formats_side_by_side_on_equal_token_counts(project):
    needs.modules("litert_lm", "litert_lm_builder", "ai_edge_litert")
    cases.with_context(project / "onnx", 64)
    write_tokeniser(project / "onnx")
    files = [
        gguf_models.llama(project / "first.gguf", tokeniser=True),
        decoders.optimum_decoder(project / "onnx/second.onnx"),
        litertlm_bundles.bundle(project / "third.litertlm"),
    ]
    runtimes = {"llama.cpp": {"host": str(llama_builds.host_build())}}
    timing = cases.TIMING | {"max_secs": 0.001}
    (project / "dgcloud.toml").write_text(tomli_w.dumps({"timing": timing, "runtimes": runtimes}))
    results = api.compare(*files, project=project).results

    assert [result.error for result in results] == [None] * 3
    assert {(result.generation.prompt_tokens, result.generation.passes[0].steps) for result in results} == {(32, 15)}
    assert [len(result.pairs[0].blocks) for result in results[1:]] == [6, 6]
    assert not [each for result in results for each in result.differences if each.kind == "length"]
    assert ["perplexity" in result.metrics for result in results] == [True, True, False]
