"""How often the gate is wrong, on simulated farms.

    python benchmarks/gate_simulation.py [--suites 10000] [--seed 1] [--traces FOLDER] [--only NOISE]
    python benchmarks/gate_simulation.py --detect 5 [--aa]
    python benchmarks/gate_simulation.py --history

A suite is 5 devices by 8 cases, and a cell gets further jobs as `submit --gate` gives them. `--traces` adds real
phones' noise, from .jsonl files in which each line has a series of `latency_ns`.

Exits 1 if a target is missed.
"""

import argparse
import sys
import zlib
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.gate_nights import PLANTED_PERCENTS, simulate_history
from benchmarks.gate_noise import CELLS, FARMS, SHARED_LOADS, read_traces
from benchmarks.gate_pairs import simulate
from dgcloud.schema.policy import GateSettings

MOST_FALSE_ALARM_PERCENT = 0.1
MOST_INCONCLUSIVE_PERCENT = 2
LEAST_CAUGHT_PERCENT = 98


def generator(seed, name):
    """A row's figures do not depend on which other rows are run."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def missed_targets(unchanged, ten):
    targets = {
        f"false alarms at most {MOST_FALSE_ALARM_PERCENT}%": unchanged.share("regression") <= MOST_FALSE_ALARM_PERCENT,
        f"inconclusive at most {MOST_INCONCLUSIVE_PERCENT}%": unchanged.share("inconclusive")
        <= MOST_INCONCLUSIVE_PERCENT,
        f"+10% caught at least {LEAST_CAUGHT_PERCENT}%": ten.share("regression") >= LEAST_CAUGHT_PERCENT,
    }
    return [target for target, is_met in targets.items() if not is_met]


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_titles(*titles):
    print_row(*titles)
    print_row(*["---"] * len(titles))


def report_paired(farms, suites, seed, settings, *, has_aa_run):
    print(f"Counts of {suites:,} suites. The last column is of {max(1, suites // 10):,}.\n")
    print_titles("Noise", "False alarms", "Inconclusive", "Jobs", "+5% caught", "+10% caught", "All at +2%")
    missed = []
    for name, phones in farms.items():
        rng = generator(seed, name)
        rows = ((0, CELLS, suites), (5, 1, suites), (10, 1, suites), (2, CELLS, max(1, suites // 10)))
        unchanged, five, ten, at_tolerance = (
            simulate(rng, phones, settings, *row, has_aa_run=has_aa_run) for row in rows
        )
        caught = (f"{tally.share('regression'):.2f}%" for tally in (five, ten, at_tolerance))
        outcomes = unchanged.outcomes
        print_row(name, outcomes["regression"], outcomes["inconclusive"], f"{unchanged.mean_jobs:.1f}", *caught)
        missed += [f"{name}: {target} {dict(unchanged.blockers)}" for target in missed_targets(unchanged, ten)]
    return missed


def report_history(farms, suites, seed):
    print(f"Counts of {suites:,} suites. A slow-down has the share called a regression, then the share passed.\n")
    planted = [f"+{percent}%" for percent in PLANTED_PERCENTS]
    print_titles("Noise", "Model file", "False alarms", "Inconclusive", "Jobs", *planted)
    missed = []
    for name, phones in farms.items():
        tallies = simulate_history(generator(seed, name), phones, suites)
        for model_file in ("same", "new"):
            equal, *slower = (tallies[model_file, percent] for percent in (0, *PLANTED_PERCENTS))
            print_row(
                name,
                model_file,
                equal.outcomes["regression"],
                f"{equal.share('inconclusive'):.1f}%",
                f"{equal.mean_jobs:.1f}",
                *(f"{tally.share('regression'):.0f}%, {tally.share('pass'):.0f}%" for tally in slower),
            )
            if equal.share("regression") > MOST_FALSE_ALARM_PERCENT:
                missed.append(f"{name}, {model_file} file: false alarms at most {MOST_FALSE_ALARM_PERCENT}%")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suites", type=int, help="for each row: 10,000, or 2,000 with --history")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="also replay the series in its .jsonl files")
    rows = [*FARMS, *SHARED_LOADS, "traces"]
    parser.add_argument("--only", action="append", choices=rows, metavar="NOISE", help="a row's name")
    parser.add_argument("--detect", type=float, metavar="PERCENT", help="set detect_percent")
    parser.add_argument("--aa", action="store_true", help="store one A/A run of the suite first")
    parser.add_argument("--history", action="store_true", help="compare with stored runs, not in pairs")
    arguments = parser.parse_args()

    farms = dict(FARMS)
    if arguments.traces:
        farms["traces"] = read_traces(arguments.traces)
    if (arguments.traces or "traces" in (arguments.only or ())) and not farms.get("traces"):
        parser.error("--traces must name a folder with .jsonl files")
    farms = {name: (farms | SHARED_LOADS)[name] for name in arguments.only or farms}
    if arguments.history:
        # Strays and blocks belong to pairs.
        of_pairs = ("heavy-tailed", "throttling, 6 blocks")
        farms = {name: phones for name, phones in farms.items() if name not in of_pairs}
        missed = report_history(farms, arguments.suites or 2_000, arguments.seed)
    else:
        settings = GateSettings(detect_percent=arguments.detect)
        missed = report_paired(farms, arguments.suites or 10_000, arguments.seed, settings, has_aa_run=arguments.aa)
    for target in missed:
        print(f"MISSED {target}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
