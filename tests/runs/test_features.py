"""Which features run, and their figures, on a scripted phone."""

from dataclasses import replace

import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.selftest.suite import known_suite
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.loading import load_suite
from dgcloud.suite.request import SuiteRequest
from tests.support.runs.features import HIGH_SET, PLAIN_BUDGET, failed_checks, feature, result_of, run


def in_steps(secs, sides):
    """The two models take 8 ms together, then 12 ms, and then 50 ms."""
    return 1 if secs < 120 else 1.5 if secs < 400 else 6.25


def test_a_phone_that_throttles_in_steps_with_a_nominal_status_gives_the_scripts_figures_and_fails(team):
    budgets = "{ max_missed_frames_percent = 1, max_sustained_slowdown_percent = 25, min_steady_secs = 300 }"
    team.configure(tables=feature(secs=600, gate=budgets) + PLAIN_BUDGET)
    team.phone.slowness_after = in_steps
    assert team.gate() == 1

    result = result_of(team.last)
    frames = 400 * 30 + 200 * 20
    assert result.latency_ms.count == pytest.approx(frames, abs=1)
    assert (result.latency_ms.median, result.metrics["p99_ms"], result.metrics["steady_secs"]) == (
        12,
        50,
        pytest.approx(120),
    )
    assert result.metrics["achieved_fps"] == pytest.approx(frames / 600, abs=0.01)
    assert result.metrics["missed_frames_percent"] == pytest.approx(100 * 2000 / 18000, abs=0.01)
    assert result.metrics["sustained_slowdown_percent"] == pytest.approx(525, abs=0.1)
    assert result.metrics["memory_trend_mb_per_min"] == 0
    assert [member.mean_ms for member in result.feature.members] == [pytest.approx(result.latency_ms.mean / 2)] * 2
    assert {point.thermal_status for point in result.feature.curve} == {0}
    assert not result.flags
    assert failed_checks(team) == ["missed_frames_budget", "slowdown_budget", "steady_budget"]
    assert team.cell("net").outcome == "pass"
    page = team.said("html")
    assert all(
        text in page
        for text in ("Frame time", "Clock ceiling", "30 fps", "+25% budget", "of 18,000 frames were missed")
    )


def test_a_fall_back_that_only_a_models_own_cell_shows_leaves_its_feature_without_figures(team):
    team.configure(keys='scenarios = ["nnapi"]', tables=feature() + PLAIN_BUDGET)
    team.phone.cell_changes = {0: {"backend": {"requested": "nnapi", "observed": "xnnpack"}}}
    both = team.submit().results[-1]
    assert (both.model, both.status, both.latency_ms, both.metrics) == ("both", "unsupported", None, {})
    assert both.error.startswith("net: Asked for nnapi, but the runtime fell back to xnnpack")
    assert team.cell("both").outcome != "pass"
    extracted = api.extract(next(team.folder.glob(".dgcloud/runs/*/logs"))).results[-1]
    assert (extracted.model, extracted.status, extracted.error) == ("both", "unsupported", both.error)


def test_throttled_runs_are_a_baseline_for_a_phone_that_comes_to_throttle_more(team):
    team.configure(tables=feature())
    team.phone.slowness_after = lambda secs, sides: 1 if secs < 20 else 1.5
    team.nights(5)
    assert team.gate() == 0
    team.phone.slowness_after = lambda secs, sides: 1 if secs < 20 else 3
    assert team.gate() == 1
    assert failed_checks(team) == ["history"]


def test_a_warm_start_cannot_pass_a_budget_on_the_loss_of_speed(team):
    team.configure(tables=feature(gate="{ max_sustained_slowdown_percent = 25 }") + PLAIN_BUDGET)
    team.phone.starts_warm = True
    assert team.gate() == 5
    assert failed_checks(team) == ["cool_start"]


@pytest.mark.parametrize(("crash", "status"), [(None, "missing"), (2, "failed")])
def test_a_run_that_is_cut_short_keeps_its_curve_and_does_not_pass(team, crash, status):
    team.configure(tables=feature(gate="{ max_missed_frames_percent = 1 }") + PLAIN_BUDGET)
    team.phone.last_window, team.phone.crash_in_case = 25, crash
    assert team.gate() == 4
    (log,) = (team.folder / ".dgcloud/runs" / team.last.run_id / "logs").rglob("*.log")
    for result in result_of(team.last), result_of(api.extract(log)):
        assert (result.status, len(result.feature.curve), result.metrics.get("achieved_fps")) == (status, 25, None)
    assert "Frame time" in team.said("html")


def test_a_curve_that_lost_a_window_gives_no_figures(team):
    team.configure(tables=feature() + PLAIN_BUDGET)
    team.submit()
    (log,) = (team.folder / ".dgcloud/runs" / team.last.run_id / "logs").rglob("*.log")
    lines = log.read_text().splitlines()
    (team.folder / "holed.log").write_text("\n".join(lines[:30] + lines[31:]))
    result = result_of(api.extract(team.folder / "holed.log"))
    assert (result.status, result.latency_ms, len(result.feature.curve)) == ("failed", None, 59)


def test_sustain_makes_a_feature_of_each_model_under_the_models_own_gate(team):
    team.configure(keys="gate = { max_missed_frames_percent = 60 }", tables=feature() + PLAIN_BUDGET)
    results = run(team, sustain_secs=12, fps=500)
    sustained = "cpu_1thread 12s 500fps"
    assert [(cell.model, cell.scenario, cell.outcome) for cell in results.gate.cells] == [
        ("net", "cpu_1thread", "pass"),
        ("other", "cpu_1thread", "pass"),
        ("net", sustained, "pass"),
        ("other", sustained, "regression"),
    ]
    assert result_of(results, "net").metrics["missed_frames_percent"] == pytest.approx(50, abs=0.1)


def test_a_feature_runs_only_on_the_sets_that_all_its_models_do(team):
    sets = HIGH_SET + "gate = { max_p99_ms = 7 }\n"
    team.configure(keys='devices = ["high"]', tables=sets + feature() + PLAIN_BUDGET)
    results = submit(Submission(SuiteRequest(cwd=team.folder), ["set", "high"], gate=True), team.services())
    cells = [(cell.device, cell.outcome) for cell in results.gate.cells if cell.model == "both"]
    assert cells == [("p2", "regression")]
    assert [result.model for result in run(team).results] == ["other"]


@pytest.mark.parametrize(
    ("request_keys", "models", "features"),
    [
        ({"models": ["net"]}, ["net"], []),
        ({"models": ["both"]}, ["net", "other"], ["cpu_1thread"]),
        ({"filter": "bo.*"}, ["net", "other"], ["cpu_1thread"]),
        ({"scenarios": ["cpu_2threads,cpu_4threads"]}, ["net", "other"], ["cpu_2threads", "cpu_4threads"]),
        ({"sweeps": ["rows=2"]}, ["net {rows=2}", "other {rows=2}"], []),
        ({"models": ["both"], "sustain_secs": 5}, ["net", "other"], ["cpu_1thread 5s 30fps"]),
    ],
    ids=str,
)
def test_flags_select_a_feature_with_its_models(team, request_keys, models, features):
    team.configure(tables=feature())
    suite = load_suite(SuiteRequest(cwd=team.folder, **request_keys))
    assert ([model.name for model in suite.models], [each.scenario for each in suite.features]) == (models, features)


def test_commands_that_measure_only_models_take_no_notice_of_features(team):
    team.configure(tables=feature("nets"))
    request = SuiteRequest(cwd=team.folder, filter="net.*", scenarios=["cpu_1thread,cpu_2threads"])
    compared = Submission(request, libraries=()).load(Progress())
    assert ({model.written.name for model in compared.models}, compared.features) == ({"net"}, ())
    assert not known_suite(load_config(None, team.folder), "litert", team.folder / "known", on_phones=False).features


def test_a_pin_holds_a_feature(team):
    team.configure(tables=feature())
    team.nights(1)
    team.pin()
    assert team.gate() == 0
    team.configure()
    assert team.gate() == 4


def test_a_model_that_no_device_can_run_makes_its_feature_unsupported(team):
    team.configure(keys='scenarios = ["dsp_hexagon"]', tables=feature())
    (result,) = [result for result in run(team).results if result.model == "both"]
    assert result.status == "unsupported" and "net cannot run under dsp_hexagon" in result.error


REFUSALS = [
    (feature(models=["net", "othre"]), {}, r"features\[0\].models.*no model 'othre'.*'other'"),
    (feature("net"), {}, "already called 'net'"),
    (feature(scenarios='{ net = "gpu_fp16" }'), {}, "which the model does not list"),
    (feature(scenarios='{ third = "gpu_fp16" }'), {}, "not among its `models`"),
    (feature(secs=0), {}, r"features\[0\].secs"),
    (feature(fps=None, gate="{ max_missed_frames_percent = 1 }"), {}, "without a frame rate"),
    (feature(gate="{ max_perplexity = 9 }"), {}, "a feature has no perplexity"),
    (feature(gate="{ min_steady_secs = 61 }"), {}, "cannot meet min_steady_secs"),
    (feature(gate="{ min_achieved_fps = 31 }"), {}, "cannot meet min_achieved_fps"),
    (feature(secs=59, gate="{ max_memory_trend_mb_per_min = 1 }"), {}, "max_memory_trend_mb_per_min needs 60"),
    (feature(fps=0.05, gate="{ max_sustained_slowdown_percent = 5 }"), {}, "slowdown_percent needs 6"),
    (feature(secs=5, fps=1, gate="{ min_steady_secs = 5 }"), {}, "min_steady_secs needs 6"),
    (feature(fps=0.05, gate="{ max_memory_trend_mb_per_min = 1 }"), {}, "per_min needs 6"),
    (feature(secs=2700), {}, r"both / cpu_1thread needs about 4\d minutes.*ends a job after 45"),
    (feature(secs=1200), {"aa": True}, "both its versions"),
    (feature(secs=600) + "[budget]\nmax_device_minutes = 10", {}, "over budget.max_device_minutes"),
    ("", {"fps": 30}, "--fps works only with --sustain"),
    ("", {"sustain_secs": 0}, "--sustain cannot be 0"),
    ("", {"sustain_secs": 5, "fps": float("nan")}, "--fps cannot be nan"),
]


@pytest.mark.parametrize(("tables", "request_keys", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_what_cannot_work_is_refused_before_anything_is_built(team, tables, request_keys, message):
    team.configure(tables=tables)
    services = team.services()
    with pytest.raises(UsageError, match=f"(?s){message}"):
        submit(Submission(SuiteRequest(cwd=team.folder, **request_keys), ["set"], gate=True), services)
    assert not services.packager.orders


def test_a_dry_run_counts_a_features_minutes_and_at_most_two_confirming_jobs(team):
    team.configure(tables=feature(secs=600))
    submission = Submission(SuiteRequest(cwd=team.folder), ["set"], gate=True)
    alone = dry_run(submission, team.services())
    paired = dry_run(replace(submission, suite=replace(submission.suite, aa=True)), team.services())
    assert 10 < alone.cost.device_minutes <= 14
    assert 25 < paired.cost.device_minutes <= 32
    assert paired.confirmation.device_minutes < 4 * paired.cost.device_minutes


def test_a_feature_whose_models_share_no_set_is_refused(team):
    team.configure(tables=HIGH_SET + feature())
    config = team.folder / "dgcloud.toml"
    text = config.read_text().replace('net.onnx"', 'net.onnx"\ndevices = ["set"]')
    config.write_text(text.replace('other.onnx"', 'other.onnx"\ndevices = ["high"]'))
    with pytest.raises(UsageError, match="both can never run"):
        dry_run(Submission(SuiteRequest(cwd=team.folder), ["set", "high"], gate=True), team.services())
