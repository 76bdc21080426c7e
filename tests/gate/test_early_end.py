"""When a job's blocks end early, and that a cell which ended so passes."""

import numpy as np
import pytest

from benchmarks.gate_pairs import job_of
from dgcloud.gate.early_end import has_passed, job_passes, plan_early_end
from dgcloud.gate.pooling import estimate_change
from dgcloud.gate.rule import Schedule, decide
from dgcloud.host.execution import execute
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.generation import Pass
from dgcloud.schema.policy import GateSettings
from dgcloud.schema.records import Block
from tests.support.android import bench
from tests.support.models import onnx_model


def blocks_taken(changes, **settings):
    early_end = plan_early_end(GateSettings(**settings))
    return next((count for count in range(1, 20) if job_passes(job_of(changes[:count]), early_end)), 20)


@pytest.mark.parametrize(
    ("change", "scatter", "settings", "blocks"),
    [
        (0, 0.01, {}, 6),
        (-0.5, 0.01, {}, 6),
        (0, 0.07, {}, 10),
        (0, 0.1, {}, 14),
        (0, 0.2, {}, 20),
        (0.025, 0, {}, 20),
        (0.025, 0, {"tolerance_percent": 3}, 6),
        (0, 0.03, {}, 6),
        (0, 0.03, {"detect_percent": 5}, 10),
        (0, 0.03, {"limit_percent": 5}, 10),
    ],
)
def test_blocks_end_at_the_first_look_that_rules_out_what_is_sought(change, scatter, settings, blocks):
    assert blocks_taken([change + scatter, change - scatter] * 10, **settings) == blocks


@pytest.mark.parametrize("detect_percent", [None, 5])
def test_a_cell_that_ended_early_passes(detect_percent):
    rng = np.random.default_rng(0)
    ended = 0
    for _ in range(500):
        changes = rng.normal(rng.uniform(-0.02, 0.04), rng.uniform(0, 0.08), 20).tolist()
        if (count := blocks_taken(changes, detect_percent=detect_percent)) < 20:
            ended += 1
            schedule = Schedule.paired(GateSettings(detect_percent=detect_percent), cells=40)
            pooled = estimate_change([job_of(changes[:count])], schedule.limit_percent)
            assert decide(pooled.estimate, pooled.jobs, schedule).outcome == "pass"
    assert ended > 100


@pytest.mark.parametrize(
    ("first_token_ns", "deepest_ns", "passed"), [(100, 100, True), (120, 100, False), (100, 120, False)]
)
def test_a_generation_must_pass_in_its_first_and_its_deepest_tokens_too(first_token_ns, deepest_ns, passed):
    def generations(first_token_ns, deepest_ns):
        stretches_ns = [100] * 12 + [deepest_ns] * 4
        return [Pass(prefill_ns=1, first_token_ns=first_token_ns, steps=16, stretches_ns=stretches_ns)] * 2

    block = Block(order="ABBA", baseline_ns=[[100]] * 2, candidate_ns=[[100]] * 2)
    block.baseline_passes, block.candidate_passes = generations(100, 100), generations(first_token_ns, deepest_ns)
    assert has_passed([block] * 6, plan_early_end(GateSettings())) == passed


def test_the_plan_follows_each_models_gate_unless_it_sets_its_blocks(project):
    onnx_model(project / "new.onnx")
    onnx_model(project / "old.onnx", seed=1)
    pair = {"file": "new.onnx", "baseline": "old.onnx"}
    tables = [pair, pair | {"name": "strict", "gate": {"detect_percent": 5}}]
    tables.append(pair | {"name": "set", "timing": {"paired_blocks": 20}})
    usual, strict, fixed = (case.pairing.early_end for case in bench.plan(project, tables).plan.cases)
    assert np.exp([usual.max_upper_bound, strict.max_upper_bound]) == pytest.approx([1.1, 1.05])
    assert fixed is None


@pytest.mark.parametrize(("confirming", "blocks"), [(False, 6), (True, 20)])
def test_the_host_ends_only_a_first_job_early(project, confirming, blocks):
    onnx_model(project / "new.onnx")
    onnx_model(project / "old.onnx", seed=1)
    bundle = bench.plan(project, [{"file": "new.onnx", "baseline": "old.onnx"}])
    early_end = bundle.plan.cases[0].pairing.early_end
    early_end.max_change = early_end.max_upper_bound = 100  # However busy this computer is.
    records = execute(Bundle.save(bundle.folder, bundle.plan), confirming=confirming)
    assert [len(record.pairs.blocks) for record in records if record.type == "cell"] == [blocks]


@pytest.mark.parametrize(("steps", "samples_per_slot"), [(1, 3), (6, 3), (7, 4), (20, 10)])
def test_a_block_times_a_whole_walk_and_so_may_end_early(project, steps, samples_per_slot):
    onnx_model(project / "new.onnx")
    onnx_model(project / "old.onnx", seed=1)
    np.save(project / "steps.npy", np.random.default_rng(0).standard_normal((steps, 1, 16)).astype(np.float32))
    table = {"file": "new.onnx", "baseline": "old.onnx", "sequences": [{"inputs": {"x": {"file": "steps.npy"}}}]}
    pairing = bench.plan(project, [table]).plan.cases[0].pairing
    assert pairing.early_end
    assert (pairing.samples_per_slot, bool(pairing.tail_check)) == (samples_per_slot, steps == 1)
