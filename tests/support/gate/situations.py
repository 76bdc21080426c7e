"""A sound retrain with every figure that the gate reads, to be altered field by field and judged in each mode."""

import functools
import json
from dataclasses import dataclass, field

from dgcloud.schema.acceptance import Acceptance, Signature
from dgcloud.schema.exit_codes import verdict_exit_code
from dgcloud.schema.pin import Pin
from dgcloud.schema.results import Attempt, Result
from dgcloud.store.pin import accept
from tests.support.fields import put
from tests.support.gate.runs import CONDITIONS, MB, STEADY_MS, run, summaries, verdict_of

MODES = ("paired", "history", "pinned")
OLD_FILE, NEW_FILE = "b" * 64, "c" * 64
ACCEPTANCE = Acceptance(model="net", fingerprint="new", accepted_at="2025-01-01T00:00:00+00:00", reason="Meant")
MS = 1_000_000
"""In nanoseconds."""

_OF_A_PAIR = ("pairs", "baseline", "agreement", "differences")
_OUTPUTS = {"y": {"dtype": "float32", "shape": [1, 100]}}
_WORK = {"inputs": {"x": {"dtype": "float32", "shape": [1, 16]}}, "outputs": _OUTPUTS, "settings": {"num_threads": 1}}
_BACKEND = {"requested": "gpu", "observed": "gpu", "detail": "OpenCL"}
_MEMORY = {"peak_bytes": 100 * MB, "peak_reset": True, "leak_bytes": 0}
_DEVICE = {"model": "shiba", "soc": "G3", "abi": "arm64-v8a", "emulator": False, "debuggable": False}
_SUMS = {"baseline_squares": 1, "candidate_squares": 1, "products": 1, "error_squares": 0, "rows": 8}
_CENTRED = {"centred_baseline_squares": 1, "centred_candidate_squares": 1, "centred_products": 1}


def times(factor):
    """A value for `put`, which multiplies a number or all those in nested lists."""

    def multiplied(value):
        return list(map(multiplied, value)) if isinstance(value, list) else type(value)(value * factor)

    return multiplied


@dataclass(frozen=True)
class Situation:
    now: dict = field(default_factory=dict)
    """Fields of the candidate's result, by path. Those of a pair count only in paired mode."""
    earlier: dict = field(default_factory=dict)
    """Likewise for the stored or pinned runs."""
    gate: dict = field(default_factory=dict)
    is_accepted: bool = False
    beside_a_pair: str | None = None
    """Another mode, whose earlier runs paired mode has too."""

    def __or__(self, other):
        return Situation(
            self.now | other.now,
            self.earlier | other.earlier,
            self.gate | other.gate,
            self.is_accepted or other.is_accepted,
            self.beside_a_pair or other.beside_a_pair,
        )

    def verdict(self, mode):
        candidate = result(self.now, is_paired=mode == "paired")
        past = {"accepted": {"net": ACCEPTANCE} if self.is_accepted else None}
        earlier_runs = _earlier_runs(json.dumps(self.earlier))
        if "history" in (mode, self.beside_a_pair):
            past["stored"] = earlier_runs
        if "pinned" in (mode, self.beside_a_pair):
            signature = Signature(accepted_at="2024-02-01T00:00:00+00:00")
            past["pin"] = accept(Pin(acceptances=[]), summaries(earlier_runs), signature)
        return verdict_of(candidate, **past, **self.gate)

    def codes(self, modes=MODES):
        """The exit code in each mode, as in "0 5 5"."""
        return " ".join(str(int(verdict_exit_code(self.verdict(mode)))) for mode in modes)


@functools.cache
def _earlier_runs(changes_json):
    changes = OLD_MODEL | json.loads(changes_json)
    results = [result({"latency_ms.median": median_ms} | changes, jobs=1) for median_ms in STEADY_MS[:5]]
    return [run(each, night=night) for night, each in enumerate(results)]


def now(changes, **gate):
    return Situation(now=changes, gate=gate)


def perplexities(baseline, candidate):
    """A value for `pairs.metrics`."""
    return {"perplexity": {"baseline": [[baseline]], "candidate": [[candidate]]}}


def always(changes):
    return Situation(now=changes, earlier=changes)


def result(changes, *, is_paired=False, jobs=3):
    """Every job measured the same, unless `changes` speak of the attempts."""
    pair = {"pairs": [_JOB] * jobs, "baseline": _MATCH} if is_paired else {}
    document = json.loads(json.dumps(_ALONE | pair))  # A copy in which no two fields share a table.
    for path, value in changes.items():
        if not path.startswith("attempts") and (is_paired or not is_of_a_pair(path)):
            put(document, Result, path, value)
    figures = run(Result.model_validate(document)).results[0].figures()
    attempts = [Attempt(job=str(job), status="ok", metrics=figures) for job in range(jobs)]
    document["attempts"] = [attempt.model_dump() for attempt in attempts]
    for path, value in changes.items():
        if path.startswith("attempts"):
            put(document, Result, path, value)
    return Result.model_validate(document)


def is_of_a_pair(path):
    return path.partition(".")[0] in _OF_A_PAIR


def _block(number):
    """Each side has its turn at being 0.1% slower."""
    before, after = (20 * MS, 20_020_000) if number % 2 else (20_020_000, 20 * MS)
    first = {"baseline": [[40.0]], "candidate": [[40.0]]}
    slots = {"baseline_ns": [[before] * 3] * 2, "candidate_ns": [[after] * 3] * 2}
    return {"order": "ABBA", **slots, "metrics": {"first_ms": first}}


_ALONE = {
    "model": "net",
    "scenario": "gpu",
    "device": "shiba:34",
    "status": "ok",
    "latency_ms": {"count": 20, "min": 19.0, "median": 20.0, "mean": 20.0, "p90": 21.0},
    "samples_ms": [20.0] * 20,
    "load_ms": 30.0,
    "load_samples_ms": [30.0] * 3,
    "first_ms": 40.0,
    "accuracy": {"passed": True, "reference": "host", "varies": True, "metrics": {"top_1": 0.9}, "samples": 2000},
    "backend": _BACKEND,
    "memory": _MEMORY,
    "model_size_bytes": 10 * MB,
    "conditions": CONDITIONS | _DEVICE | {"library": "default", "model_sha256": NEW_FILE},
    "timeline": [{"end_secs": end, "count": 4, "mean_ms": 20, "rss_bytes": 100 * MB} for end in range(1, 6)],
    "work": _WORK,
    "facts": {"argument": "net", "fingerprint": "new", "real_inputs": True, "labels_id": "a", "outputs": {"y": {}}},
}
_JOB = {
    "blocks": list(map(_block, range(6))),
    "baseline_sha256": OLD_FILE,
    "baseline_size_bytes": 10 * MB,
    "baseline_backend": _BACKEND,
    "baseline_load_ns": [30 * MS] * 6,
    "candidate_load_ns": [30 * MS] * 6,
    "baseline_memory": _MEMORY,
    "candidate_memory": _MEMORY,
    "output_difference": [
        {"name": "y", "passed": True, "max_abs_error": 0, "sums": _SUMS | _CENTRED | {"matching_rows": 8}}
    ],
    "compared_steps": 8,
    "baseline_varies": True,
    "baseline_top1": 0.9,
    "baseline_outputs": _OUTPUTS,
    "long_run": {"baseline_ns": [20 * MS] * 20, "candidate_ns": [20 * MS] * 20},
    "changes": ["model file bbbbbbbb -> cccccccc"],
}
_MATCH = {
    "revision": "main",
    "state": "paired",
    "library": "default",
    "work": _WORK,
    "facts": {"argument": "net", "outputs": {"y": {}}},
    "contrast": {"weights": "trained"},
}

OLD_MODEL = {"conditions.model_sha256": OLD_FILE, "facts.fingerprint": "old"}
SOUND = Situation()
SLOWER = now({"latency_ms.median": times(3), "pairs.blocks.candidate_ns": times(3)})
UNCHANGED = now(OLD_MODEL | {"pairs": [], "baseline.state": "unchanged"})
ACCEPTED = Situation(is_accepted=True)
UNTRAINED = now({"baseline.contrast.weights": "untrained"})
FAR_OUTPUTS = now({"pairs.output_difference.sums.error_squares": 1, "pairs.output_difference.max_abs_error": 1})
"""At 0 dB from the baseline's."""
RANDOM_INPUTS = now({"facts.real_inputs": False})
