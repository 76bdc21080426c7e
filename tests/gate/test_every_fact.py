"""Every field of a result is compared, sets runs apart, or is only shown. A new one fails here until it is listed.

Exit codes are given for a retrained model against a baseline model, against history and against a pin, in that order.
"""

from typing import get_args

import pytest

from dgcloud.schema.cells import Status
from dgcloud.schema.results import Flag, Result
from tests.support.fields import annotation_at, assert_lists_each_once, example, paths_in, under
from tests.support.gate.runs import MB
from tests.support.gate.situations import (
    ACCEPTANCE,
    ACCEPTED,
    FAR_OUTPUTS,
    MODES,
    MS,
    NEW_FILE,
    RANDOM_INPUTS,
    SLOWER,
    SOUND,
    UNCHANGED,
    UNTRAINED,
    Situation,
    always,
    is_of_a_pair,
    now,
    perplexities,
    times,
)

SUMS = "pairs.output_difference.sums"
PASSES = {"prefill_ns": 50 * MS, "first_token_ns": 50 * MS, "steps": 16, "stretches_ns": [20 * MS] * 16}


def gate(**keys):
    return Situation(gate=keys)


def agreement(**figures):
    return now({"agreement": {"samples": 8, "snr_db": 300, "cosine": 1, "top1": 1, "max_abs_error": 0} | figures})


def output_agreement(**figures):
    return agreement(outputs={"y": {"snr_db": 0} | figures}) | UNTRAINED


def attempts(*figures):
    return now({"attempts": [{"job": str(job), "status": "ok"} | each for job, each in enumerate(figures)]})


ONLY_A_MEAN = always({"latency_ms.median": None})
ONLY_A_MINIMUM = ONLY_A_MEAN | always({"latency_ms.mean": None})
NEW_OS = now({"conditions.os_build": "AP2A.2"})
SAME_MODEL_ON_NEW_OS = UNCHANGED | NEW_OS
FIVE_STEPS = now({"samples_ms": [20.0, 20.0, 20.0, 39.0, 39.0] * 4}) | Situation(earlier={"work.timed_steps": 5})
MORE_MEMORY = now({"memory.peak_bytes": times(2), "pairs.candidate_memory.peak_bytes": times(2)})
RISING = [{"end_secs": end, "count": 4, "mean_ms": 20, "rss_bytes": (100 + end) * MB} for end in range(1, 6)]
MORE_PERPLEXED = Situation({"metrics": {"perplexity": 40}}, {"metrics": {"perplexity": 20}})
LESS_ACCURATE = now({"accuracy.metrics": {"top_1": 0.87}})
RESIZED = now({"work.outputs.shape": [1, 50]})
OPEN_THEN = Situation({"baseline.facts.outputs.open_axes": [1]}, {"facts.outputs.open_axes": [1]})
FIRST_THEN = Situation({"baseline.facts.positions": {"output 'y'": 0}}, {"facts.positions": {"output 'y'": 0}})
STATED_THEN = Situation({"baseline.facts.stated_settings": {"eos": "2"}}, {"facts.stated_settings": {"eos": "2"}})
OPEN_NOW = now({"facts.outputs.open_axes": [1]})
INT8 = now({"work.outputs.dtype": "int8"})
WAS_INT8 = now({"pairs.baseline_outputs.dtype": "int8"})
LABELS = now({"work.outputs.dtype": "int64", "pairs.baseline_outputs.dtype": "int64"})
INFINITE = now({"work.outputs.infinite": "some"})
COLLAPSED = now({"accuracy.varies": False})
UNVERIFIED = now({"backend.observed": "unverified"})
ROUNDED = now({"baseline.contrast.rounds_differently": True})
QUANTISED = UNTRAINED | FAR_OUTPUTS | ROUNDED
SELF_PAIRED = SLOWER | now({"pairs.baseline_sha256": NEW_FILE})
WITH_HISTORY, WITH_A_PIN = Situation(beside_a_pair="history"), Situation(beside_a_pair="pinned")
SLOWER_ALONE = now({"latency_ms.median": times(3)})
SLOWER_ATTEMPTS = attempts({}, {}, {}) | now({"attempts.median_ms": 60})
OTHER_AAR = Situation({"conditions.library": "AAR 2"}, {"conditions.library": "AAR 1"})
FRACTIONS = f"{SUMS}.fractions"
SCORE_SUMS = dict.fromkeys(["baseline_squares", "candidate_squares", "error_squares", "max_abs_error"], 1)
SCORE_SUMS |= {"share": 0.5, "all_values": 10, "products": 0.1}
LOST_SCORES = UNTRAINED | now({f"{SUMS}.baseline_squares": 10**6, FRACTIONS: SCORE_SUMS})
RENAMED = WITH_A_PIN | now({"model": "other", "scenario": "other"})
GENERATES = always(
    {"generation": {"token_ids": [1], "depth": 0, "prompt_tokens": 8, "passes": [PASSES]}}
    | {"work.settings": {"new_tokens": 17}}
    | dict.fromkeys(under("pairs.blocks", "baseline_passes candidate_passes"), [PASSES] * 2)
)

# The field, its value, the exit codes, and anything else that they need. Without the value, the codes are others.
COMPARED = [
    ("device", "other", "0 4 4"),
    ("status", "failed", "4 4 4"),
    ("status", "missing", "4 4 4"),
    ("status", "unsupported", "1 1 1"),
    ("flags", ["unfinished"], "5 5 5"),
    ("flags", ["throttled"], "1 5 5", SLOWER | attempts({})),
    ("flags", ["drift"], "1 5 5", SLOWER | attempts({})),
    ("flags", ["capped"], "1 5 5", SLOWER | attempts({})),
    ("flags", ["background"], "1 5 5", SLOWER | attempts({})),
    ("flags", ["warm_start"], "1 5 5", SLOWER | attempts({})),
    ("latency_ms.median", times(3), "0 1 1"),
    ("latency_ms.mean", times(3), "0 1 1", ONLY_A_MEAN | attempts({})),
    ("latency_ms.min", times(3), "0 1 1", ONLY_A_MINIMUM | attempts({})),
    ("latency_ms.p90", times(3), "1 1 1", gate(max_p90_ms=30)),
    ("samples_ms", [20.0, 20.0, 200.0] * 7, "0 5 5"),
    ("work.timed_steps", 5, "0 1 1", FIVE_STEPS),
    ("work.timed_as", "with its state", "0 5 5"),
    ("conditions.timing_method", "16-bit logits as they are", "0 5 5"),
    ("load_ms", times(10), "1 1 1", gate(max_load_ms=50) | always({"load_samples_ms": []})),
    ("load_samples_ms", times(10), "0 5 5"),
    ("first_ms", times(10), "0 5 5"),
    ("metrics", {"leak_kb": 131}, "0 5 5"),
    ("model_size_bytes", times(3), "1 1 1"),
    ("model_size_bytes", None, "0 5 5"),
    ("memory.peak_bytes", times(2), "0 1 1"),
    ("memory.peak_bytes", None, "0 5 5"),
    ("memory.peak_reset", False, "1 0 0", MORE_MEMORY),
    ("memory.method", "in a process of its own", "1 0 0", MORE_MEMORY),
    ("timeline.rss_bytes", 100 * MB, "0 0 0", now({"timeline": RISING})),
    ("timeline.count", 1000, "0 0 0", now({"timeline": RISING})),
    ("attempts.metrics", {"peak_memory_mb": 200}, "0 1 1"),
    ("attempts.median_ms", 60, "0 1 1", attempts({}, {}, {})),
    ("attempts.part_medians_ms", {"first token": 150}, "0 1 1", GENERATES | attempts({}, {}, {})),
    ("attempts.status", "failed", "0 0 0", SLOWER_ATTEMPTS),
    ("attempts.job", "the same", "0 0 0", SLOWER_ATTEMPTS),
    ("accuracy.passed", False, "1 1 1"),
    ("accuracy.undecided", "noisy", "5 5 5", FAR_OUTPUTS),
    ("accuracy.varies", False, "1 1 1"),
    ("accuracy.varies", None, "5 5 5"),
    ("accuracy.metrics", {"top_1": 0.5}, "1 1 1"),
    ("accuracy.metrics", {}, "0 5 5"),
    ("accuracy.samples", 100, "0 0 0", LESS_ACCURATE),
    ("backend.observed", "cpu", "1 1 1"),
    ("backend.observed", "unverified", "5 5 5"),
    ("backend.requested", "cpu", "0 0 0", now({"backend.observed": "cpu"})),
    ("backend.delegated_nodes", 0, "1 1 1"),
    ("work.outputs.dtype", "int64", "1 1 1"),
    ("work.outputs.shape", [1, 50], "1 1 1"),
    ("work.outputs.infinite", "some", "1 1 1"),
    ("conditions.model_sha256", NEW_FILE, "0 5 5", SAME_MODEL_ON_NEW_OS),
    ("conditions.library", "1.0.0", "0 5 5", SAME_MODEL_ON_NEW_OS),
    ("conditions.runtime_version", "2.0.0", "0 5 5", SAME_MODEL_ON_NEW_OS),
    ("facts.fingerprint", "newer", "1 1 1", SLOWER | ACCEPTED),
    ("facts.work_digest", "other", "0 5 0", SAME_MODEL_ON_NEW_OS | Situation(earlier={"facts.work_digest": "old"})),
    ("facts.positions", {"output 'y'": 1}, "1 1 0", FIRST_THEN),
    ("facts.stated_settings", {"eos": "9"}, "5 5 5", STATED_THEN),
    ("facts.argument", "other", "0 1 1", SLOWER | ACCEPTED),
    ("facts.real_inputs", False, "5 5 5", now({"facts.skippable_work": "If"})),
    ("facts.skippable_work", "If", "5 5 5", RANDOM_INPUTS),
    ("facts.methods", {"perplexity": "another passage"}, "5 0 0", MORE_PERPLEXED),
    ("facts.labels_id", "other samples", "0 5 5"),
    ("facts.outputs.open_axes", [1], "0 0 0", RESIZED | OPEN_THEN),
    ("facts.outputs.quantised", True, "0 0 0", INT8),
    ("generation.passes.first_token_ns", times(3), "0 1 1", GENERATES),
    ("generation.passes.stretches_ns", times(3), "0 1 1", GENERATES),
    ("generation.passes.steps", 4, "0 1 1", GENERATES),
    ("generation.passes.prefill_ns", times(3), "1 1 1", GENERATES | gate(min_prefill_tokens_per_sec=100)),
    ("generation.prompt_tokens", 2, "1 1 1", GENERATES | gate(min_prefill_tokens_per_sec=100)),
    # The rest exist only in paired mode.
    ("pairs.blocks.candidate_ns", times(3), "1"),
    ("pairs.blocks.baseline_ns", times(0.3), "1"),
    ("pairs.blocks.metrics.candidate", times(10), "1"),
    ("pairs.blocks.metrics.baseline", times(10), "0", now({"pairs.blocks.metrics.candidate": times(10)})),
    ("pairs.blocks.candidate_passes.first_token_ns", times(3), "1", GENERATES),
    ("pairs.blocks.candidate_passes.stretches_ns", times(3), "1", GENERATES),
    ("pairs.blocks.candidate_passes.steps", 4, "1", GENERATES),
    ("pairs.blocks.baseline_passes.first_token_ns", times(0.3), "1", GENERATES),
    ("pairs.blocks.baseline_passes.stretches_ns", times(0.3), "1", GENERATES),
    ("pairs.blocks.baseline_passes.steps", 64, "1", GENERATES),
    ("pairs.candidate_load_ns", times(10), "1"),
    ("pairs.baseline_load_ns", times(10), "0", now({"pairs.candidate_load_ns": times(10)})),
    ("pairs.long_run.candidate_ns", times(10), "1"),
    ("pairs.long_run.baseline_ns", times(0.1), "1"),
    ("pairs.baseline_size_bytes", times(0.3), "1"),
    ("pairs.candidate_memory.peak_bytes", times(2), "1"),
    ("pairs.candidate_memory.peak_bytes", None, "5"),
    ("pairs.baseline_memory.peak_bytes", times(0.5), "1"),
    ("pairs.candidate_memory.leak_bytes", 131_000, "1"),
    ("pairs.baseline_memory.leak_bytes", 131_000, "0", now({"pairs.candidate_memory.leak_bytes": 131_000})),
    ("pairs.baseline_sha256", NEW_FILE, "5", SLOWER | now({"pairs.changes": None})),
    ("pairs.changes", None, "5", SELF_PAIRED),
    ("pairs.baseline_backend.observed", "unverified", "0", UNVERIFIED),
    ("pairs.baseline_backend.requested", "npu", "0", UNVERIFIED),
    ("pairs.baseline_backend.delegated_nodes", 0, "0", UNVERIFIED),
    ("pairs.baseline_varies", False, "0", COLLAPSED),
    ("pairs.kl_divergence", 0.2, "1", now({"pairs.kl_divergence": 0}, max_kl_divergence=0.1)),
    ("pairs.metrics.baseline", [[10]], "1", now({"pairs.metrics": perplexities(20, 20)})),
    ("pairs.metrics.candidate", [[40]], "1", now({"pairs.metrics": perplexities(20, 20)})),
    ("pairs.baseline_top1", 0.99, "1"),
    ("pairs.disputed_samples", 40, "1", now({"accuracy.metrics": {"top_1": 0.88}})),
    ("pairs.baseline_outputs.dtype", "int64", "1"),
    ("pairs.baseline_outputs.shape", [1, 50], "1"),
    ("pairs.baseline_outputs.infinite", "some", "0", INFINITE),
    ("pairs.compared_steps", 1, "5", QUANTISED),
    ("pairs.output_difference.passed", False, "1", UNTRAINED),
    ("pairs.output_difference.max_abs_error", 1, "1", gate(max_output_difference=0.5)),
    (f"{SUMS}.error_squares", 1, "1", gate(min_snr_db=10)),
    (f"{SUMS}.baseline_squares", 100, "0", FAR_OUTPUTS | gate(min_snr_db=10)),
    (f"{SUMS}.candidate_squares", 100, "1", FAR_OUTPUTS | gate(min_cosine=0.9)),
    (f"{SUMS}.products", 0.5, "1", FAR_OUTPUTS | gate(min_cosine=0.9)),
    (f"{SUMS}.rows", 16, "1", gate(min_top1_agreement=0.9)),
    (f"{SUMS}.matching_rows", 4, "1", gate(min_top1_agreement=0.9)),
    (f"{SUMS}.centred_baseline_squares", 100, "1", QUANTISED),
    (f"{SUMS}.centred_candidate_squares", 100, "1", QUANTISED),
    (f"{SUMS}.centred_products", 0.1, "1", QUANTISED),
    (f"{FRACTIONS}.share", 0.01, "0", LOST_SCORES),
    (f"{FRACTIONS}.all_values", 10**6, "0", LOST_SCORES),
    (f"{FRACTIONS}.baseline_squares", 1000, "0", LOST_SCORES),
    (f"{FRACTIONS}.error_squares", 0.001, "0", LOST_SCORES),
    (f"{FRACTIONS}.max_abs_error", 1e-9, "5", LOST_SCORES),
    (f"{FRACTIONS}.products", 0.9, "0", LOST_SCORES | ROUNDED),
    (f"{FRACTIONS}.candidate_squares", 0.01, "0", LOST_SCORES | ROUNDED),
    ("agreement.snr_db", 0, "1", agreement() | UNTRAINED),
    ("agreement.problem", "It has another shape.", "1", agreement() | UNTRAINED),
    ("agreement.samples", 0, "5", agreement() | UNTRAINED),
    ("agreement.correlation", 0.1, "1", agreement(snr_db=0, correlation=1) | QUANTISED),
    ("agreement.outputs.snr_db", 0, "1", output_agreement(snr_db=300)),
    ("agreement.outputs.problem", "It has another shape.", "1", output_agreement(snr_db=300)),
    ("agreement.outputs.max_abs_error", 1e-9, "5", output_agreement()),
    ("agreement.outputs.correlation", 0.1, "1", output_agreement(correlation=1) | ROUNDED),
    ("agreement.outputs.top1", 1, "0", output_agreement() | LABELS),
    ("agreement.kl_divergence", 0.2, "1", agreement(kl_divergence=0) | gate(max_kl_divergence=0.1)),
    ("agreement.cosine", 0.5, "1", agreement() | gate(min_cosine=0.9)),
    ("agreement.top1", 0.5, "1", agreement() | gate(min_top1_agreement=0.9)),
    ("agreement.max_abs_error", 1, "1", agreement() | gate(max_output_difference=0.5)),
    ("baseline.state", "not_comparable", "5", UNCHANGED),
    ("baseline.state", "paired", "4", UNCHANGED),
    ("baseline.model", "net", "0", RENAMED | now({"baseline.scenario": "gpu"})),
    ("baseline.scenario", "gpu", "0", RENAMED | now({"baseline.model": "net"})),
    ("baseline.library", "1.0.0", "1", WITH_A_PIN | SLOWER_ALONE),
    ("baseline.library_not_in_git", True, "1", WITH_HISTORY | SLOWER_ALONE | OTHER_AAR),
    ("baseline.standing", "unproved", "1", WITH_HISTORY | SLOWER_ALONE | now({"pairs.baseline_sha256": "c" * 64})),
    ("baseline.labels_not_in_git", True, "5", now({"pairs.baseline_top1": 0.5})),
    ("baseline.chosen", True, "1", WITH_HISTORY | SLOWER | now({"pairs": lambda jobs: jobs[:1]})),
    ("baseline.contrast.weights", "untrained", "1", FAR_OUTPUTS),
    ("baseline.contrast.rounds_differently", True, "0", UNTRAINED | FAR_OUTPUTS),
    ("baseline.contrast.in_half_precision", True, "5", output_agreement(snr_db=30)),
    ("baseline.contrast.inputs", "other", "5", UNTRAINED | FAR_OUTPUTS),
    ("baseline.facts.outputs.chosen", True, "5", UNTRAINED | FAR_OUTPUTS),
    ("baseline.contrast.is_coarse", True, "0", now({"pairs.metrics": perplexities(20, 24)})),
    ("baseline.facts.positions", {"output 'y'": 1}, "1", now({"facts.positions": {"output 'y'": 0}})),
    ("baseline.facts.stated_settings", {"eos": "9"}, "5", now({"facts.stated_settings": {"eos": "2"}})),
    ("baseline.contrast.is_copied", True, "5", UNTRAINED | now({"pairs.kl_divergence": 0.1})),
    ("baseline.contrast.does_less_work", True, "5"),
    ("baseline.facts.known_acceptance", ACCEPTANCE.id, "1", SLOWER | ACCEPTED),
    ("baseline.facts.argument", "other", "1", SLOWER | ACCEPTED | now({"facts.argument": "renamed"})),
    ("baseline.facts.outputs.open_axes", [1], "0", RESIZED | OPEN_NOW),
    ("baseline.facts.outputs.quantised", True, "0", WAS_INT8),
    ("baseline.work.settings", {"num_threads": 4}, "0", UNVERIFIED),
    ("baseline.work.inputs.dtype", "int8", "0", UNVERIFIED),
    ("baseline.work.inputs.shape", [2, 16], "0", UNVERIFIED),
]

# These say something of a run only once it is an earlier one.
COMPARED_LATER = [("facts.known_acceptance", ACCEPTANCE.id, "0 1 1", SLOWER | ACCEPTED)]

NAMES = ["model", "scenario", "metric"]
OTHER_SETUP = {
    "conditions.farm": "aws",
    "conditions.harness": "game-loop",
    "conditions.harness_version": "2",
    "conditions.model": "husky",
    "conditions.soc": "G4",
    "conditions.os_build": "AP2A.2",
    "conditions.abi": "armeabi-v7a",
    "conditions.emulator": True,
    "conditions.debuggable": True,
    "backend.detail": "OpenGL",
}
OTHER_WORK = {
    "conditions.runtime": "litert",
    "work.inputs.dtype": "float16",
    "work.inputs.shape": [2, 16],
    "work.settings": {"num_threads": 4},
}

OPERATOR = "name op_type provider count total_ns median_ns min_ns"
PLACE = "position subgraph node input output"
SHOWN = [
    ["variant", "error", "expected_ms", "no_profile_reason", "source", "caveats"],
    ["device_name"],
    # tests/runs/test_launches.py judges their figures, which are in `metrics`, and a refusal.
    under("launches", "first_samples_ms later_samples_ms cache_size_bytes cache_error"),
    under("energy", "per rails above_idle_mj gross_mj noise_mj idle_watts refusal"),
    ["baseline.has_new_outline"],  # It only sets aside a revision's rules, as tests/runs/test_feature_changes.py shows.
    ["device_sets"],  # They only choose the settings, as tests/runs/test_tiers.py shows.
    under("latency_ms", "count max stddev"),
    under("accuracy", "max_abs_error mse reference enforced problem"),
    under("accuracy.outputs", "name passed max_abs_error mse problem undecided"),
    under("accuracy.outputs.sums", "baseline_squares candidate_squares products error_squares rows matching_rows"),
    under("accuracy.outputs.sums", "centred_baseline_squares centred_candidate_squares centred_products"),
    under("accuracy.outputs.sums.fractions", " ".join(SCORE_SUMS)),
    under("backend pairs.baseline_backend", "total_nodes precision"),
    ["pairs.baseline_backend.detail", "pairs.blocks.order", "memory.loaded_bytes", "memory.leak_bytes"],
    under("pairs.baseline_memory pairs.candidate_memory", "loaded_bytes peak_reset method"),
    under("conditions", "thermal_status_start thermal_status_max battery_percent charging foreground waited_secs"),
    under("conditions", "cpu_ms_per_inference cpu_frequencies_mhz manufacturer os_version sdk cpu_count ram_bytes"),
    under("conditions", "clock_ceilings_before clock_ceilings_min cpuset swap_bytes_max"),
    under("timeline", "end_secs mean_ms thermal_status clock_ceilings cpuset swap_bytes foreground"),
    under("compile", "without_cache_ms save_to_cache_ms from_cache_ms cache_size_bytes"),
    under("profile", "name op_type provider count mean_ms percent median_ms min_ms"),
    under("pairs.baseline_profile pairs.candidate_profile", OPERATOR),
    under("pairs.baseline_profile.place pairs.candidate_profile.place", PLACE),
    under("operator_changes", "name type baseline_ms candidate_ms kind"),
    under("pairs.output_difference", "name mse problem undecided"),
    under("library pairs.baseline_library", "runtime version mapped_files"),
    under("attempts", "error farm_outcome"),
    under("changes", "percent low_percent high_percent baseline_ms candidate_ms jobs unchanged"),
    under("differences", "kind text"),
    ["agreement.outputs.cosine", "facts.outputs.chosen"],
    under("baseline", "revision reason"),
    under("baseline.work", "timed_steps timed_as outputs.dtype outputs.shape outputs.infinite"),
    under("baseline.facts", "fingerprint work_digest real_inputs skippable_work labels_id methods"),
    under("generation", "token_ids text depth speed_by_depth.depth speed_by_depth.tokens_per_sec passes.encode_ns"),
    under("pairs.blocks.baseline_passes pairs.blocks.candidate_passes", "encode_ns prefill_ns"),
    under("sweep", "model sizes"),
    # A feature's figures are in `metrics`.
    under("feature", "secs fps members.model members.scenario members.generates members.mean_ms"),
    under("feature.members.backend", "requested observed delegated_nodes total_nodes detail precision"),
    under("feature.curve feature.baseline_curve", "end_secs frames missed median_ms p99_ms thermal_status rss_bytes"),
    under("feature.curve feature.baseline_curve", "clock_ceilings cpuset swap_bytes foreground"),
    under("facts.outline baseline.facts.outline", "models scenarios secs fps"),  # The next run's planning reads them.
    under("per_inference", "audio_secs items"),
]
SHOWN_FLAGS = ["emulator", "debuggable", "low_battery", "sampled", "peak_not_reset"]


def first(row):
    return row[0]


def test_every_field_of_a_result_is_listed_once():
    compared = {row[0] for row in [*COMPARED, *COMPARED_LATER]}
    listed = [*compared, *NAMES, *OTHER_SETUP, *OTHER_WORK, *(path for paths in SHOWN for path in paths)]
    assert_lists_each_once(listed, paths_in(Result))


def test_every_flag_and_status_is_listed():
    flags = [value[0] for path, value, *_ in COMPARED if path == "flags"]
    assert sorted([*flags, *SHOWN_FLAGS]) == sorted(get_args(Flag))
    assert {"ok", *(value for path, value, *_ in COMPARED if path == "status")} == set(get_args(Status))


@pytest.mark.parametrize("row", COMPARED, ids=first)
def test_a_compared_field_decides_the_verdict(row):
    path, value, codes, *given = row
    situation = given[0] if given else SOUND
    modes = ["paired"] if is_of_a_pair(path) else MODES
    assert (situation | now({path: value})).codes(modes) == codes
    assert situation.codes(modes) != codes


@pytest.mark.parametrize("row", COMPARED_LATER, ids=first)
def test_a_field_of_an_earlier_run_decides_the_verdict(row):
    path, value, codes, situation = row
    assert (situation | Situation(earlier={path: value})).codes() == codes
    assert situation.codes() != codes


@pytest.mark.parametrize("path", NAMES)
def test_a_new_name_passes_at_equal_speed_and_hides_nothing(path):
    renamed = now({path: "other"})
    assert renamed.codes() == "0 0 0"
    assert (renamed | SLOWER).codes() == "1 1 1"


@pytest.mark.parametrize("path", OTHER_SETUP)
def test_another_setup_holds_a_changed_model_and_does_not_count_against_an_unchanged_one(path):
    other = now({path: OTHER_SETUP[path]})
    assert other.codes() == "0 5 5"
    assert (other | SLOWER).codes() == "1 5 5"
    assert (other | SLOWER | UNCHANGED).codes() == "0 0 0"


@pytest.mark.parametrize("path", OTHER_WORK)
def test_other_work_is_a_change_that_only_a_baseline_model_can_pass(path):
    other = now({path: OTHER_WORK[path]})
    assert other.codes() == "0 5 5"
    assert (other | SLOWER).codes() == "1 5 5"
    assert (other | UNCHANGED).codes(["history", "pinned"]) == "5 5"


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("paths", SHOWN, ids=first)
def test_a_field_that_is_only_shown_neither_blocks_nor_excuses(paths, large):
    situation = GENERATES if any("passes" in path for path in paths) else SOUND
    situation |= now({path: example(annotation_at(Result, path), large=large) for path in paths})
    assert situation.codes() == "0 0 0"
    assert (situation | SLOWER).codes() == "1 1 1"


def test_a_flag_that_is_only_shown_neither_blocks_nor_excuses():
    flagged = now({"flags": SHOWN_FLAGS})
    assert flagged.codes() == "0 0 0"
    assert (flagged | SLOWER).codes() == "1 1 1"
