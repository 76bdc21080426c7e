"""Real files from public projects, against the values recorded for them."""

import json

import pytest

from dgcloud.logs.extract import extract
from tests.support import needs

PER_MS = {"ns": 1e6, "us": 1e3, "ms": 1}


def entries(*kinds):
    corpus = needs.shared("corpus")
    found = [each for each in json.loads((corpus / "manifest.json").read_text()) if each["kind"] in kinds]
    assert found
    return [(extract([corpus / each["path"]]), each.get("expected")) for each in found]


def assert_figures(result, expected, unit, **names):
    for own, theirs in names.items():
        figure = expected.get(theirs)
        wanted = None if figure is None else pytest.approx(figure / PER_MS[unit], rel=1e-12)
        assert getattr(result.latency_ms, own) == wanted, (result.label, own)


def test_benchmark_data_gives_one_result_for_each_time_metric():
    for results, expected in entries("androidx-json"):
        wanted = {
            (f"{benchmark['className'].rpartition('.')[2]}.{benchmark['name']}", name): metric
            for benchmark in expected["benchmarks"]
            for name, metric in (benchmark["metrics"] | benchmark.get("sampledMetrics", {})).items()
            if metric["unit"] in PER_MS
        }
        assert results.complete
        assert [(result.model, result.metric) for result in results.results] == list(wanted)
        for result, metric in zip(results.results, wanted.values(), strict=True):
            assert (result.device, result.conditions.sdk) == (expected["device"], expected["sdk"])
            assert result.latency_ms.count == len(result.samples_ms) == metric["count"]
            if "P50" in metric:
                assert_figures(result, metric, metric["unit"], median="P50", p90="P90")
            else:
                assert_figures(
                    result, metric, metric["unit"], min="min", median="median", max="max", mean="mean_derived"
                )


def test_bundles_give_their_exact_figures_and_no_count():
    for results, expected in entries("am-instrument+androidx"):
        assert results.complete == (expected["status"] == "ok")
        for result, benchmark in zip(results.results, expected["benchmarks"], strict=True):
            assert (result.model, result.latency_ms.count) == (benchmark["name"], None)
            minimum = "min" if benchmark.get("min") else "display_value"
            assert_figures(result, benchmark, "ns", min=minimum, median="median", mean="mean", stddev="stddev")


def test_the_consoles_figure_is_only_a_minimum():
    for results, expected in entries("androidx-console"):
        remaining = iter(results.results)
        for benchmark in expected["benchmarks"]:
            for metric in benchmark.get("metrics", {"timeNs": benchmark}).values():
                result = next(remaining)
                assert result.model == benchmark["name"]
                minimum = "display_value" if "display_value" in metric else "min"
                median = "P50" if "P50" in metric else "median"
                assert_figures(
                    result, metric, metric["unit"], min=minimum, median=median, max="max", p90="P90", mean="-"
                )
        assert next(remaining, None) is None


def test_benchmark_model_gives_the_timed_loops_figures():
    for results, expected in entries("tflite-log", "samples-tflite-log"):
        (result,), (benchmark,) = results.results, expected["benchmarks"]
        assert results.complete
        assert result.model == (benchmark["name"] or "unnamed")
        assert_figures(
            result, benchmark, "us", min="min", median="median", mean="mean", max="max", stddev="std", p90="-"
        )
        assert result.latency_ms.count == benchmark.get("count")
        assert result.load_ms == pytest.approx(benchmark["init"] / 1000)
        assert len(result.profile) == expected.get("op_profile_nodes", 0)
        if "memory_mb" in benchmark:
            assert result.first_ms == pytest.approx(benchmark["first_inference"] / 1000)
            assert result.memory.peak_bytes == pytest.approx(benchmark["memory_mb"]["overall"] * 2**20)


def test_failed_runs_name_each_test_and_its_cause():
    for results, expected in entries("am-instrument", "junit-xml"):
        said = "\n".join(problem.message for problem in results.problems)
        assert not results.complete and not results.results
        for test in expected.get("not_passed", []) + expected.get("tests", []):
            has_failed = test.get("result", "ignored") != "ignored" or bool(test.get("failure"))
            assert (f"{test['test']} " in said or f"{test['test']}:" in said) == has_failed
            assert (test.get("cause") or test.get("failure") or "") in said
        assert expected.get("cause", "").partition(" (longMsg)")[0] in said
        assert (len(results.problems) == 1) == (expected["status"] == "ok")


def test_decoys_are_neither_results_nor_causes():
    for results, _ in entries("logcat-noise", "logcat-format"):
        assert (results.results, [problem.kind for problem in results.problems]) == ([], ["no_results"])


def test_steady_real_series_are_not_flagged():
    for results, _ in entries("samples-androidx-json"):
        assert {tuple(result.flags) for result in results.results} == {()}
