"""Prefill and decode rates of a .litertlm on the host, against LiteRT-LM's own benchmark, on one thread.

    python benchmarks/bundle_rates.py [FILE.litertlm] [--rounds 40]

Without a file it makes one, with 34 million weights in fp32. The two take turns in one process, and each figure is
the median of the rounds' ratios. Exits 1 if dgcloud is over 3% off.
"""

import argparse
import math
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import litert_lm

from dgcloud.host.engines import engine_class
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.timing import Timer
from dgcloud.logs.generation import generation_metrics
from dgcloud.schema.generation import GenerationRecord
from tests.support.android import bench
from tests.support.language import litertlm_bundles

PROMPT_TOKENS, NEW_TOKENS = 128, 64
LIMIT_PERCENT = 3
ROUNDS_PER_LOAD = 2
"""Where a load's weights happen to lie in memory moves its speed, so both are loaded again and again."""


def dgclouds_rates(loaded):
    token_ms = loaded.time_next() / 1e6
    record = GenerationRecord(token_ids=[], depth=0, prompt_tokens=PROMPT_TOKENS, passes=loaded.passes[-1:])
    metrics = generation_metrics(record, token_ms)
    return {part: metrics[f"{part}_tokens_per_sec"] for part in ("prefill", "decode")}


def own_rates(benchmark):
    measured = benchmark.run()
    return {"prefill": measured.last_prefill_tokens_per_second, "decode": measured.last_decode_tokens_per_second}


def take_turns(file, folder, rounds):
    """Returns dgcloud's rates and the engine's own, for each round."""
    lengths = {"prompt_tokens": PROMPT_TOKENS, "new_tokens": NEW_TOKENS}
    bundle = bench.plan(folder, [{"file": str(file), "generate": lengths, "preflight": False}])
    (case,) = bundle.plan.cases
    engine = engine_class("litert-lm")(case.scenario)
    runner = GeneratingRunner(engine, bundle.plan.workload(case), bundle.blobs, folder, Timer())
    backend = litert_lm.Backend.CPU(thread_count=1)
    own = litert_lm.Benchmark(
        str(file), backend, prefill_tokens=PROMPT_TOKENS, decode_tokens=NEW_TOKENS, cache_dir=":nocache"
    )
    pairs = []
    for load in range(math.ceil(rounds / ROUNDS_PER_LOAD)):
        with ExitStack() as loads:
            loads.enter_context(own)
            if load % 2:
                own_rates(own)  # Its first run loads it.
            loaded = loads.enter_context(runner.load())
            dgclouds_rates(loaded)
            if not load % 2:
                own_rates(own)
            for turn in range(ROUNDS_PER_LOAD):
                if turn % 2:
                    pairs.append((dgclouds_rates(loaded), own_rates(own)))
                else:
                    pairs.append((own_rates(own), dgclouds_rates(loaded))[::-1])
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--rounds", type=int, default=40)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = arguments.file or litertlm_bundles.bundle(folder / "wide.litertlm", width=128, idle_layers=8)
        pairs = take_turns(file.resolve(), folder, arguments.rounds)
    worst_percent = 0
    for part in ("prefill", "decode"):
        ours, theirs = (statistics.median(pair[side][part] for pair in pairs) for side in (0, 1))
        percent = 100 * (statistics.median(ours[part] / theirs[part] for ours, theirs in pairs) - 1)
        print(f"{part}: {ours:,.1f} tokens/s, and LiteRT-LM's own benchmark {theirs:,.1f}; by rounds, {percent:+.1f}%")
        worst_percent = max(worst_percent, abs(percent))
    return int(worst_percent > LIMIT_PERCENT)


if __name__ == "__main__":
    sys.exit(main())
