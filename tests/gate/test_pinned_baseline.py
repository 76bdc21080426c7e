import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dgcloud.runs.pinning import accept_runs
from dgcloud.schema.acceptance import Signature
from dgcloud.schema.records import Accuracy
from dgcloud.store.runs import Store
from tests.support.gate.runs import STEADY_MS, cell, jobs, nights, run, save, unmeasured
from tests.support.runs.fakes import Heard

PIN = "dgcloud-baseline.json"


def pinned_cells(project):
    document = json.loads((project / PIN).read_text())
    return {(one["model"], one["device"]): one for accepted in document["acceptances"] for one in accepted["cells"]}


@pytest.mark.parametrize("pinned_runs", [1, 5])
@pytest.mark.parametrize("paired", [False, True])
def test_ten_nights_of_three_percent_block(cli, pinned_runs, paired):
    save(*nights(STEADY_MS[:pinned_runs]))
    assert cli("baseline", "accept", "--last", pinned_runs).returncode == 0
    for night in range(1, 11):
        changed = {"conditions": {"model_sha256": f"{night:x}" * 64}, "pairs": jobs(3) if paired else []}
        save(run(cell(20 * 1.03**night, **changed), night=10 + night))
    done = cli("gate", "--json")
    assert done.returncode == 1
    (judged,) = json.loads(done.stdout)["cells"]
    pin = next(check for check in judged["checks"] if check["name"] == "pinned_baseline")
    assert pin["outcome"] == "regression"
    assert pin["message"].startswith("Median +34")


def test_a_pin_of_five_runs_needs_no_stored_history(cli, project):
    save(*nights())
    cli("baseline", "accept", "--last", 5)
    (project / ".dgcloud").rename(project / "elsewhere")
    for night, (median_ms, code) in enumerate([(20.1, 0), (27, 1)], start=100):
        save(run(cell(median_ms), night=night))
        assert cli("gate").returncode == code


def test_a_pin_of_one_run_makes_no_regression_of_a_single_other_run(cli):
    save(run(cell(20), night=0))
    assert "--last 5" in cli("baseline", "accept").stderr
    save(run(cell(26, pairs=jobs(0)), night=1))
    assert cli("gate").returncode == 5


def test_farm_noise_against_the_pin_does_not_hold_up_a_paired_pass(cli):
    save(*nights((20, 22, 18.5, 21, 19)))
    cli("baseline", "accept", "--last", 5)
    save(run(cell(22.5, pairs=jobs(0))))
    assert cli("gate").returncode == 0


def test_accepting_a_slow_down_makes_later_runs_pass(cli):
    save(*nights(peak_mb=50), run(cell(30, peak_mb=80), night=10))
    assert cli("gate").returncode == 1
    cli("baseline", "accept")
    assert cli("gate").returncode == 0
    save(run(cell(30.2, peak_mb=80), night=11))
    assert cli("gate").returncode == 0


def test_accepting_the_loss_of_a_back_end_ends_the_blocking(cli, project):
    (project / "dgcloud.toml").write_text("[gate]\nallow_unsupported = true\n")
    save(*(run(cell(ms), cell(ms, scenario="gpu"), night=night) for night, ms in enumerate(STEADY_MS)))
    cli("baseline", "accept")
    save(run(cell(), unmeasured("unsupported", scenario="gpu"), night=10))
    assert cli("gate").returncode == 1
    cli("baseline", "accept")
    save(run(cell(), unmeasured("unsupported", scenario="gpu"), night=11))
    assert cli("gate").returncode == 0


def test_memory_is_held_to_the_pin_whatever_the_latency(cli):
    cli("baseline", "accept", *save(run(cell(peak_mb=50))))
    save(run(cell(peak_mb=80)))
    assert cli("gate").returncode == 1


@pytest.mark.parametrize("paired", [False, True])
def test_after_an_os_update_only_the_pins_own_model_passes(cli, paired):
    save(*nights())
    cli("baseline", "accept", "--last", 5)
    updated = {"os_build": "AP2A.9"}
    save(run(cell(conditions=updated), night=10))
    assert cli("gate").returncode == 0
    changed = updated | {"model_sha256": "d" * 64}
    save(run(cell(200, conditions=changed, pairs=jobs(0, baseline_ms=200) if paired else []), night=11))
    done = cli("gate")
    assert done.returncode == 5 and "OS build AP1A.1 -> AP2A.9" in done.stdout


def test_the_file_records_who_when_and_why_with_a_line_a_cell(cli, project):
    (run_id,) = save(run(*(cell(model=f"m{index}", samples_ms=[20.0] * 500) for index in range(8)), git_commit="abc"))
    cli("baseline", "accept", "--by", "release-bot", "--reason", "Release [2.4]")
    text = (project / PIN).read_text()
    (accepted,) = json.loads(text)["acceptances"]
    assert (accepted["accepted_by"], accepted["runs"], accepted["git_commit"]) == ("release-bot", [run_id], "abc")
    assert sum('"runs_ms": [20.0]' in line for line in text.splitlines()) == 8
    assert len(text) < 4000
    shown = cli("baseline", "show").stdout
    assert f"{accepted['accepted_at']} by release-bot" in shown
    assert "Release [2.4]" in shown


def test_accepting_replaces_only_what_the_run_speaks_for(cli, project):
    def accept(*cells, **options):
        assert cli("baseline", "accept", *save(run(*cells, **options))).returncode == 0
        return {key: one["runs_ms"] for key, one in pinned_cells(project).items()}

    accept(cell(model="a"), cell(model="b"), night=0)
    assert len(accept(cell(5, model="a", device="host"), device_set="host", night=1)) == 3
    assert accept(cell(30, model="a"), narrowed=True, night=2) == {
        ("a", "host"): [5],
        ("a", "shiba:34"): [30],
        ("b", "shiba:34"): [20],
    }
    assert accept(cell(31, model="a"), night=3) == {("a", "host"): [5], ("a", "shiba:34"): [31]}


def test_last_passes_over_other_device_sets_and_unsteady_figures(cli, project):
    host = run(cell(5, device="host"), device_set="host", night=1)
    save(run(cell(20), night=0), host, run(cell(40, flags=["throttled"]), night=2), run(cell(21), night=3))
    cli("baseline", "accept", "--last", 3)
    assert [one["runs_ms"] for one in pinned_cells(project).values()] == [[20, 21]]
    assert cli("baseline", "accept", "--last", 4).returncode == 2


def test_last_does_not_mix_an_upgrade_with_what_it_replaced(cli):
    save(*nights(), run(cell(30, conditions={"runtime_version": "1.21.0"})))
    assert "found only 1 complete run" in cli("baseline", "accept", "--last", 5).stderr


@pytest.mark.parametrize(
    ("results", "code", "said"),
    [
        (run(cell(), unmeasured("missing", device="tokay:35")), 4, "tokay:35 (missing)"),
        (run(cell(), complete=False), 4, "is incomplete"),
        (run(), 4, "is incomplete"),
        (run(cell(accuracy=Accuracy(passed=False))), 2, "wrong outputs"),
    ],
)
def test_an_unfit_run_is_refused_and_the_pin_kept(cli, project, results, code, said):
    cli("baseline", "accept", *save(run(cell(), night=0)))
    before = (project / PIN).read_bytes()
    save(results)
    done = cli("baseline", "accept")
    assert done.returncode == code
    assert said in done.stderr
    assert (project / PIN).read_bytes() == before


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "damaged"),
        ("{}", "acceptances"),
        ('{"format": 2}', "Upgrade dgcloud"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
    ],
)
def test_a_pin_that_cannot_be_read_stops_the_gate(cli, project, content, said):
    save(*nights())
    (project / PIN).write_text(content)
    done = cli("gate")
    assert done.returncode == 2
    assert said in done.stderr


def test_pins_that_are_written_at_once_are_all_kept(cli, project):
    names = [f"set{number}" for number in range(6)]
    run_ids = save(*(run(cell(device=name), device_set=name, night=night) for night, name in enumerate(names)))
    signature = Signature(accepted_at="2026-12-01T00:00:00+00:00", accepted_by="release-bot")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda run_id: accept_runs(Store.at(project), [run_id], signature, Heard()), run_ids))
    assert set(pinned_cells(project)) == {("net", name) for name in names}
