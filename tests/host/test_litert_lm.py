"""LiteRT-LM's bundles on the host: their text against numpy, what is refused, and what the gate says of a change."""

import json

import pytest
import tomli_w

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.host.engines.text_generator import Stream, times_of
from dgcloud.host.execution import execute
from dgcloud.suite.generation.natural_text import NATURAL_TEXT
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.graphs.training import compare_weights
from tests.support import needs
from tests.support.android import bench
from tests.support.language import decoders
from tests.support.language import litertlm_bundles as bundles

TIMING = bench.BRIEF_TIMING | {"num_runs": 3, "paired_blocks": 2}


@pytest.fixture(autouse=True)
def packages():
    needs.modules("litert_lm", "litert_lm_builder", "ai_edge_litert")


def test_bundles_write_numpys_text(project):
    records = execute(bench.plan(project, bundles.entries(project), timing=TIMING))
    bundles.assert_wrote_numpys_text(record for record in records if record.type == "cell")


def test_steps_are_spread_over_the_pieces_where_some_tokens_have_none():
    stream = Stream(["a", "b", "c"], [100, 120, 170], end_ns=180, prompt_tokens=7, new_tokens=5, prefill_ns=80)
    assert times_of(stream, 3).stretches_ns == [20, 50]
    times = times_of(stream, 5)
    assert (times.prefill_ns, times.first_token_ns, times.stretches_ns) == (80, 100, [10, 10, 30, 30])


def test_init_writes_what_runs_on_natural_text_through_sentencepiece(cli, project):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(NATURAL_TEXT.split(". ")),
        model_prefix=project / "pieces",
        vocab_size=decoders.VOCABULARY,
        minloglevel=2,
    )
    stated = 'start_token { token_str: "<s>" } stop_tokens { token_str: "</s>" }'
    bundles.bundle(project / "chat.litertlm", tokeniser=project / "pieces.model", metadata=stated)
    assert cli("init", "chat.litertlm").stderr.count("arning") == 0
    (result,) = json.loads(cli("submit", "--min-secs", "0", "--json").stdout)["results"]
    assert (result["conditions"]["runtime"], result["generation"]["prompt_tokens"]) == ("litert-lm", 128)
    assert [each["steps"] for each in result["generation"]["passes"]] == [63] * 5
    assert result["metrics"]["decode_tokens_per_sec"] == 1000 / result["latency_ms"]["median"]


def test_a_bundle_needs_no_configuration_and_is_compared_with_another_format(project):
    decoders.optimum_decoder(project / "net.onnx")
    bundles.bundle(project / "net.litertlm")
    (project / "dgcloud.toml").write_text(tomli_w.dumps({"timing": TIMING}))
    results = api.compare("net.litertlm", "net.onnx", project=project)
    assert [(each.status, each.generation.prompt_tokens) for each in results.results] == [("ok", 128)] * 2
    assert "the baseline gives no logits" in results.comparison[1].agreement.problem


def test_the_weights_inside_are_read(project):
    def weights(name, **options):
        path = bundles.bundle(project / f"{name}.litertlm", **options)
        return detect(path).weights(path, {})

    before = weights("before")
    assert (
        compare_weights(before, weights("signed", author="another", metadata="supports_thinking: true")) == "untrained"
    )
    assert compare_weights(before, weights("retrained", seed=1)) == "trained"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"generate": {"depth": 4}}, "Remove `depth`"),
        ({"generate": {"prompt_tokens": 1}}, "at least 2 tokens"),
        ({"generate": {"chunk": 8}}, "Remove `chunk`"),
        ({"generate": {"prompt_tokens": 250, "new_tokens": 8}}, "needs 258 positions, and the model has 256"),
        ({"generate": {"prompt": [5, 17]}}, "It starts every text with the id 2"),
        ({"generate": {"prompt": [2, 900]}}, "no text gives the prompt's ids"),
        ({"method": "decode"}, "litert-lm has no methods"),
        ({"runtime": "litert"}, "Use litert-lm"),
    ],
)
def test_what_the_engine_cannot_do_is_refused_by_name(project, keys, said):
    bundles.bundle(project / "net.litertlm", metadata="start_token { token_ids { ids: 2 } }")
    with pytest.raises(UsageError) as refusal:
        bench.plan(project, [{"file": "net.litertlm"} | keys])
    assert said in str(refusal.value)


def test_a_file_that_is_cut_off_anywhere_is_refused(project):
    content = bundles.bundle(project / "net.litertlm").read_bytes()
    for length in (8, 30, 100, 16_400, 33_000, len(content) // 2, len(content.rstrip(b"\0")) - 1):
        (project / "cut.litertlm").write_bytes(content[:length])
        with pytest.raises(UsageError, match="cut off or damaged"):
            detect(project / "cut.litertlm")


@pytest.mark.parametrize("name", ["tokenizer.json", "pieces.model"])
def test_a_damaged_tokeniser_never_reaches_the_engine(project, name):
    (project / name).write_text('{"model": 3}')
    bundles.bundle(project / "net.litertlm", tokeniser=project / name)
    with pytest.raises(UsageError, match=r"net\.litertlm cannot generate: its tokeniser is damaged"):
        bench.plan(project, [{"file": "net.litertlm"}])


def test_an_abort_in_the_engine_fails_one_cell(project):
    (project / "broken.json").write_text('{"model": 3}')
    broken = bundles.bundle(project / "broken.litertlm", tokeniser=project / "broken.json").read_bytes()
    entries = []
    for seed, name in enumerate(("aborting", "sound")):
        bundles.bundle(project / f"{name}.litertlm", seed=seed)
        entries.append(bundles.entry(name, f"{name}.litertlm") | {"preflight": False})
    planned = bench.plan(project, entries, timing=TIMING)
    blob = planned.blobs.path(planned.plan.workloads[0].file.blob)
    blob.unlink()
    blob.write_bytes(broken)
    aborted, sound = (record for record in execute(planned) if record.type == "cell")
    assert (aborted.status, sound.status) == ("failed", "ok")
    assert "SIGABRT" in aborted.error


def test_a_bundles_settings_are_its_tokens_and_templates_and_not_its_author(tmp_path):
    def changed(**options):
        path = bundles.bundle(tmp_path / f"{next(iter(options))}.litertlm", **options)
        return [key for key, value in detect(path).stated_settings(path).items() if plain.get(key) != value]

    path = bundles.bundle(tmp_path / "plain.litertlm")
    plain = detect(path).stated_settings(path)
    assert changed(author="another") == []
    assert changed(stop=198) == ["stop_tokens"]
    assert changed(metadata='jinja_prompt_template: "{{"') == ["jinja_prompt_template"]
