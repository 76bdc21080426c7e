"""An execution's records, and their lines."""

import random

from dgcloud.logs.framing import frame
from dgcloud.schema import records


def series(samples_ns, stride=1):
    return records.Series(
        count=len(samples_ns),
        sum_ns=sum(samples_ns),
        sum_squares_ns2=sum(float(sample) ** 2 for sample in samples_ns),
        min_ns=min(samples_ns),
        max_ns=max(samples_ns),
        stride=stride,
        samples_ns=samples_ns[::stride],
    )


def cell(case=0, samples=5, backend="cpu", **changes):
    dice = random.Random(case)
    fields = {
        "case": case,
        "model": f"model{case}",
        "scenario": backend,
        "model_sha256": "ab" * 32,
        "model_size_bytes": 1000,
        "status": "ok",
        "backend": records.Backend(requested=backend),
        "calls": series([dice.randrange(5_000_000, 5_500_000) for _ in range(samples)]),
    }
    return records.CellRecord(**fields | changes)


def start(*cells):
    return records.StartRecord(
        harness="android",
        harness_version="1",
        runtime="tflite",
        device=records.DeviceFacts(model="Pixel 8"),
        cases=[records.CaseName(index=each.case, model=each.model, scenario=each.scenario) for each in cells],
    )


def framed(*cells, execution="0a1b2c3d"):
    """The lines of each record: start, then begin and cell in turn, then end."""
    middle = [record for each in cells for record in (records.BeginRecord(case=each.case), each)]
    return [
        frame(record, plan_hash="f" * 16, run="job-1", execution=execution, sequence=sequence)
        for sequence, record in enumerate([start(*cells), *middle, records.EndRecord()])
    ]


def flat(lines_of_records):
    return [line for lines in lines_of_records for line in lines]
