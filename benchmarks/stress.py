"""Whether a very long run on the host holds its memory flat, and still counts every inference.

    python benchmarks/stress.py [--inferences 10000000]

Exits 1 if the measuring process grows by more than 1 MB after the first tenth of the run.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dgcloud.host.execution import execute
from tests.support.host.plans import Plans
from tests.support.models import onnx_model

LIMIT_BYTES = 1_000_000
DAY_SECS = 86_400


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inferences", type=int, default=10_000_000)
    inferences = parser.parse_args().inferences

    with tempfile.TemporaryDirectory() as folder:
        plans = Plans(Path(folder))
        workload = plans.workload(onnx_model(Path(folder) / "tiny.onnx", layers=1))
        _, _, cell, _ = execute(plans.bundle(workload, timing={"num_runs": inferences, "max_secs": DAY_SECS}))
    if cell.status != "ok":
        return cell.error

    settled_bytes = [window.rss_bytes for window in cell.timeline[len(cell.timeline) // 10 :]]
    growth_bytes = max(settled_bytes) - settled_bytes[0]
    print(f"inferences  {cell.calls.count:,} in {cell.timeline[-1].end_ms / 1000:.0f} s")
    print(f"kept        {len(cell.calls.samples_ns):,} samples, 1 in {cell.calls.stride}; {len(cell.timeline)} windows")
    print(f"record      {len(cell.model_dump_json()) / 1000:.0f} kB")
    print(f"process     {settled_bytes[0] / 1e6:.1f} MB after a tenth, then +{growth_bytes / 1e6:.2f} MB at most")
    return int(growth_bytes > LIMIT_BYTES or cell.calls.count != inferences)


if __name__ == "__main__":
    sys.exit(main())
