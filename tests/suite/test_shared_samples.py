"""What a baseline is timed on, and what its outputs are compared on, when the inputs change."""

import numpy as np
import pytest
from PIL import Image

from tests.suite.test_input_ranges import takes_pixels
from tests.support import models
from tests.support.language import decoders


class Pair:
    """The first case's two sides, as they were planned."""

    def __init__(self, made):
        self.made, self.contrast = made, made.facts.baseline.contrast
        self.timed, self.shared = made.baseline.workload, made.baseline.shared_workload

    def inputs(self, workload, position=0):
        return [self.made.array(step.inputs[position]) for step in workload.steps()]

    @property
    def timed_shapes(self):
        return [list(array.shape) for array in self.inputs(self.timed)]


@pytest.fixture
def pair(project, git, plan):
    """Commits m.onnx and the keys `before`, and plans the keys `after` against them."""

    def call(before, after, change=lambda path: None):
        (project / "dgcloud.toml").write_text(f'[[models]]\nfile = "m.onnx"\n{before}')
        git.commit()
        change(project / "m.onnx")
        return Pair(plan(toml=f'[[models]]\nfile = "m.onnx"\n{after}', against="main", for_phones=False))

    models.onnx_model(project / "m.onnx", rows="rows")
    return call


def rows(count):
    return f"inputs.x.shape = [{count}, 16]\n"


def slower(path):
    models.onnx_model(path, rows="rows", layers=6)


def samples(folder, *lengths):
    models.onnx_identity(folder.with_name("m.onnx"), shape=[1, "length"])
    folder.mkdir()
    for number, length in enumerate(lengths):
        np.save(folder / f"{number}.npy", np.full((1, length), number, np.float32))
    return f'[[models.sequences]]\ninputs.x.file = "{folder.name}"\n'


def test_a_smaller_input_does_not_hide_a_slower_model(pair):
    planned = pair(rows(64), rows(8), slower)
    assert (planned.timed_shapes, planned.contrast.does_less_work) == ([[8, 16]], False)
    assert "[64, 16] -> float32 [8, 16]" in planned.made.bundle.plan.cases[0].baseline.changes[1]


def test_nor_does_it_hide_a_slower_setting(pair):
    assert pair(rows(64) + 'scenarios = ["cpu_4threads"]', rows(8)).timed_shapes == [[8, 16]]


def test_the_same_model_shows_what_a_smaller_input_saves(pair):
    planned = pair(rows(64), rows(8))
    assert (planned.timed_shapes, planned.contrast.does_less_work) == ([[64, 16]], False)


@pytest.mark.parametrize("change", [slower, lambda path: None])
def test_a_larger_input_is_paid_for(pair, change):
    assert pair(rows(8), rows(64), change).timed_shapes == [[8, 16]]


@pytest.mark.parametrize(("count", "does_less_work"), [(8, True), (128, False)])
def test_a_baseline_of_a_fixed_size_cannot_vouch_for_a_smaller_one(pair, project, count, does_less_work):
    models.onnx_model(project / "m.onnx", rows=64)
    planned = pair("", "", lambda path: models.onnx_model(path, rows=count, layers=6))
    assert (planned.shared, planned.contrast.does_less_work) == (None, does_less_work)


@pytest.mark.parametrize(
    ("before", "after"), [(None, [40]), (None, [2, 40]), ([8], [8, 40]), ([8, 9], [40, 50, 2]), ([8, 40], [40])]
)
def test_other_data_is_given_to_both_sides(pair, project, before, after):
    old = samples(project / "old", *before) if before else "inputs.x.shape = [1, 8]"
    assert pair(old, samples(project / "new", *after)).timed_shapes == [[1, length] for length in after]


def test_samples_that_are_all_padded_further_have_grown(pair, project):
    assert pair(samples(project / "old", 8, 8), samples(project / "new", 40, 40)).timed_shapes == [[1, 8]] * 2


def stepping(path, operator="Mul"):
    inputs = {"x": ("float32", [1, 16]), "steps": ("int64", [1]), "pace": ("float32", [1])}
    nodes = [("Cast", ["steps"], ["f"], {"to": 1}), (operator, ["x", "f"], ["h"]), ("Mul", ["h", "pace"], ["y"])]
    models.onnx_graph(path, nodes, inputs, {"y": inputs["x"]})


@pytest.mark.parametrize(("steps", "operator", "timed"), [(4, "Mul", 8), (4, "Add", 4), (16, "Mul", 8), (16, "Add", 8)])
def test_an_argument_counts_as_a_size(pair, project, steps, operator, timed):
    stepping(project / "m.onnx")
    keys = "inputs.steps.constant = {0}\ninputs.pace.constant = {0}.0"
    planned = pair(keys.format(8), keys.format(steps), lambda path: stepping(path, operator))
    assert planned.inputs(planned.timed, 1) == planned.inputs(planned.timed, 2) == [timed]
    assert planned.contrast.inputs == ("same" if timed == steps else "other")


@pytest.mark.parametrize(("tokens", "layers", "timed"), [(4, 0, 8), (4, 1, 4), (16, 1, 8)])
def test_so_do_the_lengths_of_a_generation(pair, project, tokens, layers, timed):
    decoders.optimum_decoder(project / "m.onnx")
    keys = "generate = {{ prompt_tokens = {0}, new_tokens = {0} }}"
    planned = pair(keys.format(8), keys.format(tokens), lambda path: decoders.optimum_decoder(path, layers=layers))
    assert (len(planned.timed.generation.prompt), planned.timed.generation.new_tokens) == (timed, timed)
    assert (planned.shared is not None, planned.contrast.does_less_work) == (timed == tokens, False)


def test_a_real_prompt_is_given_to_both_sides(pair, project):
    decoders.optimum_decoder(project / "m.onnx")
    assert pair("generate.prompt_tokens = 2", "generate.prompt = [5, 6, 7]").timed.generation.prompt == [5, 6, 7]


def picture(path, shape, dtype="float32"):
    models.onnx_graph(path, [("ReduceMax", ["x"], ["y"], {"keepdims": 0})], {"x": (dtype, shape)}, {"y": (dtype, [])})


def test_channels_move_to_where_the_baseline_wants_them(pair, project, plan):
    picture(project / "m.onnx", [1, 3, 8, 6])
    picture(project / "old.onnx", [1, 3, 8, 6])
    at_revision = pair("", "", lambda path: picture(path, [1, 8, 6, 3]))
    for planned in (at_revision, Pair(plan(toml='[[models]]\nfile = "m.onnx"\nbaseline = "old.onnx"'))):
        np.testing.assert_array_equal(planned.inputs(planned.shared)[0], planned.made.input().transpose(0, 3, 1, 2))
        assert planned.timed == planned.shared


@pytest.mark.parametrize(("before", "after"), [("float32", "float16"), ("int64", "int32")])
def test_values_change_their_width(pair, project, before, after):
    picture(project / "m.onnx", [1, 8], before)
    planned = pair("", "", lambda path: picture(path, [1, 8], after))
    np.testing.assert_array_equal(planned.inputs(planned.shared)[0], planned.made.input().astype(before), strict=True)


@pytest.mark.parametrize(
    ("size", "order", "inputs"), [(8, "rgb", "same"), (16, "bgr", "prepared"), (8, "bgr", "prepared")]
)
def test_only_another_preparation_of_a_photo_sets_one_models_outputs_apart(pair, project, size, order, inputs):
    picture(project / "m.onnx", [1, 3, "height", "width"])
    Image.new("RGB", (32, 32), (200, 90, 10)).save(project / "photo.png")
    keys = 'inputs.x = {{ file = "photo.png", shape = [1, 3, {0}, {0}], channel_order = "{1}" }}'
    planned = pair(keys.format(16, "rgb"), keys.format(size, order))
    assert planned.contrast.inputs == inputs
    assert np.array_equal(planned.inputs(planned.shared)[0], planned.made.input()) == (inputs == "same")


@pytest.mark.parametrize("quantised_side", ["baseline", "candidate"])
def test_both_sides_draw_from_the_range_that_either_states(pair, project, quantised_side):
    def plain(path):
        models.onnx_identity(path, shape=[1, 3, 999])

    first, second = (takes_pixels, plain) if quantised_side == "baseline" else (plain, takes_pixels)
    first(project / "m.onnx")
    planned = pair("", "", second)
    assert planned.made.input().max() > 250
    assert planned.timed.steps()[0].inputs == planned.made.step.inputs
    assert len(planned.made.bundle.plan.cases[0].baseline.changes) == 1


@pytest.mark.parametrize("before", ['dataset.inputs.x.file = "old"', 'inputs.x.file = "old/a.png"'])
def test_the_baseline_prepares_new_photos_in_its_own_way_too(pair, project, before):
    picture(project / "m.onnx", [1, 3, 8, 8])
    for name, red in {"old/a": 10, "new/a": 200, "new/b": 100}.items():
        (project / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), (red, 90, 10)).save(project / f"{name}.png")
    planned = pair(before, 'dataset.inputs.x = { file = "new", channel_order = "bgr" }')
    assert planned.contrast.inputs == "prepared"
    assert [round(255 * photo[0, 0, 0, 0]) for photo in planned.inputs(planned.shared)] == [200, 100]
