"""What planning makes of a decoder's names, its cache and its context. Their tokens are in generation_cases.py."""

import json

import onnx
import pytest

from tests.support.language import cache_decoders, decoders
from tests.support.language.decoders import WIDTH


def generating(keys="", file="m.onnx"):
    return f'[[models]]\nfile = "{file}"\ngenerate = {{ {keys} }}'


def lengths(made):
    return len(made.workload.generation.prompt), made.workload.generation.new_tokens


def test_each_part_of_a_cache_is_carried_in_its_own_way(project, plan):
    cache_decoders.mixed_decoder(project / "m.onnx")
    assert [(slot.update, slot.token_axis, slot.shape) for slot in plan("m.onnx").workload.generation.cache] == [
        ("in_place", None, [1, 1, 192, WIDTH]),
        ("in_place", None, [1, 1, 192, WIDTH]),
        ("replaced", None, [1, 1, WIDTH]),
        ("appended", 2, [1, WIDTH, 0]),
        ("replaced", 1, [1, 0, WIDTH]),
    ]


def test_keys_stacked_on_values_need_no_settings(project, plan):
    cache_decoders.stacked_decoder(project / "m.onnx")
    (slot,) = plan("m.onnx").workload.generation.cache
    assert (slot.output, slot.shape) == ("present_0", [2, 1, 1, 0, WIDTH])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"past": "memory"}, "does not know its input 'memory'"),
        ({"present": "kept"}, "takes 'past_0' but gives no 'present_0'"),
        ({"shape": (2, "batch", "heads", "past", WIDTH)}, "leaves the size of 'past_0' open"),
    ],
)
def test_a_cache_that_cannot_be_carried_is_refused_by_name(project, refusal, options, said):
    cache_decoders.stacked_decoder(project / "m.onnx", **options)
    assert said in refusal(toml=generating())


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("config.json", {"n_positions": 64}),
        ("config.json", {"text_config": {"max_position_embeddings": 64}}),
        ("genai_config.json", {"model": {"context_length": 64}}),
    ],
)
def test_defaults_give_way_to_a_short_context_and_written_lengths_do_not(project, plan, refusal, file, settings):
    cache_decoders.stacked_decoder(project / "m.onnx", positions=64)
    (project / file).write_text(json.dumps(settings))
    made = plan("m.onnx")
    assert lengths(made) == (32, 16) and "needs 192 positions, and the model has 64" in made.notices
    assert lengths(plan(toml=generating("prompt = [1, 2]"))) == (2, 16)
    assert lengths(plan(toml=generating("prompt_tokens = 40"))) == (40, 16)
    assert "needs 70 positions, and the model has 64" in refusal(toml=generating("prompt = [1], new_tokens = 69"))


def test_the_graph_tells_the_context_where_no_file_does(project, plan, refusal):
    decoders.optimum_decoder(project / "m.onnx")
    assert "needs 1,492 positions, and the model has 1,200" in refusal(toml=generating("depth = 1300"))
    cache_decoders.fixed_decoder(project / "fixed/m.onnx")
    assert lengths(plan("fixed/m.onnx")) == (24, 12)
    cache_decoders.counting_decoder(project / "counting.onnx", context=40)
    assert lengths(plan("counting.onnx")) == (20, 10)


def test_a_failure_beyond_an_unknown_context_gives_its_position(project, refusal):
    cache_decoders.stacked_decoder(project / "m.onnx", positions=20)
    assert "needed 20 positions. If the model has fewer, lower" in refusal(toml=generating("prompt_tokens = 8"))


@pytest.mark.parametrize(
    "text", ["[", "[]", '{"n_positions": "many"}', '{"max_position_embeddings": 8, "rope_scaling": {"factor": 64}}']
)
def test_settings_that_state_no_limit_set_none(project, plan, text):
    cache_decoders.stacked_decoder(project / "m.onnx")
    (project / "config.json").write_text(text)
    assert lengths(plan("m.onnx")) == (128, 64)


def test_a_revisions_decoder_is_fitted_to_its_context_too(project, plan, git):
    cache_decoders.stacked_decoder(project / "m.onnx", positions=64)
    (project / "config.json").write_text('{"n_positions": 64}')
    git.commit()
    cache_decoders.stacked_decoder(project / "m.onnx", positions=65)
    made = plan("m.onnx", against="HEAD")
    assert made.baseline.workload.generation.asks_the_same_as(made.workload.generation)


def test_a_buffer_of_a_fixed_size_is_the_context_and_one_token_a_call_is_enough(project, plan):
    model = onnx.load(decoders.genai_decoder(project / "m.onnx"))
    tokens, _, *pasts = (each.type.tensor_type.shape.dim for each in model.graph.input)
    tokens[1].dim_value = 1
    for past in pasts:
        past[2].dim_value = 40
    onnx.save(model, project / "m.onnx")
    generation = plan(toml=generating(f"prompt = {decoders.PROMPT}")).workload.generation
    assert (generation.prefill.width, generation.cache[0].update) == (1, "in_place")
    wanted = decoders.greedy(decoders.attending_logits, decoders.PROMPT, 10)
    assert [choices[0] for choices in generation.host_choices] == wanted
