"""Features on this computer: the frame loop on a scripted clock, and then real models."""

import itertools
import json
import sys

import numpy as np
import pytest

from dgcloud import api
from dgcloud.host.measure.footprint import JointFootprint
from dgcloud.logs.curves import frame_times, sustained_metrics
from dgcloud.schema.frames import MAX_WINDOWS, FeatureFacts, Pace
from dgcloud.schema.records import Memory
from tests.support import needs
from tests.support.language.decoders import optimum_decoder
from tests.support.models import onnx_graph, onnx_model, tflite_model
from tests.support.phone.sustained import scripted_windows

QUICK = "[timing]\nnum_runs = 3\nmin_secs = 0\nwarmup_min_secs = 0\nload_runs = 1\npaired_blocks = 6\n"
FEATURE = '[[features]]\nname = "both"\nmodels = ["first", "second"]\nsecs = 0.3\nfps = 40\nrest_secs = 0\n'


def figures(cost_ms, secs, fps, slowness=lambda secs: 1):
    windows = scripted_windows([cost_ms], Pace.of(secs, fps), slowness)
    return windows, sustained_metrics(windows, FeatureFacts(secs=secs, fps=fps, members=[]))


def stall_at(start_secs, factor):
    return lambda secs: factor if start_secs <= secs < start_secs + 0.01 else 1


@pytest.mark.parametrize(("stall_ms", "missed"), [(30, 0), (60, 0), (70, 1), (510, 14), (1010, 29)])
def test_a_stall_misses_each_frame_that_a_newer_one_replaced_meanwhile(stall_ms, missed):
    windows, metrics = figures(10, 60, 30, stall_at(50, stall_ms / 10))
    assert (sum(window.missed for window in windows), frame_times(windows).count) == (missed, 1800 - missed)
    assert (metrics["sustained_slowdown_percent"], metrics["steady_secs"]) == (pytest.approx(0), 60)


def test_a_stall_past_the_end_misses_only_the_frames_that_were_due():
    windows, _ = figures(10, 6, 30, stall_at(5, 1000))
    assert sum(window.missed for window in windows) == 29


def test_frames_a_little_over_the_period_lose_a_little_of_the_rate():
    _, metrics = figures(35, 60, 30)
    assert metrics["achieved_fps"] == pytest.approx(1000 / 35, abs=0.02)
    assert metrics["missed_frames_percent"] == pytest.approx(100 * (1 - 1000 / 35 / 30), abs=0.1)


def test_an_hour_flat_out_has_few_windows_and_misses_nothing():
    windows, metrics = figures(100, 3600, None, lambda secs: 1.25 if secs >= 1800 else 1)
    assert len(windows) == MAX_WINDOWS
    assert (metrics["achieved_fps"], metrics["steady_secs"], metrics["sustained_slowdown_percent"]) == (9, 1800, 25)
    assert "missed_frames_percent" not in metrics


def test_a_frame_that_outlasts_the_run_states_no_slow_down():
    _, metrics = figures(5000, 2, None)
    assert metrics == {"p99_ms": 5000, "achieved_fps": 0.2}


def test_the_memory_trend_follows_a_leak_through_a_collectors_falls():
    windows, _ = figures(10, 600, 1)
    for place, window in enumerate(windows):
        window.rss_bytes = round(3e6 * window.end_ms / 60_000 + 4e6 * (place % 7))
    metrics = sustained_metrics(windows, FeatureFacts(secs=600, fps=1, members=[]))
    assert metrics["memory_trend_mb_per_min"] == pytest.approx(3, abs=0.1)


def frames_due(curve):
    return sum(point["frames"] + point["missed"] for point in curve)


def test_models_of_two_runtimes_run_as_one_feature_and_so_does_their_baseline(cli, project):
    needs.modules("ai_edge_litert")
    onnx_model(project / "first.onnx")
    onnx_model(project / "old.onnx", seed=1)
    tflite_model(project / "second.tflite")
    models = '[[models]]\nfile = "first.onnx"\nbaseline = "old.onnx"\n[[models]]\nfile = "second.tflite"\n'
    (project / "dgcloud.toml").write_text(models + FEATURE + QUICK)
    done = cli("submit", "--json")

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)["results"][-1]
    feature = result["feature"]
    assert (result["model"], result["scenario"]) == ("both", "cpu_1thread+xnnpack_1thread")
    assert frames_due(feature["curve"]) == frames_due(feature["baseline_curve"]) == 12
    assert [member["backend"]["observed"] for member in feature["members"]] == ["cpu", "xnnpack"]
    assert 0 < sum(member["mean_ms"] for member in feature["members"]) < result["latency_ms"]["mean"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells a library's pages from the rest")
def test_a_sustained_model_needs_the_memory_that_it_needs_by_itself(project):
    needs.modules("ai_edge_litert")
    tflite_model(project / "net.tflite")
    (project / "dgcloud.toml").write_text('[[models]]\nfile = "net.tflite"\n' + QUICK)
    alone, sustained = api.submit(sustain=0.1, project=project).results
    assert sustained.memory.peak_bytes == pytest.approx(alone.memory.peak_bytes, abs=2e6)


@pytest.mark.skipif(sys.platform != "linux", reason="Only glibc keeps freed blocks by chance")
def test_blocks_that_were_freed_while_loading_do_not_count_in_a_features_peak(project):
    widths = [1536, 1280, 1024, 1280, 768, 1024, 512, 768, 1536]
    weights = {f"w{at}": np.full(shape, 1e-3, np.float32) for at, shape in enumerate(itertools.pairwise(widths))}
    nodes = [("MatMul", [f"x{at}", name], [f"x{at + 1}"]) for at, name in enumerate(weights)]
    tensor = ("float32", [1, 1536])
    onnx_graph(project / "wide.onnx", nodes, {"x0": tensor}, {f"x{len(nodes)}": tensor}, weights)
    (project / "dgcloud.toml").write_text('[[models]]\nfile = "wide.onnx"\n' + QUICK)
    alone, sustained = api.submit(sustain=0.1, project=project).results
    assert sustained.memory.peak_bytes == pytest.approx(alone.memory.peak_bytes, abs=2e6)


@pytest.mark.parametrize(("growth_bytes", "peak_bytes"), [(0, 100), (30, 100), (500, 560)])
def test_what_a_long_run_gains_counts_once_it_outgrows_the_peak_of_loading(growth_bytes, peak_bytes):
    assert JointFootprint(Memory(peak_bytes=100), warm_bytes=60).after_growth(growth_bytes).peak_bytes == peak_bytes


def test_a_language_model_is_sustained_a_generation_a_frame(project):
    optimum_decoder(project / "lm.onnx")
    (project / "dgcloud.toml").write_text(
        '[[models]]\nfile = "lm.onnx"\ngenerate = { prompt_tokens = 4, new_tokens = 4 }\n' + QUICK
    )
    result = api.submit(sustain=0.2, project=project).results[-1]
    (member,) = result.feature.members
    assert member.generates and 3 * member.mean_ms < result.latency_ms.mean
    assert result.metrics["decode_tokens_per_sec"] == pytest.approx(1000 / member.mean_ms)


@pytest.mark.parametrize(("sustain", "checked"), [(0.2, [True, False]), (None, [True, True])])
def test_a_budget_for_one_token_is_not_held_against_a_sustained_generation(project, sustain, checked):
    optimum_decoder(project / "lm.onnx")
    model = '[[models]]\nfile = "lm.onnx"\ngenerate = { prompt_tokens = 4, new_tokens = 4 }\n'
    feature = '[[features]]\nname = "chat"\nmodels = ["lm"]\nsecs = 0.2\nrest_secs = 0\n'
    (project / "dgcloud.toml").write_text(f"{model}{feature}{QUICK}[gate]\nmax_median_ms = 1e6\n")
    cells = [cell for cell in api.submit(sustain=sustain, gate=True, project=project).gate.cells if not cell.metric]
    assert [any(check.name == "median_budget" for check in cell.checks) for cell in cells] == checked
