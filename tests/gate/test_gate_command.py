import itertools
import json
import shutil

import pytest

from tests.support import needs
from tests.support.gate.runs import STEADY_MS, cell, jobs, nights, run, save


def files(folder, runs):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{index}.json" for index in range(len(runs))]
    for path, results in zip(paths, runs, strict=True):
        path.write_text(results.model_dump_json())
    return paths


def tflite_log(path, mean_us):
    path.write_text(
        "Graph: [/data/local/tmp/net.tflite]\n"
        "Running benchmark for at least 50 iterations and at least 1 seconds but terminate if exceeding 150 seconds.\n"
        f"count=50 first={mean_us} curr={mean_us} min={mean_us - 900} max={mean_us + 900} avg={mean_us} std=300\n"
        f"Inference timings in us: Init: 4000, First inference: 2300, Warmup (avg): 2200, Inference (avg): {mean_us}\n"
    )
    return path


@pytest.mark.parametrize(("median_ms", "code"), [(20, 0), (22.4, 5), (30, 1)])
def test_the_latest_run_is_judged_against_those_before_it(cli, median_ms, code):
    save(*nights([*STEADY_MS, median_ms]))
    done = cli("gate")
    assert done.returncode == code
    assert "net" in done.stdout


def test_later_runs_are_no_baseline(cli):
    ids = save(*nights([30, *STEADY_MS]))
    verdict = json.loads(cli("gate", ids[0], "--json").stdout)
    assert (verdict["outcome"], verdict["cells"][0]["change"]) == ("inconclusive", None)


def test_a_file_is_judged_against_the_stored_runs_before_it(cli, project):
    save(*nights(), *nights([30] * 10, first=100))
    (path,) = files(project / "in", [run(cell(30), night=50)])
    assert cli("gate", path).returncode == 1


@pytest.mark.parametrize("spelling", ["listed", "repeated", "joined", "pattern", "flag first"])
def test_baselines_may_be_listed_or_repeated(cli, project, spelling):
    *old, new = files(project / "in", nights([*STEADY_MS[:5], 30]))
    arguments = {
        "listed": [new, "--baseline", *old, "--json"],
        "repeated": [new, "--json", *itertools.chain.from_iterable(("--baseline", path) for path in old)],
        "joined": [new, f"--baseline={old[0]}", *old[1:], "--json"],
        "pattern": [new, "--json", "--baseline", "in/*.json"],
        "flag first": ["--baseline", *old, "--json", new],
    }[spelling]
    done = cli("gate", *arguments)
    assert done.returncode == 1
    assert "(5 runs)" in json.loads(done.stdout)["summary"]
    assert "net / cpu on shiba:34" in done.stderr


def test_a_run_is_not_its_own_baseline_and_copies_count_once(cli, project):
    old, new = files(project / "in", nights([20, 20.1]))
    copies = [
        shutil.copy(source, project / f"{source.stem}-{index}.json") for source in (old, new) for index in range(5)
    ]
    verdict = json.loads(cli("gate", new, "--json", "--baseline", *copies).stdout)
    assert "comparable runs, and has 1" in verdict["summary"]
    assert any("is the run being judged" in note for note in verdict["notes"])


def test_run_folders_are_baselines_and_an_unfinished_one_is_left_out(cli, project):
    save(*nights([*STEADY_MS, 30]))
    unfinished = project / ".dgcloud/runs/20230101-000000-000000000"
    unfinished.mkdir()
    (unfinished / "journal.json").write_text("{}")
    done = cli("gate", "--baseline", *(project / ".dgcloud/runs").iterdir())
    assert done.returncode == 1
    assert "has no results yet" in done.stdout


def test_another_tools_logs_are_gated_on_the_statistic_that_they_state(cli, project):
    old = [tflite_log(project / f"old{index}.txt", 20_000 + 50 * index) for index in range(5)]
    assert cli("gate", tflite_log(project / "same.txt", 20_120), "--baseline", *old).returncode == 0
    done = cli("gate", tflite_log(project / "slow.txt", 30_000), "--baseline", *old)
    assert done.returncode == 1
    assert "Mean +49" in done.stdout


def test_a_folder_of_baselines_may_hold_the_candidate(cli, project):
    save(*nights(STEADY_MS[:5]))
    (project / "logs").mkdir()
    logs = [tflite_log(project / "logs" / f"{index}.txt", 20_000 + 50 * index) for index in range(5)]
    for arguments in (["--baseline", ".dgcloud/runs"], [logs[-1], "--baseline", "logs"]):
        assert "comparable runs, and has 4" in cli("gate", *arguments).stdout


def test_a_log_with_no_results_is_incomplete(cli, project):
    (project / "empty.txt").write_text("nothing here\n")
    assert cli("gate", "empty.txt").returncode == 4


def test_budgets_come_from_the_configuration(cli, project):
    save(run(cell(20)))
    for budget_ms, code in ((25, 0), (15, 1)):
        (project / "dgcloud.toml").write_text(f"[gate]\nmax_median_ms = {budget_ms}\n")
        assert cli("gate").returncode == code


def test_filters_narrow_both_sides(cli, project):
    both = [run(cell(ms), cell(ms, device="tokay:35"), night=night) for night, ms in enumerate(STEADY_MS)]
    *old, new = files(project / "in", [*both, run(cell(20))])
    assert cli("gate", new, "--baseline", *old).returncode == 4
    assert cli("gate", new, "--device", "shiba:34", "--baseline", *old).returncode == 0


def test_the_gate_changes_no_stored_run(cli, project):
    (run_id,) = save(run(cell(pairs=jobs(15, 15, 15))))
    stored = project / ".dgcloud/runs" / run_id / "results.json"
    before = stored.read_bytes()
    assert cli("gate").returncode == 1
    assert stored.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["absent.json"], "no file or folder absent.json"),
        (["1999"], "no run '1999'"),
        (["--baseline", "absent/*.json"], "no file or folder absent/*.json"),
        (["--baseline", ""], "empty name"),
        (["--filter", "("], "not a regular expression"),
        (["--filter", "other"], "No cell of this run matches"),
        (["newer.json"], "Upgrade dgcloud"),
    ],
)
def test_bad_input_is_a_usage_error(cli, project, arguments, said):
    save(run(cell()))
    (project / "newer.json").write_text(run(cell(), format=99).model_dump_json())
    done = cli("gate", *arguments)
    assert done.returncode == 2
    assert said in done.stderr


def test_no_pair_of_real_repeats_is_a_regression(cli):
    corpus = needs.shared("corpus")
    groups = {}
    for path in sorted((corpus / "samples").iterdir()):
        groups.setdefault(path.stem.partition("_2024")[0].removesuffix("_cpu"), []).append(path)
    repeats = [pair for group in groups.values() for pair in itertools.permutations(group, 2)]
    assert len(repeats) == 10
    for candidate, baseline in repeats:
        verdict = json.loads(cli("gate", candidate, "--baseline", baseline, "--json").stdout)
        assert verdict["outcome"] in ("inconclusive", "incomplete"), (candidate.name, verdict["summary"])
        assert any(judged["change"] for judged in verdict["cells"]), (candidate.name, verdict["summary"])
