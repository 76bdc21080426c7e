"""`--against`: which baseline each case gets."""

import numpy as np
import pytest

from dgcloud.errors import UsageError
from tests.support import models, needs


def entry(file="a.onnx", keys="", rows=2):
    return f'[[models]]\nfile = "{file}"\ninputs.x.shape = [{rows}, 16]\n{keys}\n'


@pytest.fixture
def against(project, git, plan):
    """Commits one configuration, and plans another against it."""
    for seed, name in enumerate("abcd"):
        models.onnx_model(project / f"{name}.onnx", seed=seed, rows="rows")

    def call(before, after, *files, change=lambda: None, **flags):
        if before is not None:
            (project / "dgcloud.toml").write_text(before)
        git.commit()
        change()
        return plan(*files, toml=after, against="main", **flags)

    return call


def states(made):
    return {
        f"{model}/{scenario}": (facts.baseline.state, facts.baseline.model)
        for (model, scenario), facts in made.planned.facts.items()
    }


def changes(made, index=0):
    return made.bundle.plan.cases[index].baseline.changes


def reason(made):
    return next(facts.baseline.reason for facts in made.planned.facts.values() if facts.baseline.reason)


def test_identical_sides_are_measured_once_and_pack_nothing_more(against, plan):
    made = against(entry(), entry(keys="timing.num_runs = 7\ngate.min_cosine = 0.5"))
    assert states(made) == {"a/cpu_1thread": ("unchanged", "a")}
    assert made.bundle.plan_hash == plan().bundle.plan_hash
    assert plan(aa=True).bundle.plan.cases[0].pairing


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (entry(keys='name = "m"'), entry("b.onnx", 'name = "m"'), {"m": ("paired", "m")}),
        (
            entry() + entry("b.onnx"),
            entry(keys='name = "m"') + entry("b.onnx", 'name = "n"'),
            {"m": ("unchanged", "a"), "n": ("unchanged", "b")},
        ),
        (entry() + entry("b.onnx"), entry() + entry("c.onnx"), {"a": ("unchanged", "a"), "c": ("paired", "b")}),
        (entry() + entry("b.onnx"), entry("c.onnx"), {"c": ("not_comparable", None)}),
        (entry(), entry("c.onnx") + entry("d.onnx"), {"c": ("not_comparable", None), "d": ("not_comparable", None)}),
        (entry() + entry("b.onnx"), entry(), {"a": ("unchanged", "a")}),
        (entry(), entry() + entry("new.onnx"), {"a": ("unchanged", "a"), "new": ("new", None)}),
        (
            entry(keys='name = "s"') + entry(keys='name = "l"', rows=9),
            entry(keys='name = "large"', rows=9) + entry(keys='name = "small"'),
            {"large": ("unchanged", "l"), "small": ("unchanged", "s")},
        ),
    ],
)
def test_models_match_by_name_then_path_then_as_the_only_ones_left(against, project, before, after, expected):
    made = against(before, after, change=lambda: models.onnx_model(project / "new.onnx", rows="rows"))
    assert states(made) == {f"{model}/cpu_1thread": state for model, state in expected.items()}


def test_a_filter_does_not_make_a_model_look_removed_or_lone(against):
    made = against(entry() + entry("b.onnx"), entry("c.onnx") + entry("d.onnx"), filter="c")
    assert "'a', 'b' removed" in reason(made)


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        (entry(), entry(rows=8), "input 'x' float32 [2, 16] -> float32 [8, 16]"),
        (entry(), entry(keys="mmap = true"), "mmap false -> true"),
        (entry(), "seed = 1\n" + entry(), "input data"),
        (entry(), entry() + "[timing]\nrun_delay = 0.5", "run_delay 0.0 -> 0.5"),
        (entry(keys='scenarios = ["cpu_4threads"]'), entry(), "num_threads 4 -> 1"),
        (
            entry(keys='scenarios = ["mine"]') + "[scenarios.mine]\nnum_threads = 2",
            entry(keys='scenarios = ["mine"]') + "[scenarios.mine]\nnum_threads = 1",
            "num_threads 2 -> 1",
        ),
    ],
)
def test_each_side_has_its_own_settings(against, before, after, change):
    assert changes(against(before, after)) == [change]


def test_outputs_are_compared_on_the_candidates_samples_where_the_baseline_takes_them(against, project):
    plan = against(entry(), entry(rows=8)).bundle.plan
    baseline, candidate = plan.sides(plan.cases[0])
    assert baseline.workload.steps()[0].inputs[0].shape == [2, 16]
    assert baseline.shared_workload.steps()[0].inputs == candidate.workload.steps()[0].inputs

    models.onnx_model(project / "a.onnx", rows=2)
    plan = against(entry(), entry(rows=8), change=lambda: models.onnx_model(project / "a.onnx", rows=8)).bundle.plan
    assert plan.sides(plan.cases[0])[0].shared_workload is None


def test_scenarios_are_matched_like_models(against):
    def listed(*names):
        return entry(keys=f"scenarios = {list(names)}")

    made = against(listed("cpu_1thread"), listed("cpu_1thread", "cpu_2threads"))
    assert {state for state, _ in states(made).values()} == {"unchanged"}
    assert "cpu_2threads, cpu_4threads removed" in reason(
        against(listed("cpu_2threads", "cpu_4threads"), listed("cpu_1thread"))
    )


def test_flags_apply_to_both_sides(against):
    made = against(
        entry(keys='scenarios = ["cpu_4threads"]'), entry(rows=8), shapes=["x=3,16"], scenarios=["cpu_2threads"]
    )
    assert states(made) == {"a/cpu_2threads": ("unchanged", "a")}


def test_with_no_configuration_at_the_revision_the_candidates_settings_serve(against, project):
    made = against(None, entry(rows=8), change=lambda: models.onnx_model(project / "a.onnx", seed=9, rows="rows"))
    assert [change.split()[:2] for change in changes(made)] == [["model", "file"]]


def with_version(number, keys=""):
    return entry(keys=keys) + f'[runtimes.onnx]\nversion = "{number}"'


def libraries(made):
    plan = made.bundle.plan
    return [(side.runtime, side.library) for side in plan.sides(plan.cases[0])]


def test_a_bumped_version_is_paired_on_phones_and_not_on_the_host(against):
    made = against(with_version("1.20.0"), with_version("1.21.0"), for_phones=True)
    assert libraries(made) == [("onnx", "1.20.0"), ("onnx", "1.21.0")]
    assert changes(made) == ["library onnx 1.20.0 -> onnx 1.21.0"]

    made = against(with_version("1.20.0"), with_version("1.21.0"), for_phones=False)
    assert "onnx 1.20.0 and onnx 1.21.0, and this computer runs neither" in reason(made)
    assert made.bundle.plan.libraries == []


def test_a_replaced_aar_is_kept_beside_the_plan_as_the_revision_had_it(against, project):
    own = entry() + '[runtimes.onnx]\naar = "ort.aar"'
    (project / "ort.aar").write_bytes(b"one build")
    made = against(own, own, change=lambda: (project / "ort.aar").write_bytes(b"another"), for_phones=True)
    plan = made.bundle.plan
    places = plan.cases[0].baseline.library, plan.cases[0].library
    files = [made.bundle.settings_of(plan.libraries[place]).aar for place in places]
    assert [file.read_bytes() for file in files] == [b"one build", b"another"]
    assert all(file.is_relative_to(made.bundle.folder) for file in files)


@pytest.mark.parametrize("for_phones", [True, False])
def test_a_model_that_moves_to_another_runtime_is_paired(against, project, for_phones):
    needs.modules("ai_edge_litert")
    models.tflite_model(project / "a.tflite", rows=2)
    made = against(entry(), '[[models]]\nfile = "a.tflite"', for_phones=for_phones)
    assert libraries(made) == [("onnx", "default"), ("litert", "default")]
    assert made.bundle.plan.cases[0].baseline.shared_workload is not None


def test_two_libraries_never_share_the_npu(against, project):
    own = entry(keys='scenarios = ["cpu_1thread", "qnn"]') + '[runtimes.onnx]\naar = "ort.aar"'
    (project / "ort.aar").write_bytes(b"one build")
    made = against(own, own, change=lambda: (project / "ort.aar").write_bytes(b"another"), for_phones=True)
    assert states(made) == {"a/cpu_1thread": ("paired", "a"), "a/qnn": ("not_comparable", None)}
    assert "would both use the NPU" in reason(made)


def test_naming_the_default_version_changes_nothing(against):
    catalogue = (needs.ROOT / "gradle/libs.versions.toml").read_text(encoding="utf-8")
    default = catalogue.partition('\nonnx = "')[2].partition('"')[0]
    made = against(entry(), entry() + f'[runtimes.onnx]\nversion = "{default}"')
    assert states(made) == {"a/cpu_1thread": ("unchanged", "a")}


@pytest.mark.parametrize("written", ["data", "data/*.npy"])
def test_input_files_come_from_the_revision_too(against, project, written):
    (project / "data").mkdir()
    for number in range(3):
        np.save(project / f"data/{number}.npy", np.full((2, 16), number, np.float32))
    toml = entry(keys=f'dataset.inputs.x.file = "{written}"')
    assert states(against(toml, toml)) == {"a/cpu_1thread": ("unchanged", "a")}
    assert changes(against(toml, toml, change=(project / "data/2.npy").unlink)) == ["input data"]


def test_a_link_to_a_folder_is_followed_as_it_was(against, project):
    for version in (1, 2):
        models.onnx_model(project / f"v{version}/m.onnx", seed=version, rows="rows")
    (project / "current").symlink_to("v1")

    def relink():
        (project / "current").unlink()
        (project / "current").symlink_to("v2")

    assert changes(against(entry("current/m.onnx"), entry("current/m.onnx"), change=relink))


def test_a_moved_configuration_is_still_found(against, project, git):
    def move():
        (project / "ml").mkdir()
        git("mv", "dgcloud.toml", "ml")
        models.onnx_model(project / "ml/a.onnx", layers=9, rows="rows")

    assert changes(against(entry(), None, change=move, config="ml/dgcloud.toml"))


def test_the_baseline_is_not_held_to_golden_outputs_that_are_gone(against):
    assert states(against(entry(keys='outputs.y.file = "gone.npy"'), entry())) == {"a/cpu_1thread": ("unchanged", "a")}


def test_a_fault_at_the_revision_is_said_to_be_there(against):
    with pytest.raises(UsageError, match=r"^At main: dgcloud.toml, line 4: models\[0\].nonsense"):
        against(entry(keys="nonsense = 1"), entry())
    assert "gone.onnx, is not in git at main" in reason(against(entry("gone.onnx"), entry()))


def test_executorch_cannot_take_turns_with_two_thread_counts(against, project, child_probe):
    needs.modules("executorch")
    models.executorch_model(project / "m.pte")
    made = against('[[models]]\nfile = "m.pte"\nscenarios = ["cpu_4threads"]', '[[models]]\nfile = "m.pte"')
    assert "num_threads is 4 on one side and 1 on the other" in reason(made)


def test_with_no_configuration_at_the_revision_a_lone_deleted_file_is_the_baseline(against, project):
    def replace(*names):
        models.onnx_model(project / "v2.onnx", layers=9, rows="rows")
        for name in names:
            (project / name).unlink()

    assert changes(against(None, entry("v2.onnx"), change=lambda: replace("a.onnx")))
    for name in ("dgcloud.toml", "v2.onnx"):
        (project / name).unlink()
    assert "may replace b.onnx, c.onnx" in reason(
        against(None, entry("v2.onnx"), change=lambda: replace("b.onnx", "c.onnx"))
    )


def test_a_changed_library_that_no_model_would_test_is_refused(against, project):
    needs.modules("ai_edge_litert")
    models.tflite_model(project / "a.tflite")
    before, after = (f'[[models]]\nfile = "a.tflite"\n[runtimes.tflite]\nversion = "2.1{minor}.0"' for minor in (4, 6))
    with pytest.raises(UsageError, match="no model would test that"):
        against(before, after)
    against(after, after)
    against(before, after.replace("\n[runtimes", '\nruntime = "litert"\n[runtimes'))


def test_a_baseline_that_no_phone_can_run_takes_no_turns(against):
    before, after = (
        entry(keys='scenarios = ["app"]') + f'[scenarios.app]\nbackend = "{backend}"' for backend in ("qnn", "cpu")
    )
    (case,) = against(before, after, for_phones=True).bundle.plan.cases
    assert case.baseline is None
