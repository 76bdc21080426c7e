"""The gate on a model that generates: a slow-down of any one part blocks, paired or against history."""

import random
from xml.etree import ElementTree

import pytest

from dgcloud import api
from dgcloud.runs.submit import Submission, submit
from dgcloud.schema.generation import GenerationRecord, GenerationResult, Pass
from dgcloud.schema.records import Accuracy
from dgcloud.schema.results import LeftOut
from dgcloud.schema.work import Work
from dgcloud.suite.request import SuiteRequest
from tests.support.gate.runs import cell, check, run, save, verdict_of
from tests.support.gate.situations import SLOWER, UNCHANGED, now, perplexities
from tests.support.language import decoders
from tests.support.phone.scripted import ScriptedPhone
from tests.support.runs.fakes import MemoryFarm, quick_services
from tests.support.suite.samples import QUICK, entry

STEPS = 32


class Talker(ScriptedPhone):
    """A token takes 10 ms and the first 200, unless `slow` names a part of the candidate's generation."""

    slow, factor = None, 1.2

    def _cell(self, sides, case, device, dice):
        cell = super()._cell(sides, case, device, dice)
        passes = [self._pass("candidate", dice) for _ in cell.calls.samples_ns]
        cell.calls.samples_ns = [sum(each.stretches_ns) // STEPS for each in passes]
        cell.generation = GenerationRecord(token_ids=[1] * (STEPS + 1), depth=0, prompt_tokens=128, passes=passes)
        for block in cell.pairs.blocks if cell.pairs else ():
            for role in ("baseline", "candidate"):
                passes = [self._pass(role, dice) for _ in "AB"]
                setattr(block, f"{role}_passes", passes)
                setattr(block, f"{role}_ns", [[sum(each.stretches_ns) // STEPS] for each in passes])
        return cell

    def _pass(self, role, dice: random.Random):
        def took_ns(ms, part):
            factor = self.factor if (role, part) == ("candidate", self.slow) else 1
            return round(ms * 1e6 * factor * dice.lognormvariate(0, self.noise))

        stretches_ns = [took_ns(20, "deepest tokens" if place >= 12 else "early tokens") for place in range(16)]
        first_ns = took_ns(200, "first token")
        return Pass(prefill_ns=first_ns, first_token_ns=first_ns, steps=STEPS, stretches_ns=stretches_ns)


@pytest.fixture
def night(project):
    phone = Talker()
    farm = MemoryFarm(phone)
    services = quick_services(project / "apks", open_farm=lambda name, context: farm)

    def call(slow=None, factor=1.2, *, seed=0, gate="", **flags):
        phone.slow, phone.factor = slow, factor
        decoders.optimum_decoder(project / "net.onnx", seed=seed)
        model = '[[models]]\nfile = "net.onnx"\ngenerate.new_tokens = 33\n'
        (project / "dgcloud.toml").write_text(
            f'{model}[devices.set]\nfarm = "firebase"\ndevices = ["p1"]\n[gate]\n{gate}'
        )
        services.clock.sleep(86_400)
        return submit(Submission(SuiteRequest(cwd=project, **flags), ["set"], gate=True), services)

    return call


def blocked(results):
    return [cell.metric for cell in results.gate.cells if cell.outcome != "pass"]


@pytest.mark.parametrize("part", ["first token", "deepest tokens"])
def test_a_part_that_is_20_percent_slower_is_blocked_against_a_baseline(night, project, part):
    old = decoders.optimum_decoder(project / "old.onnx", seed=1)
    assert api.exit_code(night(baseline=old)) == 0
    results = night(part, baseline=old, gate="tolerance_percent = 8")
    assert (api.exit_code(results), blocked(results), len(results.results)) == (1, [part], 1)
    assert f"net / cpu_1thread / {part}" in api.report(results, "markdown", project=project)
    assert api.gate(api.load(project=project), project=project).outcome == "regression"


def test_a_models_rows_count_as_one_cell(night, project):
    old = decoders.optimum_decoder(project / "old.onnx", seed=1)
    assert night(baseline=old).gate.summary == "1 cell passed."
    failed = night(gate="max_median_ms = 5\nmax_time_to_first_token_ms = 150")
    assert failed.gate.summary.startswith("1 of 1 cell failed.")


def test_history_holds_each_part_and_stays_red(night, cli):
    for _ in range(6):
        last = night()
    assert api.exit_code(last) == 0
    for _ in range(2):
        assert blocked(night("first token", 1.5, seed=1)) == ["first token"]
    assert "first token" in cli("history").stdout


def test_budgets_take_the_generations_figures_once(night):
    assert api.exit_code(night(gate="min_decode_tokens_per_sec = 90\nmax_median_ms = 11")) == 0
    budgets = "min_decode_tokens_per_sec = 110\nmax_time_to_first_token_ms = 150\nmin_prefill_tokens_per_sec = 700"
    judged = {
        cell.metric: [(check.name, check.outcome) for check in cell.checks if "budget" in check.name]
        for cell in night(gate=budgets).gate.cells
    }
    assert judged == {
        None: [("decode_budget", "regression")],
        "first token": [("time_budget", "regression"), ("prefill_budget", "regression")],
        "deepest tokens": [],
    }


def test_a_broken_first_token_budget_fails_that_row_in_the_reports(night, project):
    results = night(gate="max_time_to_first_token_ms = 150")
    assert (api.exit_code(results), blocked(results)) == (1, ["first token"])
    junit = ElementTree.fromstring(api.report(results, "junit", project=project))
    (failed,) = junit.findall(".//failure/..")
    assert failed.get("name") == "net / cpu_1thread / first token"
    assert "prefill tok/s" in failed.findtext("system-out")


def test_a_first_token_budget_is_not_met_by_a_model_that_does_not_generate():
    assert verdict_of(cell(), max_time_to_first_token_ms=150).outcome == "incomplete"


@pytest.mark.parametrize(
    ("slow", "budget"), [("early tokens", "max_time_to_first_token_ms = 150"), ("first token", "max_median_ms = 1")]
)
def test_no_job_is_paid_for_one_row_once_another_has_broken_a_budget(night, project, slow, budget):
    results = night(slow, baseline=decoders.optimum_decoder(project / "old.onnx", seed=1), gate=budget)
    assert (api.exit_code(results), len(results.results[0].pairs)) == (1, 1)


def test_two_stored_generations_are_set_side_by_side(night, cli):
    done = cli("compare", night().run_id, night().run_id)
    assert (done.returncode, "first token ms" in done.stdout) == (0, True)


def generated(token_ms=10, first_ms=200, **fields):
    first_ns = round(first_ms * 1e6)
    times = Pass(prefill_ns=first_ns, first_token_ns=first_ns, steps=1, stretches_ns=[round(token_ms * 1e6)])
    generation = GenerationResult(token_ids=[1, 1], depth=0, prompt_tokens=8, passes=[times])
    return cell(token_ms, generation=generation, work=Work(settings={"new_tokens": 2}), **fields)


@pytest.mark.parametrize(
    "trade",
    [
        {"first_ms": 50, "accuracy": Accuracy(passed=False)},
        {"first_ms": 50, "token_ms": 20},
        {"first_ms": 400, "token_ms": 3},
    ],
    ids=["wrong", "slower tokens", "slower first token"],
)
def test_a_failed_models_gain_in_another_row_is_no_baseline_for_the_model_that_it_replaced(trade):
    earlier = [run(generated(), night=number) for number in range(6)]
    failed = run(generated(conditions={"model_sha256": "d" * 64}, **trade), night=10)
    assert verdict_of(failed, stored=earlier).outcome == "regression"
    assert verdict_of(generated(), stored=[*earlier, failed]).outcome == "pass"


def test_the_html_report_says_what_a_generations_figures_are_of(cli, project):
    decoders.optimum_decoder(project / "m.onnx")
    (project / "dgcloud.toml").write_text(entry("generate = { prompt_tokens = 2, new_tokens = 3 }", QUICK))
    cli("submit")
    page = cli("report", "--format", "html").stdout
    for title in ("Generations", "CPU time per generation", "p90 of the generations", "Median per token"):
        assert f"<dt>{title}" in page
    assert "<dt>Inferences" not in page


def test_confirming_jobs_count_for_each_part_against_history(night):
    for _ in range(6):
        night()
    (row,) = [cell for cell in night("first token", 1.15, seed=1).gate.cells if cell.metric == "first token"]
    assert (row.outcome, row.change.jobs, row.confirm) == ("regression", 3, False)


def test_a_generation_that_was_left_out_as_unchanged_is_noted_once():
    earlier = [run(generated(), cell(model="other"), night=number) for number in range(6)]
    candidate = run(cell(model="other"), narrowed=True)
    candidate.selection.left_out = LeftOut(revision="main", cases=["net / cpu"])
    assert [note for note in verdict_of(candidate, stored=earlier).notes if "Not in this run" in note] == []


NEWLY_TIMED = {"timing_method": "16-bit logits as they are"}


def test_a_new_way_of_timing_leaves_the_other_figures_their_history():
    earlier = [run(generated(peak_mb=50), night=number) for number in range(6)]
    verdict = verdict_of(generated(30, 600, peak_mb=50, conditions=NEWLY_TIMED), stored=earlier)
    assert (verdict.outcome, [row.change for row in verdict.cells]) == ("pass", [None, None])
    verdict = verdict_of(generated(peak_mb=500, conditions=NEWLY_TIMED), stored=earlier)
    assert (verdict.outcome, check(verdict, "memory_growth").outcome) == ("regression", "regression")


def test_a_pin_keeps_how_each_row_was_timed(cli, project):
    save(*(run(generated(conditions=NEWLY_TIMED), night=number) for number in range(5)))
    assert cli("baseline", "accept", "--last", 5).returncode == 0
    (project / ".dgcloud").rename(project / "elsewhere")
    save(run(generated(first_ms=400, conditions=NEWLY_TIMED), night=10))
    assert cli("gate").returncode == 1


def test_runs_from_before_a_model_was_scored_still_hold_its_times():
    scored = now({"metrics": {"perplexity": 20}, "facts.methods": {"perplexity": "176 tokens"}})
    assert (scored | UNCHANGED).codes(["history", "pinned"]) == scored.codes(["history", "pinned"]) == "0 0"
    assert (scored | SLOWER).codes(["history", "pinned"]) == "1 1"


@pytest.mark.parametrize(
    ("weights", "is_coarse", "allowed_percent"),
    [
        ("trained", False, 10),
        ("rearranged", False, 10),
        ("trained", True, 50),
        ("untrained", False, 50),
        ("unread", False, 50),
    ],
)
def test_perplexity_may_grow_further_where_rounding_may_be_the_cause(weights, is_coarse, allowed_percent):
    contrast = now({"baseline.contrast.weights": weights, "baseline.contrast.is_coarse": is_coarse})
    grown = [now({"pairs.metrics": perplexities(100, 100 + allowed_percent + more)}) for more in (-1, 1)]
    assert [(contrast | each).codes(["paired"]) for each in grown] == ["0", "1"]


@pytest.mark.parametrize(("weights", "codes"), [("untrained", ["0", "0"]), ("rearranged", ["0", "5"])])
def test_a_damaged_kernel_passes_only_if_the_probabilities_stay(weights, codes):
    situations = [now({"baseline.contrast.weights": weights, "pairs.kl_divergence": nats}) for nats in (0.004, 0.11)]
    assert [each.codes(["paired"]) for each in situations] == codes


@pytest.mark.parametrize("weights", ["trained", "unread"])
def test_new_weights_that_no_perplexity_vouches_for_pass_only_if_the_probabilities_stay(weights):
    unscored = {"baseline.contrast.weights": weights, "accuracy.metrics": {}, "pairs.baseline_top1": None}
    situations = [now(unscored | {"pairs.kl_divergence": nats}) for nats in (0.004, 0.11)]
    assert [each.codes(["paired"]) for each in situations] == ["0", "5"]
    assert (situations[1] | now({"pairs.metrics": perplexities(20, 21)})).codes(["paired"]) == "0"
    assert (situations[1] | now({"metrics": {"encoder_ms": 30}})).codes(["paired"]) == "0"


@pytest.mark.parametrize("contrast", [{"weights": "same"}, {"weights": "untrained", "is_copied": True}])
def test_weights_that_were_not_rounded_again_pass_only_if_the_probabilities_stay(contrast):
    changed = {f"baseline.contrast.{key}": value for key, value in contrast.items()}
    changed["differences"] = [{"kind": "library", "text": "another build"}]
    situations = [now(changed | {"pairs.kl_divergence": nats}) for nats in (0.004, 0.11)]
    assert [each.codes(["paired"]) for each in situations] == ["0", "5"]
