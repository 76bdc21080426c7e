"""Holds a feature on `host` against a bare loop over the same models, and checks its pacing and its memory.

    python benchmarks/features.py palm_detection_lite.tflite hand_landmark_lite.tflite --fps 15

The two take turns in short rounds, in alternating order, so that a busy computer slows both alike.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from dgcloud.host.execution import execute
from dgcloud.logs.curves import curve_of, frame_times
from dgcloud.progress import Progress
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.records import FrameWindow, WindowRecord
from dgcloud.schema.tensors import decode
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest


def feature_plan(files: list[Path], secs: float, fps: float | None, folder: Path) -> Bundle:
    folder.mkdir()
    tables = [f"[[models]]\nname = 'm{place}'\nfile = '{file.resolve()}'\n" for place, file in enumerate(files)]
    names = [f"m{place}" for place in range(len(files))]
    tables.append(f"[[features]]\nname = 'feature'\nmodels = {names}\nsecs = {secs}\nrest_secs = 0\n")
    (folder / "dgcloud.toml").write_text("".join(tables) + (f"fps = {fps}\n" if fps else ""))
    suite = load_suite(SuiteRequest(cwd=folder))
    (bundle,) = make_plans(suite, folder / "plans", for_phones=False, progress=Progress()).bundles
    return bundle


def sustained(bundle: Bundle) -> list[FrameWindow]:
    records = execute(bundle, [bundle.plan.cases[-1].index])
    return [record.window for record in records if isinstance(record, WindowRecord)]


def bare_times_ms(bundle: Bundle, secs: float) -> list[float]:
    """Loads the models afresh, and runs them flat out on the feature's own inputs."""
    models: list[tuple[Interpreter, int, np.ndarray]] = []
    for workload in bundle.plan.workloads:
        interpreter = Interpreter(model_path=str(bundle.blobs.path(workload.file.blob)), num_threads=1)
        interpreter.allocate_tensors()
        (tensor,) = workload.sequences[0][0].inputs
        array = decode(tensor.dtype, tensor.shape, bundle.blobs.path(tensor.blob).read_bytes())
        models.append((interpreter, interpreter.get_input_details()[0]["index"], array))
    times_ms = []
    warm_at = time.perf_counter() + 0.5
    while (start := time.perf_counter()) < warm_at + secs:
        for interpreter, index, array in models:
            interpreter.set_tensor(index, array)
            interpreter.invoke()
        if start >= warm_at:
            times_ms.append(1000 * (time.perf_counter() - start))
    return times_ms


def compare_frame_times(bundle: Bundle, secs: float, rounds: int) -> None:
    medians, fastest = [], []
    for number in range(rounds):
        bare_ms = bare_times_ms(bundle, secs) if number % 2 else []
        ours = frame_times(sustained(bundle))
        bare_ms = bare_ms or bare_times_ms(bundle, secs)
        assert ours.median and ours.min
        medians.append((ours.median, statistics.median(bare_ms)))
        fastest.append((ours.min, min(bare_ms)))
    for name, pairs in (("median frame", medians), ("fastest frame", fastest)):
        percents = [100 * (ours_ms / bare_ms - 1) for ours_ms, bare_ms in pairs]
        low, middle, high = statistics.quantiles(percents)
        bare = statistics.median(bare_ms for _, bare_ms in pairs)
        print(f"{name}: {middle:+.2f}% over a bare loop's {bare:.2f} ms (quartiles {low:+.2f}% and {high:+.2f}%)")


def check_pacing(bundle: Bundle, fps: float) -> None:
    curve = curve_of(sustained(bundle))
    frames, missed = sum(point.frames for point in curve), sum(point.missed for point in curve)
    rate = frames / curve[-1].end_secs
    print(f"pacing: {rate:.3f} fps of {fps:g} ({100 * (rate / fps - 1):+.2f}%), {missed} of {frames + missed} missed")
    sizes_mb = [(point.rss_bytes or 0) / 1e6 for point in curve]
    print(f"memory: {sizes_mb[0]:.2f} MB in the first window, and {sizes_mb[-1]:.2f} MB in the last")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="TFLite files with one input each")
    parser.add_argument("--fps", type=float, default=15)
    parser.add_argument("--secs", type=float, default=60, help="of the paced run")
    parser.add_argument("--rounds", type=int, default=20, help="of a second each; 0 skips the comparison")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check_pacing(feature_plan(given.models, given.secs, given.fps, Path(folder, "paced")), given.fps)
        if given.rounds:
            compare_frame_times(feature_plan(given.models, 1, None, Path(folder, "flat")), 1, given.rounds)


if __name__ == "__main__":
    main()
