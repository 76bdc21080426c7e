"""Figures are compared only where they measured the same work, and a measurement counts once."""

import json
import shutil

import pytest

from dgcloud import api
from dgcloud.schema.work import OutputType, TensorType, Work
from tests.support import needs
from tests.support.gate.runs import cell, jobs, nights, run, save, verdict_of
from tests.support.logs.samples import TFLITE


def work(rows=64, dtype="float32", name="x", out=10, **settings):
    return Work(
        inputs={name: TensorType(dtype=dtype, shape=[rows, 16])},
        outputs={"y": OutputType(dtype="float32", shape=[out])},
        settings={"num_threads": 1} | settings,
    )


OTHER_WORK = [
    ({"work": work(rows=4)}, "input 'x' float32 [64, 16] -> float32 [4, 16]"),
    ({"work": work(dtype="int8")}, "-> int8 [64, 16]"),
    ({"work": work(num_threads=None)}, "num_threads 1 -> default"),
    ({"work": work(), "conditions": {"runtime": "litert"}}, "runtime onnx -> litert"),
]


@pytest.mark.parametrize(("fields", "named"), OTHER_WORK)
@pytest.mark.parametrize("median_ms", [2, 20, 200])
@pytest.mark.parametrize("mode", ["stored", "named"])
def test_other_work_is_named_and_inconclusive(mode, median_ms, fields, named):
    verdict = verdict_of(cell(median_ms, **fields), **{mode: nights(work=work())}, max_median_ms=1000)
    assert (verdict.outcome, verdict.cells[0].change) == ("inconclusive", None)
    assert named in verdict.summary


@pytest.mark.parametrize("paired", [False, True])
def test_a_pin_of_other_work_blocks_until_it_is_renewed(cli, project, paired):
    save(*nights(work=work()))
    cli("baseline", "accept", "--last", 5)
    shutil.rmtree(project / ".dgcloud")
    save(run(cell(2, work=work(rows=4), pairs=jobs(0) if paired else [])))
    done = cli("gate")
    assert done.returncode == 5
    assert "[64, 16] -> float32 [4, 16]" in done.stdout
    cli("baseline", "accept")
    assert cli("gate").returncode == 0


@pytest.mark.parametrize("same", [work(name="pixels"), work(out=11), work(unheard_of=1)])
def test_a_new_name_or_output_or_an_unknown_setting_is_no_other_work(same):
    assert verdict_of(cell(40, work=same), stored=nights(work=work())).outcome == "regression"


def test_runs_that_do_not_state_their_work_are_compared_with_a_note():
    verdict = verdict_of(cell(work=work()), stored=nights())
    assert verdict.outcome == "pass"
    assert "not recorded for all of earlier runs" in verdict.notes[0]


def test_the_host_cannot_vouch_for_another_android_library():
    def on_host(library):
        return {"work": work(), "conditions": {"harness": "host", "library": library}}

    verdict = verdict_of(cell(**on_host("1.30.0")), stored=nights(**on_host("default")))
    assert verdict.outcome == "inconclusive"
    assert "Android library default -> 1.30.0" in verdict.summary


def log(path, *sweep):
    """A benchmark_model log, with a run for each (rows, median in µs)."""
    header = "INFO: Input layers: [x]\nINFO: Input shapes: [{},16]\nINFO: Loaded"
    runs = [TFLITE.replace("INFO: Loaded", header.format(rows)).replace("8650", str(us)) for rows, us in sweep]
    path.write_text("".join(runs))
    return path.name


def test_each_shape_of_an_import_is_a_cell_of_its_own_in_history_and_pin(cli, project):
    for night in range(5):
        cli("extract", log(project / "night.txt", (64, 8600 + night), (4, 900 + night)), "--save")
    for _ in ("by history", "by the pin"):
        assert cli("gate", log(project / "new.txt", (4, 905), (64, 8605))).returncode == 0
        assert cli("gate", log(project / "new.txt", (64, 8605), (4, 1800))).returncode == 1
        assert cli("gate", log(project / "new.txt", (64, 8605))).returncode == 4
        assert cli("gate", log(project / "new.txt", (64, 8605), (4, 905), (8, 905))).returncode == 5
        cli("baseline", "accept", "--last", 5)
        shutil.rmtree(project / ".dgcloud", ignore_errors=True)


def test_one_file_is_one_run_however_often_it_is_saved(cli, project):
    for copy in range(6):
        done = cli("extract", log(project / f"copy{copy}.txt", (64, 8600)), "--save")
    assert "already stored" in done.stderr
    assert len(list((project / ".dgcloud/runs").iterdir())) == 1
    assert cli("gate").returncode == 5


def test_copies_that_an_earlier_release_saved_count_once(cli, project):
    (imported,) = api.extract(log(project / "log.txt", (64, 8600))).results
    save(*(run(imported, night=night, device_set=None) for night in range(7)))
    assert cli("gate").returncode == 5
    assert cli("gate", "log.txt").returncode == 5
    assert cli("baseline", "accept", "--last", 5).returncode == 2


@pytest.mark.parametrize(
    ("case", "code", "said"),
    [
        ("two-shapes", 1, "1 of 2 cells failed"),
        ("shell-vs-apk", 5, "ran_as app -> shell"),
        ("macro-negative-regressed", 1, "frameOverrunMs: Median 6.00 ms"),
    ],
)
def test_the_cases_from_the_field(cli, case, code, said):
    folder = needs.shared(f"corpus/field/{case}")
    done = cli("gate", folder / "candidate.txt", "--baseline", *sorted(folder.glob("base?.txt")))
    assert done.returncode == code
    assert said in done.stdout


def trend_of(cli):
    (trend,) = json.loads(cli("history", "--json").stdout)["trends"]
    return trend["points"]


@pytest.mark.parametrize(("fields", "named"), OTHER_WORK)
def test_history_names_other_work_and_calls_it_no_step(cli, fields, named):
    save(*nights(work=work()), *nights([40, 40, 40], first=10, **fields))
    shown = cli("history").stdout
    assert "Steps" not in shown and "+0.0%" in shown
    assert "6 earlier runs did other work" in shown and named in shown
    points = trend_of(cli)
    assert [bool(point["other_work"]) for point in points] == [True] * 6 + [False] * 3
    assert not any(point["step_percent"] for point in points)
    assert named in points[6]["changed"][0]


def test_history_compares_equal_work_across_a_run_of_other_work(cli):
    medians_and_rows = [(10, 8), (30, 64), (25, 8)]
    save(*(run(cell(ms, work=work(rows)), night=night) for night, (ms, rows) in enumerate(medians_and_rows)))
    assert [point["step_percent"] for point in trend_of(cli)] == [None, None, pytest.approx(150)]
    assert "+150.0%" in cli("history").stdout


def test_runs_that_state_no_work_do_not_join_two_that_differ(cli):
    save(*nights([20]), *nights([20], first=1, work=work()), *nights([40], first=2, work=work(rows=4)))
    assert [bool(point["other_work"]) for point in trend_of(cli)] == [True, True, False]


@pytest.mark.parametrize("latest_ms", [[40], [40, 41]])
def test_the_html_trend_leaves_out_other_work_and_says_so(cli, latest_ms):
    save(*nights(work=work()), *nights(latest_ms, first=10, work=work(rows=4)))
    page = cli("report", "--format", "html").stdout
    assert "6 earlier runs did other work" in page and "A step of" not in page
    assert ("Median over 2 runs" in page) == (len(latest_ms) == 2)
