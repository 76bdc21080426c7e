"""Prefill and decode speed on the host against llama-bench, on the same file, build and threads.

    python benchmarks/llama_bench.py MODEL.gguf [--build FOLDER] [--threads 1] [--rounds 15] [--cpu-time]

FOLDER holds `lib` and `bin/llama-bench`; the default is the tests' build. The two take turns, and each figure is the
median of the rounds' ratios. Exits 1 if either is over 3% off.

On a busy computer, --cpu-time has both read the CPU's clock in place of the wall's. It suits only one thread.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dgcloud.host.engines import engine_class
from dgcloud.host.measure.generating import GeneratingRunner
from dgcloud.host.measure.timing import Timer
from dgcloud.progress import Progress
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest
from tests.support.language import llama_builds
from tests.support.phone.workshop import run

LIMIT_PERCENT = 3
CPU_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
  return syscall(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, now);
}
"""


def runner_for(options, folder):
    generate = {"prompt_tokens": options.prompt, "new_tokens": options.steps + 1}
    model = {"file": str(options.model.absolute()), "generate": generate, "scenarios": ["same"], "preflight": False}
    tables = {
        "models": [model],
        "scenarios": {"same": {"num_threads": options.threads}},
        "runtimes": {"llama.cpp": {"host": str(options.build.absolute())}},
    }
    (folder / "dgcloud.toml").write_text(tomli_w.dumps(tables))
    suite = load_suite(SuiteRequest(cwd=folder))
    (bundle,) = make_plans(suite, folder / "plans", for_phones=False, progress=Progress()).bundles
    (side,) = bundle.plan.sides(bundle.plan.cases[0])
    timer = Timer(time.process_time_ns) if options.cpu_time else Timer()
    return GeneratingRunner(engine_class("llama.cpp")(side.scenario), side.workload, bundle.blobs, folder, timer)


def give_children_the_cpus_clock(folder):
    (folder / "clock.c").write_text(CPU_CLOCK)
    run("gcc", "-shared", "-fPIC", "-o", "clock.so", "clock.c", cwd=folder)
    os.environ["LD_PRELOAD"] = str(folder / "clock.so")


def ours_ns(runner):
    """From a fresh load and after a warm-up, as llama-bench's are."""
    with runner.load() as loaded:
        for _ in range(2):
            loaded.time_next()
        times = loaded.passes[-1]
    return {"prefill": times.prefill_ns, "decode": sum(times.stretches_ns)}


def theirs_ns(options, chunk):
    def timed_ns(*lengths):
        settings = ["-m", options.model, "-t", options.threads, "-ub", chunk, "-r", 1, "-o", "json"]
        settings += ["-fa", 1]  # The library's default on the CPU, but not llama-bench's.
        output = llama_builds.run_tool(options.build / "bin/llama-bench", *settings, *lengths)
        return json.loads(output)[0]["samples_ns"][0]

    prefill_ns = timed_ns("-p", options.prompt, "-n", 0)
    return {"prefill": prefill_ns, "decode": timed_ns("-p", 0, "-n", options.steps, "-d", options.prompt)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--build", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--prompt", type=int, default=16)
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--cpu-time", action="store_true")
    options = parser.parse_args()
    options.build = options.build or llama_builds.host_build()
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        runner = runner_for(options, Path(folder))
        if options.cpu_time:
            give_children_the_cpus_clock(Path(folder))
        for _ in range(options.rounds):
            rounds.append((ours_ns(runner), theirs_ns(options, runner.generation.prefill.width)))
    missed = False
    for part, tokens in (("prefill", options.prompt), ("decode", options.steps)):
        rates = [1e9 * tokens / statistics.median(times[side][part] for times in rounds) for side in (0, 1)]
        percent = 100 * (statistics.median(theirs[part] / ours[part] for ours, theirs in rounds) - 1)
        missed |= abs(percent) > LIMIT_PERCENT
        print(f"{part}: {rates[0]:.1f} tokens a second, and {rates[1]:.1f} in llama-bench: {percent:+.1f}%")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
