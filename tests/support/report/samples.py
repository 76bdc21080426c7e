"""Invented results of any size, judged by the real gate, for drawing reports."""

import random

from dgcloud.gate.verdict import judge
from dgcloud.logs.cells import to_result
from dgcloud.schema import records
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Result, Results
from dgcloud.store.upgrade import upgrade
from tests.support.phone.scripted import output_error

MODELS = ("classifier", "detector", "keyword-spotter", "segmenter", "text-encoder")
SCENARIOS = ("cpu_1thread", "xnnpack_4threads", "gpu_fp16", "nnapi")


def measured(model, scenario, device, ms=10.0, slower=1.0, hot=False, jobs=1):
    dice = random.Random(f"{model} {scenario} {device}")
    memory = records.Memory(loaded_bytes=5_000_000, peak_bytes=12_300_000)

    def times_ns(count, factor=1.0):
        return [round(ms * factor * 1e6 * dice.lognormvariate(0, 0.03)) for _ in range(count)]

    def pairs():
        blocks = [
            records.Block(
                order="ABBA", baseline_ns=[times_ns(3) for _ in "AA"], candidate_ns=[times_ns(3, slower) for _ in "BB"]
            )
            for _ in range(20)
        ]
        return records.Pairs(
            blocks=blocks,
            baseline_sha256="a" * 64,
            baseline_size_bytes=4_000_000,
            baseline_memory=memory,
            candidate_memory=memory,
            output_difference=[output_error("y")],
        )

    heat = [int(hot and index > 70) for index in range(120)]
    samples = [took for status in heat for took in times_ns(1, slower * (1 + 0.2 * status))]
    cell = records.CellRecord(
        case=0,
        model=model,
        scenario=scenario,
        model_sha256="b" * 64,
        model_size_bytes=4_000_000,
        status="ok",
        backend=records.Backend(requested="cpu", observed="cpu"),
        load_ns=times_ns(3, 4),
        first_ns=times_ns(1, 2)[0],
        calls=records.Series(
            count=len(samples),
            sum_ns=sum(samples),
            sum_squares_ns2=sum(took**2 for took in samples),
            min_ns=min(samples),
            max_ns=max(samples),
            samples_ns=samples,
        ),
        timeline=[
            records.Window(end_ms=sum(samples[: index + 1]) / 1e6, count=1, mean_ns=took, thermal_status=heat[index])
            for index, took in enumerate(samples)
        ],
        memory=memory,
        surroundings=records.Surroundings(thermal_status_start=0, thermal_status_max=max(heat), battery_percent=96),
        accuracy=records.Accuracy(passed=True, max_abs_error=2e-6, mse=1e-13, reference="host"),
        profile=[
            records.Operator(name=f"block{n}/conv", op_type="Conv", count=10, total_ns=round(ms * 1e7 / 2**n))
            for n in range(1, 5)
        ],
    )
    facts = records.DeviceFacts(model="Pixel 8", soc="Tensor G3", os_version="14", sdk=34)
    start = records.StartRecord(
        harness="android", harness_version="1", runtime="onnx", runtime_version="1.29.0", device=facts, cases=[]
    )
    result = to_result(cell, start, device)
    result.pairs = [pairs() for _ in range(jobs)]
    return result


def judged(cells, **fields):
    complete = all(cell.status in ("ok", "unsupported") for cell in cells)
    results = Results(
        **{"run_id": "20261201-021700-000abcdef", "created_at": "2026-12-01T02:17:00+00:00", "complete": complete}
        | fields,
        results=cells,
    )
    results = upgrade(results)
    results.gate = judge(results, GatePolicy())
    return results


def grid(models, scenarios, devices):
    """One regression, one throttled cell and, given several devices, one lost phone."""
    cells = []
    for device in range(devices):
        for m, model in enumerate(MODELS[:models]):
            for s, scenario in enumerate(SCENARIOS[:scenarios]):
                name, slow = f"phone{device + 1}:34", (device, m, s) == (0, 0, 0)
                if device == 2:
                    cells.append(Result(model=model, scenario=scenario, device=name, status="missing", error="no log"))
                else:
                    ms = 9 * (m + 1) / (s + 1) * (1 + device / 10)
                    cells.append(measured(model, scenario, name, ms, 1.15 if slow else 1, slow, 3 if slow else 1))
    return judged(cells)
