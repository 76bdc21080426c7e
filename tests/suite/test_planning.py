import runpy
import shutil

import numpy as np
import pytest

from dgcloud.suite.models import preflight
from tests.support import models, needs

TWO = '[[models]]\nfile = "m.onnx"\nname = "small"\n[[models]]\nfile = "m.tflite"\nname = "lite"\n'


@pytest.fixture(autouse=True)
def two_models(project):
    models.onnx_model(project / "m.onnx")
    models.tflite_model(project / "m.tflite")


def cases(made):
    return [(case.model, case.scenario.name) for bundle in made.planned.bundles for case in bundle.plan.cases]


def test_a_repeat_gives_the_same_bytes_and_starts_no_child(project, plan, child_probe, monkeypatch):
    first = plan("m.onnx", aa=True)
    monkeypatch.setattr(preflight, "Probe", None)
    second = plan("m.onnx", aa=True)
    assert second.bundle.plan_path.read_bytes() == first.bundle.plan_path.read_bytes()
    assert {path.name for path in second.bundle.blobs.folder.iterdir()} == {b.sha256 for b in first.bundle.plan.blobs()}
    assert second.facts.host_ms == first.facts.host_ms


def test_a_damaged_cache_or_a_changed_model_is_looked_at_again(project, plan, own_cache):
    first = plan("m.onnx")
    for entry in (own_cache / "preflight").iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"float32", b"float16"))
    assert plan("m.onnx").bundle.plan_hash == first.bundle.plan_hash
    models.onnx_model(project / "m.onnx", seed=1)
    assert plan("m.onnx").step.expected != first.step.expected


def test_the_cache_is_bounded_and_optional(project, plan, own_cache, monkeypatch):
    monkeypatch.setattr(preflight, "MAX_CACHE_FILES", 2)
    plan(toml=TWO)
    assert len(list((own_cache / "preflight").iterdir())) == 2
    monkeypatch.setattr(preflight, "cache_folder", lambda: project / "m.onnx")
    assert plan().step.expected


def test_a_mixed_suite_has_one_plan_for_each_runtime(plan):
    assert [bundle.plan.runtime for bundle in plan(toml=TWO).planned.bundles] == ["onnx", "litert"]
    assert [bundle.plan.runtime for bundle in plan(runtime="TFLite").planned.bundles] == ["onnx", "tflite"]


def test_the_progress_names_each_model_that_is_being_tried(plan):
    assert set(plan(toml=TWO).statuses) == {"Checking small", "Checking lite"}


def test_a_named_model_takes_its_entries(project, plan):
    toml = TWO + '[[models]]\nfile = "m.onnx"\nname = "mapped"\nmmap = true\n[timing]\nnum_runs = 7'
    made = plan("./m.onnx", toml=toml)
    assert [(workload.name, workload.mmap) for workload in made.bundle.plan.workloads] == [
        ("small", False),
        ("mapped", True),
    ]
    assert cases(plan("lite")) == [("lite", "xnnpack_1thread")]
    models.onnx_model(project / "other.onnx")
    assert plan("other.onnx").bundle.plan.cases[0].timing.num_runs == 7


def test_a_filter_must_match_a_whole_name(plan, refusal):
    assert cases(plan(toml=TWO, filter="s.*")) == [("small", "cpu_1thread")]
    assert "Did you mean 'small'?" in refusal(filter="smal")
    assert "not a regular expression" in refusal(filter="*")


def test_flags_override_a_models_timing_which_overrides_the_suites(plan, refusal):
    toml = '[[models]]\nfile = "m.onnx"\ntiming = { num_runs = 2, min_secs = 2 }\n[timing]\nnum_runs = 1\nrun_delay = 1'
    timing = plan(toml=toml, timing={"min_secs": 3}).bundle.plan.cases[0].timing
    assert (timing.num_runs, timing.min_secs, timing.run_delay_secs, timing.max_secs) == (2, 3, 1, 150)
    assert "--max-secs cannot be 0" in refusal(timing={"max_secs": 0})


def test_scenarios_keep_the_game_loop_numbers_of_tflites_app(plan):
    toml = '[scenarios.three]\nbackend = "xnnpack"\nnum_threads = 3\n[runtimes.tflite]\nlibraries = ["hexagon.aar"]'
    made = plan("m.tflite", toml=toml, runtime="tflite", scenarios=["all"])
    assert [(case.loop, case.scenario.name) for case in made.bundle.plan.cases] == [
        *enumerate(["cpu_1thread", "cpu_2threads", "cpu_4threads", "xnnpack_1thread", "xnnpack_2threads"], 1),
        *enumerate(["xnnpack_4threads", "gpu_default", "gpu_fp16", "dsp_hexagon", "nnapi"], 6),
        (13, "three"),
    ]
    assert [case.index for case in made.bundle.plan.cases] == list(range(11))
    assert len(made.planned.order) == 13


@pytest.mark.parametrize(
    ("runtime", "scenario", "reason"),
    [
        ("litert", "nnapi", 'runtime = "tflite"'),
        ("tflite", "npu", 'runtime = "litert"'),
        ("tflite", "dsp_hexagon", "`libraries` in [runtimes.tflite]"),
        ("onnx", "npu", "gpu_default, nnapi and qnn"),
    ],
)
def test_what_a_runtime_lacks_is_unsupported_and_names_the_setting(plan, runtime, scenario, reason):
    planned = plan("m.onnx" if runtime == "onnx" else "m.tflite", runtime=runtime, scenarios=[scenario]).planned
    assert not planned.bundles and reason in planned.unsupported[0].reason


def test_scenario_mistakes(refusal):
    assert "Did you mean 'xnnpack_4threads'?" in refusal("m.onnx", scenarios=["xnpack_4threads"])
    assert "built-in" in refusal("m.onnx", toml="[scenarios.nnapi]")
    assert "limit of 52" in refusal("m.onnx", toml="\n".join(f"[scenarios.s{number}]" for number in range(53)))


def test_without_its_runtime_a_model_goes_to_phones_only_when_spelled_out(plan, refusal, no_runtimes):
    assert "pip install ai-edge-litert" in refusal("m.tflite", for_phones=False)
    assert "Spell out every input" in refusal("m.tflite")
    assert plan("m.tflite", shapes=["x=1,16:int8"]).step.inputs[0].dtype == "int8"
    toml = '[[models]]\nfile = "m.tflite"\ninputs.x = { dtype = "float32", shape = [1, 16] }\n'
    made = plan(toml=toml + "outputs.y.values = [0.5, 1.5]")
    assert made.step.expected[0].tensor.shape == [2] and "without a trial run" in made.warnings
    assert "cannot run the model" in refusal(toml=toml + 'reference = "host"')


def test_an_unknown_operator_stops_a_run_unless_the_phones_may_have_it(project, plan, refusal):
    tensor = ("float32", [1])
    models.onnx_graph(project / "m.onnx", [("Wobble", ["x"], ["y"])], {"x": tensor}, {"y": tensor})
    assert refusal("m.onnx").startswith("m.onnx: The runtime does not know the operator 'Wobble'")
    toml = '[[models]]\nfile = "m.onnx"\ninputs.x.shape = [1]\n'
    for line in ("preflight = false", '[runtimes.onnx]\naar = "own.aar"'):
        assert "Wobble" in plan(toml=toml + line).warnings


def test_a_baseline_gives_twenty_seeded_balanced_blocks(project, plan):
    models.onnx_model(project / "old.onnx", layers=3)
    toml = '[[models]]\nfile = "m.onnx"\nbaseline = "old.onnx"'
    made = plan(toml=toml)
    orders = made.bundle.plan.cases[0].pairing.orders
    assert made.baseline.workload.file.size_bytes == (project / "old.onnx").stat().st_size
    assert made.baseline.workload.sequences[0][0].inputs == made.step.inputs
    assert (made.facts.baseline.revision, made.facts.baseline.state) == ("old.onnx", "paired")
    assert len(orders) == 20 and all(set(orders[at : at + 2]) == {"ABBA", "BAAB"} for at in range(0, 20, 2))
    assert plan(toml=f"seed = 1\n{toml}").bundle.plan.cases[0].pairing.orders != orders
    made = plan(aa=True)
    assert made.baseline.workload.file == made.workload.file and made.bundle.plan.cases[0].baseline.changes == []


def test_a_baseline_must_be_comparable(project, refusal):
    models.onnx_model(project / "wide.onnx", width=32)
    tensor = ("float32", [1, 16])
    models.onnx_graph(project / "renamed.onnx", [("Relu", ["z"], ["y"])], {"z": tensor}, {"y": tensor})
    assert "The baseline takes: x float32 [1, 32]" in refusal("m.onnx", baseline="wide.onnx")
    assert "The baseline takes: z" in refusal("m.onnx", baseline="renamed.onnx")
    reshaping = [("Reshape", ["x", "shape"], ["y"])]
    open_tensor = ("float32", [1, "width"])
    models.onnx_graph(
        project / "fails.onnx", reshaping, {"x": open_tensor}, {"y": open_tensor}, {"shape": np.array([1, 7])}
    )
    assert refusal("m.onnx", baseline="fails.onnx").startswith("The baseline fails.onnx: ")
    assert "is a model for litert" in refusal("m.onnx", baseline="m.tflite")
    assert "The baseline gone.onnx does not exist" in refusal("m.onnx", baseline="gone.onnx")
    assert "one file" in refusal("m.onnx", "wide.onnx", baseline="m.onnx")
    assert "--against and --aa" in refusal("m.onnx", against="HEAD", aa=True)


@pytest.mark.parametrize("lfs", [False, True])
def test_against_takes_the_model_and_its_data_from_the_revision(project, plan, git, lfs, monkeypatch):
    if lfs:
        needs.programs("git-lfs")
        monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
        git("lfs", "install", "--local")
        git("lfs", "track", "*.onnx", "*.data")
    path = models.onnx_model(project / "my [modèls]/m.onnx", external="w.data")
    git("add", ".")
    git("commit", "-m", "first")
    old = plan(path).workload.file
    models.onnx_model(path, external="w.data", layers=3)
    made = plan(path, against="HEAD").bundle.plan
    baseline, candidate = made.sides(made.cases[0])
    assert baseline.workload.file == old != candidate.workload.file


def test_against_follows_a_link_and_explains_what_it_cannot_find(project, plan, refusal, git):
    (project / "latest.onnx").symlink_to("m.onnx")
    (project / ".gitignore").write_text("ignored.onnx")
    git("add", ".")
    git("commit", "-m", "first")
    for name in ("new.onnx", "ignored.onnx"):
        shutil.copy(project / "m.onnx", project / name)
    assert plan("latest.onnx", against="HEAD").facts.baseline.state == "unchanged"
    made = plan("new.onnx", against="HEAD")
    assert made.bundle.plan.cases[0].pairing is None and "new.onnx is new since HEAD" in made.notices
    assert "git ignores" in refusal("ignored.onnx", against="HEAD")
    for ref in ("nowhere", "--help", ""):
        assert f"no revision '{ref}'" in refusal("m.onnx", against=ref)


def test_the_example_model_is_what_its_script_makes():
    import onnx

    made = runpy.run_path(str(needs.ROOT / "examples/make_model.py"))["classifier"](blocks=4)
    assert onnx.load(needs.ROOT / "examples/classifier.onnx") == made


def test_a_baseline_with_shuffled_inputs_is_not_fed_crosswise(project, plan, refusal):
    models.tflite_difference(project / "new.tflite", order=("a", "b"))
    models.tflite_difference(project / "old.tflite", order=("b", "a"))
    toml = '[[models]]\nfile = "new.tflite"\nbaseline = "old.tflite"\n'
    assert "in another order" in refusal(toml=toml)
    assert plan(toml=toml + 'signature = "serve"').facts.paired


def test_keras_input_names_are_not_taken_for_positions(plan, no_runtimes):
    made = plan("m.onnx", shapes=["input_2=1,2", "input_1=1,3"])
    assert [(tensor.name, tensor.shape) for tensor in made.step.inputs] == [("input_2", [1, 2]), ("input_1", [1, 3])]


@pytest.mark.parametrize(("keys", "max_secs"), [("min_secs = 600", 600), ("min_secs = 600\nmax_secs = 150", 150)])
def test_only_the_default_max_secs_yields_to_min_secs(project, plan, keys, max_secs):
    models.onnx_model(project / "m.onnx")
    assert plan("m.onnx", toml=f"[timing]\n{keys}").bundle.plan.cases[0].timing.max_secs == max_secs
