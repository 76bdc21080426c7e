import re

import pytest

from dgcloud.gate.ranking import ranked_sides
from dgcloud.gate.verdict import judge
from dgcloud.report import html
from dgcloud.report.sweep_charts import Point, against_size
from dgcloud.schema.comparison import SideName
from dgcloud.schema.generation import GenerationResult, Pass
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Latency, Result, Results
from dgcloud.schema.work import Work


def places(chart, style):
    return [
        (pen, float(x), float(y)) for pen, x, y in re.findall(r"([ML])([\d.]+) ([\d.]+)", dict(chart.shapes)[style])
    ]


@pytest.mark.parametrize("sizes", [(40, 16, 64), (16, 1024, 100)])
def test_time_in_proportion_to_size_is_a_straight_line(sizes):
    (chart,) = against_size([Point("m", "cpu", {"n": size}, size / 7) for size in sizes])
    (_, x0, y0), (_, x1, y1), (_, x2, y2) = places(chart, "line series-1")
    assert x0 < x1 < x2
    assert y0 > y1 > y2
    assert (y1 - y0) / (x1 - x0) == pytest.approx((y2 - y0) / (x2 - x0), rel=0.02)
    assert ("logarithmic" in chart.caption) == (1024 in sizes)


def test_a_size_that_was_not_measured_breaks_the_line():
    (chart,) = against_size([Point("m", "cpu", {"n": n}, ms) for n, ms in ((0, 1), (2, None), (3, 3), (4, 4))])
    assert [pen for pen, _, _ in places(chart, "line series-1")] == ["M", "M", "L"]
    assert "Not measured: cpu at 2." in chart.caption


def test_other_names_become_lines_and_many_lines_several_charts():
    points = [Point("m", "cpu", {"batch": batch, "n": n}, batch * n) for batch in range(1, 6) for n in range(1, 7)]
    first, second = against_size(points)
    assert [name for _, name in first.legend + second.legend] == [f"cpu, batch={batch}" for batch in range(1, 6)]
    assert first.labels == second.labels
    assert not against_size(points[:1])


def test_the_report_has_a_plot_for_each_model_and_device_with_names_as_text():
    results = [
        Result(model=f"<b>{model} {{n={n}}}", scenario="<i>", device=device, status="ok", latency_ms=Latency(median=n))
        for model in "ab"
        for device in ("p1", "p2")
        for n in (1, 2)
    ]
    page = html.render(Results(run_id=None, complete=True, results=results))
    assert re.findall(r"<h3>&lt;b&gt;(. on p.)</h3>", page) == ["a on p1", "a on p2", "b on p1", "b on p2"]
    assert "<i>" not in page


def generating(name, size):
    """A token takes 7 ms, but 9 at the end; the first takes 50 times the size."""
    first_ns = size * 50_000_000
    times = Pass(
        prefill_ns=first_ns, first_token_ns=first_ns, steps=16, stretches_ns=[7_000_000] * 12 + [9_000_000] * 4
    )
    return Result(
        model=f"lm {{{name}={size}}}",
        status="ok",
        latency_ms=Latency(median=7),
        metrics={"time_to_first_token_ms": first_ns / 1e6},
        generation=GenerationResult(token_ids=[1], depth=0, prompt_tokens=size, passes=[times]),
        work=Work(settings={"new_tokens": 17}),
    )


@pytest.mark.parametrize("form", ["plain", "gated", "compared"])
@pytest.mark.parametrize(
    ("name", "caption", "highest_ms"),
    [("prompt_tokens", "First token ms against prompt_tokens", "200"), ("depth", "Median ms against depth", "7.00")],
)
def test_a_prompts_length_is_plotted_by_the_first_token_and_others_by_the_mean_token(form, name, caption, highest_ms):
    results = Results(run_id=None, complete=True, results=[generating(name, size) for size in (2, 4)])
    if form == "gated":
        results.gate = judge(results, GatePolicy())
    if form == "compared":
        names = {each.model: SideName(model="lm", library="", sizes=each.sweep.sizes) for each in results.results}
        results.comparison = ranked_sides(results.results, names, GatePolicy())
    page = html.render(results)
    chart = page.partition("Time against size")[2].partition("</figure>")[0]
    assert caption in chart
    assert re.findall(r'text-anchor="end">([^<]*)<', chart)[-1] == highest_ms
