"""A run that the gate rejects never becomes a baseline, whether or not its verdict was stored."""

import json
import random

import pytest

from dgcloud.schema.contrast import BaselineMatch
from dgcloud.schema.records import Accuracy, Backend
from dgcloud.schema.work import Work
from tests.runs.conftest import Bench
from tests.support.gate.runs import MB, STEADY_MS, cell, check, jobs, nights, run, save, unmeasured, verdict_of
from tests.support.models import onnx_model

NEW = {"model_sha256": "d" * 64}
SOUND = {
    "peak_mb": 100,
    "model_size_bytes": MB,
    "load_ms": 10,
    "backend": Backend(observed="gpu"),
    "accuracy": Accuracy(passed=True, varies=True),
}
SETTINGS = {"max_size_growth_percent": 10, "max_load_ms": 20, "allow_unsupported": True}
FAULTS = {
    "twice as slow": {"median_ms": 40},
    "twice the memory": {"peak_mb": 200},
    "twice the size": {"model_size_bytes": 2 * MB},
    "over a budget": {"load_ms": 30},
    "a lost back end": {"backend": Backend(observed="cpu")},
    "unsupported": {"status": "unsupported", "latency_ms": None},
    "wrong": {"accuracy": Accuracy(passed=False)},
    "collapsed": {"accuracy": Accuracy(passed=True, varies=False)},
}


@pytest.mark.parametrize("conditions", [NEW, {}, {"model_sha256": None}], ids=["new file", "same file", "import"])
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("mode", ["stored", "named"])
def test_a_fault_is_red_every_night_and_the_mended_model_is_green(mode, fault, conditions):
    earlier = nights(**SOUND)
    for night in range(10, 32):
        tonight = run(cell(conditions=conditions, **SOUND | FAULTS[fault]), night=night)
        if night % 3 == 1:
            assert verdict_of(tonight, **{mode: earlier}, **SETTINGS).outcome == "regression", night
        earlier.append(tonight)
    mended = verdict_of(cell(conditions={"model_sha256": "e" * 64}, **SOUND), **{mode: earlier}, **SETTINGS)
    assert mended.outcome == "pass"
    assert mended.cells[0].change.baseline_ms == pytest.approx(20, rel=0.02)


@pytest.mark.parametrize("conditions", [NEW, {}])
def test_a_slow_down_under_the_limit_is_never_green_either(conditions):
    earlier, outcomes = nights(), []
    for night in range(10, 30):
        tonight = run(cell(22.4, conditions=conditions), night=night)
        outcomes.append(verdict_of(tonight, stored=earlier).outcome)
        earlier.append(tonight)
    assert outcomes == ["inconclusive"] * 2 + ["regression"] * 18
    assert verdict_of(cell(20, conditions=conditions), stored=earlier).outcome == "pass"


def test_it_stays_red_past_any_window_until_it_is_accepted(cli):
    save(*nights(), *nights([40] * 250, first=10, conditions=NEW))
    assert cli("gate").returncode == 1
    assert cli("baseline", "accept", "--last", 5).returncode == 0
    save(run(cell(40, conditions=NEW), night=300))
    assert cli("gate").returncode == 0


def test_wrong_runs_are_in_no_baseline_even_as_the_first():
    wrong = nights([4] * 5, accuracy=Accuracy(passed=False))
    verdict = verdict_of(cell(20, conditions=NEW), stored=wrong)
    assert verdict.outcome == "inconclusive"
    assert "5 runs left out: wrong outputs" in verdict.summary


def test_a_slow_model_cannot_fill_up_a_thin_history():
    earlier = nights(STEADY_MS[:2]) + nights([40] * 12, first=10, conditions=NEW)
    assert verdict_of(cell(40, conditions=NEW), stored=earlier[:3]).outcome == "inconclusive"
    assert verdict_of(cell(40, conditions=NEW), stored=earlier).outcome == "regression"


def test_an_os_update_does_not_let_a_rejected_model_in():
    updated = NEW | {"os_build": "AP2A.9"}
    earlier = nights() + nights([40], first=10, conditions=NEW) + nights([40] * 8, first=20, conditions=updated)
    verdict = verdict_of(cell(40, conditions=updated), stored=earlier, max_median_ms=100)
    assert verdict.outcome == "inconclusive"
    assert "neither passed nor been accepted" in verdict.summary


def test_a_run_that_lost_to_its_interleaved_baseline_is_held_out():
    earlier = nights() + nights([20.4] * 12, first=10, conditions=NEW, pairs=jobs(15, 15, 15))
    assert verdict_of(cell(20), stored=earlier).cells[0].change.baseline_ms == pytest.approx(20.02, abs=0.02)


def test_a_lost_phone_blocks_until_it_is_accepted(cli):
    save(*(run(cell(ms), cell(ms, device="gone"), night=night) for night, ms in enumerate(STEADY_MS)))
    save(*nights([20] * 20, first=10))
    assert cli("gate").returncode == 4
    cli("baseline", "accept")
    assert cli("gate").returncode == 0


def test_ordinary_noise_does_not_wear_the_baseline_down():
    dice = random.Random(1)
    earlier = nights([20 * dice.lognormvariate(0, 0.04) for _ in range(150)])
    outcomes = [verdict_of(earlier[night], stored=earlier[:night]).outcome for night in range(110, 150)]
    assert outcomes.count("pass") >= 35
    assert "regression" not in outcomes


def test_a_failed_run_hides_no_earlier_one():
    earlier = nights() + [run(unmeasured("failed", "crash"), night=night) for night in range(10, 50)]
    assert check(verdict_of(cell(40), stored=earlier), "history").outcome == "regression"


def test_only_the_candidates_ancestors_are_its_history(cli, git, project):
    first = git.commit()
    git("switch", "-c", "faster")
    branch = git.commit()
    git("switch", "main")
    second = git.commit()
    save(*(run(cell(ms), night=night, git_commit=first) for night, ms in enumerate(STEADY_MS)))
    save(*(run(cell(10, conditions=NEW), night=night, git_commit=branch) for night in range(10, 22)))
    save(run(cell(20), night=30, git_commit=second))

    def outcome():
        return cli("gate").returncode, len(json.loads(cli("history", "--json").stdout)["trends"][0]["points"])

    assert outcome() == (0, 7)
    assert "12 stored runs from commits that are not" in cli("gate").stdout
    (project / ".git").rename(project / "no-git")
    assert outcome() == (1, 19)


def test_a_shallow_clone_keeps_the_runs_that_git_cannot_place(cli, git, project):
    first = git.commit()
    second = git.commit()
    (project / ".git/shallow").write_text(f"{second}\n")
    for commit in (first, "a" * 40):
        save(*(run(cell(ms), night=night, git_commit=commit) for night, ms in enumerate(STEADY_MS)))
        save(run(cell(40), night=30, git_commit=second))
        assert cli("gate").returncode == 1


@pytest.mark.parametrize("better_nights", [1, 2, 5, 6])
@pytest.mark.parametrize(
    ("better", "relapse"),
    [
        ({"median_ms": 7}, {"median_ms": 17}),
        ({"peak_mb": 25}, {"peak_mb": 75}),
        ({"model_size_bytes": MB // 4}, {}),
    ],
)
def test_losing_an_improvement_again_fails(better, relapse, better_nights):
    earlier = nights(STEADY_MS * 2, **SOUND)
    earlier += [run(cell(conditions=NEW, **SOUND | better), night=20 + night) for night in range(better_nights)]
    assert verdict_of(cell(conditions=NEW, **SOUND | better), stored=earlier, **SETTINGS).outcome == "pass"
    worse = cell(conditions={"model_sha256": "e" * 64}, **SOUND | relapse)
    assert verdict_of(worse, stored=earlier, **SETTINGS).outcome == "regression"


def test_one_quick_night_of_the_same_file_is_no_new_baseline():
    assert verdict_of(cell(20), stored=nights((*STEADY_MS, 10))).outcome == "pass"


@pytest.mark.parametrize("renamed", [{"model": "net-2"}, {"scenario": "mine"}])
def test_a_new_name_does_not_clear_the_red(renamed):
    work = {"work": Work(settings={"num_threads": 1})}
    earlier = nights(**work) + nights([40] * 3, first=10, conditions=NEW, **work)
    for night in range(20, 28):
        earlier.append(run(cell(40, conditions=NEW, **work, **renamed), night=night))
        assert verdict_of(earlier[-1], stored=earlier[:-1]).outcome == "regression"


def test_a_budget_does_not_make_a_slower_model_the_baseline():
    earlier = nights(STEADY_MS[:2]) + nights([60, 60.5, 59.6, 60.2, 59.9], first=10, conditions=NEW)
    verdict = verdict_of(cell(60, conditions=NEW), stored=earlier, max_median_ms=100)
    assert (verdict.outcome, round(verdict.cells[0].change.baseline_ms)) == ("regression", 20)


def test_a_collapse_is_not_cleared_by_an_empty_commit_or_by_accepting_it(cli, project):
    unchanged = BaselineMatch(revision="HEAD~1", state="unchanged")
    save(*nights(**SOUND), run(cell(conditions=NEW, baseline=unchanged, **SOUND | FAULTS["collapsed"])))
    assert cli("gate").returncode == 1
    assert "no longer depend on the input" in cli("baseline", "accept").stderr
    (project / "dgcloud.toml").write_text("[gate]\nallow_collapse = true")
    assert cli("baseline", "accept").returncode == 0


def test_an_experiment_that_was_never_committed_is_not_the_commits_history(project, git):
    bench = Bench(project)
    git.commit()
    for _ in range(5):
        bench.submit()
    onnx_model(project / "model.onnx", seed=7)
    bench.farm.phone.latency_ms = 1
    for _ in range(8):
        bench.submit()
    assert bench.submit(gate=True).gate.outcome == "pass"
    git("checkout", "model.onnx")
    bench.farm.phone.latency_ms = 5
    assert bench.submit(gate=True).gate.outcome == "pass"
