"""What a sweep plans, and what it refuses."""

import numpy as np
import pytest
from PIL import Image

from dgcloud.progress import Progress
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.sweeps import point_of, sized_name
from dgcloud.suite.against import Against
from dgcloud.suite.loading import load_suite
from dgcloud.suite.models import model_files
from dgcloud.suite.models.formats.onnx import Onnx
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.request import SuiteRequest
from tests.support import models, needs
from tests.support.probes import NearProbe
from tests.support.suite.samples import entry

MODEL = '[[models]]\nfile = "m.onnx"\n'


def two_inputs(path, shape=("batch", "length")):
    tensor = ("float32", list(shape))
    return models.onnx_graph(path, [("Add", ["a", "b"], ["y"])], {"a": tensor, "b": tensor}, {"y": tensor})


@pytest.fixture(autouse=True)
def model(project):
    two_inputs(project / "m.onnx")


def shapes(made):
    workloads = made.bundle.plan.workloads
    return {each.name: [tensor.shape for tensor in each.sequences[0][0].inputs] for each in workloads}


def test_names_multiply_and_every_input_with_the_dimension_follows(plan):
    made = plan(toml=MODEL + "sweep = { length = [16, 128], batch = [3] }", sweeps=["batch=1", "batch=2"])
    assert shapes(made) == {
        f"m {{batch={batch}, length={length}}}": [[batch, length]] * 2 for length in (16, 128) for batch in (1, 2)
    }
    assert made.workload.dimensions == {"batch": 1, "length": 16}


@pytest.mark.parametrize("model_name", ["m", "a {b=1}", "naïve, {odd} = name"])
def test_a_name_gives_back_its_model_and_sizes(model_name):
    sizes = {"x:0:1+y:1": 16, "p2o.DynamicDimension.0": 0}
    point = point_of(sized_name(model_name, sizes))
    assert (point.model, point.sizes) == (model_name, sizes)
    assert point_of("resnet batch=8") is None


def test_a_sweep_overrides_only_its_own_axis_of_a_written_shape(plan):
    made = plan("m.onnx", shapes=["a=4,7"], sweeps=["length=16"])
    assert shapes(made) == {"m {length=16}": [[4, 16], [4, 16]]}
    made = plan("m.onnx", shapes=["length=7"], sweeps=["length=16"])
    assert shapes(made) == {"m {length=16}": [[1, 16], [1, 16]]}
    assert "'length' is swept, which overrides its --shape" in made.warnings


def test_axes_without_names_are_swept_by_input_and_move_together(plan, refusal, project):
    two_inputs(project / "m.onnx", shape=(1, None))
    assert "Its open dimensions are: a:1, b:1." in refusal("m.onnx", sweeps=["length=8"])
    assert list(shapes(plan("m.onnx", sweeps=["a:1+b:1=8,32"])).values()) == [[[1, 8]] * 2, [[1, 32]] * 2]


def test_a_model_that_states_no_shape_needs_the_other_axes(plan, refusal, project):
    needs.modules("torch")
    models.pytorch_model(project / "t.pt")
    assert "which has no stated shape" in refusal("t.pt", sweeps=["0:0=2,4"])
    assert list(shapes(plan("t.pt", shapes=["0=1,16"], sweeps=["0:0=2,4"])).values()) == [[[2, 16]], [[4, 16]]]


def test_a_photo_is_fitted_to_each_size(plan, project):
    models.onnx_identity(project / "m.onnx", shape=(1, 3, "height", "width"))
    Image.new("RGB", (50, 40), "white").save(project / "photo.png")
    made = plan(toml=MODEL + 'inputs.x.file = "photo.png"\nsweep = { "height+width" = [8, 24] }')
    assert list(shapes(made).values()) == [[[1, 3, 8, 8]], [[1, 3, 24, 24]]]
    assert made.input().min() == 1


@pytest.mark.parametrize(
    ("keys", "flags", "words"),
    [
        ("", ["lenght=8"], "no open dimension 'lenght'. Did you mean 'length'?"),
        ("", ["a:2=8"], "there is no 'a:2'"),
        ("", ["length=8", "a:1=8"], "'length' and 'a:1' are one axis"),
        ("", ["length=8,x"], "is not a dimension's name and its sizes"),
        ("", ["length"], "is not a dimension's name and its sizes"),
        ("", ["length=8,8"], "'length' has the size 8 twice"),
        ("", ["a b=8"], "'a b' cannot be swept by that name"),
        ("", ["length=99999999999"], "'length' cannot be 99999999999"),
        ("sweep.length = [0, 8]", [], "'length' cannot be 0"),
        ("sweep.length = []", [], "'length' has no sizes"),
        ("sweep.length = [1.5]", [], "cannot be 1.5"),
        (f"sweep.length = {list(range(1, 14))}", ["batch=1,2,3,4,5"], "65 cases a model, over the limit of 64"),
        ('inputs.b.file = "b.npy"', ["length=8,16"], "the data of 'b' fixes 'length'"),
        ('dataset.inputs.b.file = "b.npy"', ["length=8,16"], "the data of 'b' fixes 'length'"),
        ('outputs.y.file = "b.npy"', ["length=8,16"], "golden `outputs` fit only one size of 'length'"),
        (f'sweep.length = [8]\n{MODEL}name = "m {{length=8}}"', [], "one size in the sweep of 'm'"),
        ("", ["depth=8"], "give the model a `generate` table"),
        ("generate = {}", ["length=8"], "a model with `generate` has no length 'length'"),
        ("generate = {}", ["new_tokens=1"], "cannot have new_tokens=1"),
        ("generate.prompt = [1, 2]", ["prompt_tokens=8"], "fixes 'prompt_tokens'"),
        ('items = "lenght * 2"', ["length=8"], "no open dimension 'lenght'"),
        ('items = "length / 0"', ["length=8"], "'0' is 0"),
        ('items = "length - 1"', ["length=8"], "is not a product of numbers and dimensions"),
        ('items = "batch+length"', ["length=1"], "is not a product of numbers and dimensions"),
        ("audio_secs = 0", ["length=8"], "cannot be 0"),
    ],
)
def test_a_mistake_is_refused_by_name(refusal, project, keys, flags, words):
    np.save(project / "b.npy", np.zeros((1, 8), np.float32))
    assert words in " ".join(refusal(toml=MODEL + keys, sweeps=flags).split())


def test_a_size_that_the_model_fails_on_is_named(refusal, project):
    tensors = {"x": ("float32", ["n"])}, {"y": ("float32", [4])}
    models.onnx_graph(project / "m.onnx", [("Add", ["x", "w"], ["y"])], *tensors, {"w": np.ones(4, np.float32)})
    message = refusal("m.onnx", sweeps=["n=4,5"])
    assert "m.onnx {n=5}: " in message
    assert "removing this size from the sweep" in message


def test_a_closed_axis_is_refused(refusal, project):
    two_inputs(project / "m.onnx", shape=("batch", 8))
    message = refusal("m.onnx", sweeps=["a:1=8,16"])
    assert "'a:1' has a fixed size, because 'a' is [batch, 8]" in message
    assert "Its open dimensions are: batch." in message


@pytest.mark.parametrize(
    ("pattern", "count"), [("m", 3), ("m {length=16}", 1), (r".*=1\d+\}", 2), ("other", 1), (".*", 4)]
)
def test_a_filter_takes_the_plain_name_or_a_sizes_own(plan, pattern, count):
    toml = f'{MODEL}sweep.length = [8, 16, 128]\n{MODEL}name = "other"\ninputs.a.shape = [1, 4]'
    assert len(shapes(plan(toml=toml, filter=pattern))) == count


def test_each_file_is_read_copied_and_opened_once(plan, project, git, monkeypatch):
    git.commit()
    models.onnx_graph(
        project / "m.onnx",
        [("Sub", ["a", "b"], ["y"])],
        dict.fromkeys("ab", ("float32", ["batch", "length"])),
        {"y": ("float32", ["batch", "length"])},
    )
    calls = []
    for owner, name in (
        (BlobStore, "add_file"),
        (model_files, "companions"),
        (Onnx, "precision"),
        (NearProbe, "describe"),
    ):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, real=real, name=name: calls.append(name) or real(*given))
    made = plan("m.onnx", sweeps=["length=1,2,3,4,5"], against="main")
    assert all(case.baseline for case in made.bundle.plan.cases)
    assert {calls.count(name) for name in ("add_file", "describe")} == {2}
    assert calls.count("companions") == 5  # To compare and to copy each side, and for the acceptance.
    assert calls.count("precision") <= 2
    assert made.notices.count("open batch dimension") == 1


def test_generation_lengths_are_set_in_the_table_of_both_sides(project, git, tmp_path_factory):
    config = project / "dgcloud.toml"
    config.write_text(MODEL + "generate.chunk = 4\nsweep = { depth = [16], new_tokens = [2, 3] }")
    git.commit()
    config.write_text(MODEL + "generate = { chunk = 8, new_tokens = 9 }")
    suite = load_suite(SuiteRequest(cwd=project, sweeps=["depth=0,1024"]))
    against = Against(suite, Revision("main", tmp_path_factory.mktemp("revision")), Progress())
    assert [model.name for model in suite.models] == ["m {depth=0}", "m {depth=1024}"]
    sides = [side.table.generate for model in suite.models for side in (against.counterpart(model).model, model)]
    lengths = [(side.depth, side.new_tokens, side.chunk) for side in sides]
    assert lengths == [(0, 9, 4), (0, 9, 8), (1024, 9, 4), (1024, 9, 8)]


def test_amounts_follow_swept_and_other_sizes(plan):
    keys = 'sweep.length = [8000, 32000]\naudio_secs = "batch * length / 16000"\nitems = "a:0"'
    amounts = [facts.per_inference for facts in plan(toml=MODEL + keys, shapes=["batch=3"]).planned.facts.values()]
    assert [(each.audio_secs, each.items) for each in amounts] == [(1.5, 3), (6, 3)]


def test_an_amount_that_stays_put_or_is_lacking_is_pointed_out(plan):
    made = plan(toml=MODEL + "sweep.length = [8, 16]\naudio_secs = 2\n[gate]\nmin_items_per_sec = 5")
    assert "`audio_secs` is 2 at every size" in made.notices
    assert "m has no `items`, so it cannot meet min_items_per_sec" in made.warnings


def test_several_sizes_for_shape_point_to_sweep(plan, refusal):
    made = plan("m.onnx", shapes=["length=16", "length=128"])
    assert shapes(made) == {"m": [[1, 128], [1, 128]]}
    assert "the last one wins. --sweep length=16,128 measures each" in made.warnings
    assert "--sweep a:AXIS=" in plan("m.onnx", shapes=["a=1,16", "a=1,128"]).warnings
    assert "--sweep length=16,128" in refusal("m.onnx", shapes=["length=16,128"])
    assert not plan("m.onnx", shapes=["length=16", "length=16"]).warnings


@pytest.mark.parametrize(("for_phones", "limit"), [(True, "one APK's content"), (False, "on this computer")])
def test_a_sweep_that_is_too_large_is_refused_before_any_input_is_made(project, refusal, for_phones, limit):
    models.onnx_identity(project / "m.onnx", "float32", [1, "n"])
    said = refusal(toml=entry(f"sweep.n = {list(range(10**8, 10**8 + 64))}"), for_phones=for_phones)
    assert "The inputs of 64 models and sizes" in said and "24,415 MiB" in said and limit in said
    assert sum(file.stat().st_size for file in project.rglob("*") if file.is_file()) < 10_000
