"""A failure is new once, and again only when it is another one or clearly worse."""

import csv

import pytest

from dgcloud.report import junit, markdown, spreadsheet, terminal
from dgcloud.runs.gating import gate_run
from dgcloud.runs.workflow import workflow_id
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.results import Problem, Selection
from dgcloud.schema.verdict import Verdict
from dgcloud.store.project import Project
from dgcloud.store.runs import Store
from tests.support.gate.runs import cell, check, jobs, nights, run, save, unmeasured, verdict_of

CHANGED = {"model_sha256": "d" * 64}
LOST = unmeasured("missing")
CRASHED = unmeasured("failed")


def good(**fields):
    return cell(**{"peak_mb": 100} | fields)


def slower(percent, **fields):
    """Takes turns with the version of the good nights."""
    pairs = jobs(percent, percent, percent, baseline_sha256="c" * 64, peaks_mb=(100, fields.get("peak_mb", 100)))
    return cell(20 + percent / 5, conditions=CHANGED, pairs=pairs, **{"peak_mb": 100} | fields)


def failures(*every_night, **settings):
    """What each night's verdict says, after six good ones."""
    stored, said = nights(peak_mb=100), []
    for night, cells in enumerate(every_night, 10):
        if callable(cells):
            tonight = cells(night)
        else:
            tonight = run(*(cells if isinstance(cells, list) else [cells]), night=night)
        verdict = verdict_of(tonight, stored=stored, **settings)
        assert (verdict.outcome == "pass") == (verdict.failure is None)
        stored.append(tonight)
        said.append(verdict.failure or "pass")
    return " ".join(said)


@pytest.mark.parametrize(
    ("every_night", "said"),
    [
        ([slower(20), slower(22), slower(19), good(), slower(20)], "new known known pass new"),
        ([slower(20), slower(45), slower(45), slower(20), slower(45)], "new new known known known"),
        ([slower(20), slower(28), slower(40)], "new known new"),
        ([slower(20), slower(20, peak_mb=150), slower(20, peak_mb=155), slower(20)], "new new known known"),
        ([good(peak_mb=150), good(peak_mb=160), good(peak_mb=200)], "new known new"),
        ([slower(20), LOST, LOST, slower(20)], "new new known known"),
        ([slower(20), [slower(20), unmeasured("failed", model="other")]], "new new"),
        ([LOST, CRASHED, LOST, CRASHED], "new new known known"),
        ([CRASHED, LOST, CRASHED, good(), CRASHED], "new known known pass new"),
    ],
    ids=["mended", "worse", "creeping", "another check", "memory", "lost nights", "another cell", "crash", "lost"],
)
def test_each_failure_is_new_once(every_night, said):
    assert failures(*every_night) == said


def test_a_failure_stays_known_for_longer_than_the_history_keeps_runs():
    assert failures(*[slower(20)] * 18) == "new" + " known" * 17


def test_a_doubt_that_becomes_a_regression_is_new_again():
    doubt = cell(24, peak_mb=100, conditions=CHANGED, pairs=jobs(20, baseline_sha256="c" * 64, peaks_mb=(100, 100)))
    assert verdict_of(doubt, stored=nights(peak_mb=100)).outcome == "inconclusive"
    assert failures(doubt, doubt, slower(20), doubt, slower(20)) == "new known new known known"


def test_a_broken_budget_is_new_again_when_it_is_far_worse():
    sizes = [good(load_ms=load_ms) for load_ms in (110, 120, 140)]
    assert failures(*sizes, max_load_ms=100) == "new known new"


def test_a_device_that_is_gone_is_new_once():
    both = [good(), good(device="other")]
    assert failures(*[both] * 6, good(), good()).endswith("pass new known")


def test_a_fault_of_the_whole_run_is_new_beside_a_known_failure():
    stored = [*nights(peak_mb=100), run(slower(20), night=10)]
    crashed = run(slower(20), complete=False, problems=[Problem(kind="native_crash", message="SIGSEGV")])
    assert verdict_of(crashed, stored=stored).failure == "new"


def spoilt(*cells, kind="native_crash", device="p1", **fields):
    """A night whose cells show nothing of what went wrong."""

    def tonight(night):
        problem = Problem(kind=kind, device=device, message=f"Job {night} went wrong.")
        return run(*(cells or [good()]), night=night, complete=False, problems=[problem], **fields)

    return tonight


def in_workflow(name, device_set="pixel-set", **fields):
    return {"selection": Selection(device_set=device_set, workflow=name, **fields)}


def whole(**fields):
    return lambda night: run(good(), night=night, **fields)


@pytest.mark.parametrize(
    ("every_night", "said"),
    [
        ([spoilt(), spoilt(), good(), spoilt()], "new known pass new"),
        ([spoilt(), spoilt(kind="cut_off"), spoilt(device="p2"), spoilt()], "new new new known"),
        ([spoilt(), LOST, spoilt()], "new new known"),
        ([spoilt(), spoilt(slower(20)), spoilt(slower(20)), slower(20)], "new new known known"),
        ([spoilt(**in_workflow("laptop")), *[spoilt(**in_workflow("nightly"))] * 2], "new new known"),
        ([spoilt(), whole(**in_workflow("laptop", "other-set")), spoilt()], "new pass known"),
        ([spoilt(), whole(**in_workflow("laptop", narrowed=True)), spoilt()], "new pass known"),
        ([spoilt(**(part := in_workflow("nightly", narrowed=True))), whole(**part), spoilt(**part)], "new pass new"),
    ],
    ids=["mended", "another", "lost", "and a cell's", "workflow", "another set", "a part", "always a part"],
)
def test_a_fault_of_the_whole_run_is_new_once(every_night, said):
    assert failures(*every_night) == said


def test_a_suite_of_which_nothing_runs_is_new_once():
    nothing = [run(unmeasured("unsupported"), night=night, complete=False) for night in range(2)]
    verdicts = [verdict_of(nothing[n], stored=nothing[:n], allow_unsupported=True) for n in range(2)]
    assert [(each.outcome, each.failure) for each in verdicts] == [("incomplete", "new"), ("incomplete", "known")]


def test_a_known_cell_that_is_gone_hides_no_fault_of_the_run():
    both = [good(), good(device="other")]
    assert failures(*[both] * 6, good(), spoilt(), spoilt()).endswith("pass new new known")


def test_a_report_says_since_when_a_fault_of_the_run_is_known():
    first, second = spoilt()(10), spoilt()(11)
    second.gate = verdict_of(second, stored=[*nights(peak_mb=100), first])
    assert f"Known, complete since run {first.run_id}: the whole run" in markdown.render(second)


def test_a_verdict_names_phones_as_people_do():
    first, second = (spoilt(slower(20, device_name="Pixel 8"), device="shiba:34")(night) for night in (10, 11))
    second.gate = verdict = verdict_of(second, stored=[*nights(peak_mb=100), first])
    assert "net / cpu on Pixel 8 (shiba:34): " in verdict.summary
    assert verdict.checks[0].message == "The run is incomplete on Pixel 8 (shiba:34): Job 11 went wrong."
    assert (verdict.cells[0].device, verdict.cells[0].device_name) == ("shiba:34", "Pixel 8")
    report = markdown.render(second).replace("\\", "")
    assert "Known, latency" in report and "shiba:34" not in report.replace("Pixel 8 (shiba:34)", "")


def test_another_workflows_run_silences_no_alert():
    def of(workflow, night):
        return run(slower(20), night=night, selection=Selection(device_set="pixel-set", workflow=workflow))

    stored = [*nights(peak_mb=100), of("laptop", 10)]
    first = verdict_of(of("nightly", 11), stored=stored)
    assert (first.failure, check(first, "latency").since.run_id) == ("new", stored[-1].run_id)
    assert verdict_of(of("nightly", 13), stored=[*stored, of("nightly", 11), of("laptop", 12)]).failure == "known"


def test_a_workflow_is_one_job_on_one_branch_under_the_same_rules():
    def of(branch="main", job="nightly", gated=True, run_id="1", **settings):
        environ = {"GITHUB_WORKFLOW": job, "GITHUB_RUN_ID": run_id}
        policy = GatePolicy(suite=GateSettings(**settings))
        return workflow_id(Selection(device_set="set", branch=branch), policy, environ, gated=gated)

    assert of() == of(run_id="2")
    assert len({of(), of(branch="other"), of(job="release"), of(gated=False), of(max_median_ms=3)}) == 5


def test_a_night_without_the_baseline_model_makes_no_failure_new_again():
    assert failures(slower(0, load_ms=110), good(load_ms=110, conditions=CHANGED), max_load_ms=100) == "new known"
    assert failures(slower(0, load_ms=110), good(load_ms=140, conditions=CHANGED), max_load_ms=100) == "new new"


def test_each_change_against_its_own_parent_is_new():
    second = cell(29, peak_mb=100, conditions={"model_sha256": "e" * 64})
    second.pairs = jobs(20, 20, 20, baseline_sha256="d" * 64, peaks_mb=(100, 100))
    assert failures(slower(20), second) == "new new"


def test_stored_verdicts_are_not_read_and_the_checkpoint_changes_nothing(project):
    earlier = [*nights(peak_mb=100), *(run(slower(20), night=night) for night in range(10, 22))]
    for results in earlier:
        results.gate = Verdict(outcome="pass", summary="", cells=[])
    first_bad = save(*earlier)[6]
    for _ in ("cold", "warm"):
        verdict = gate_run(run(slower(20)), GatePolicy(), Project.of(Store.at(), None))
        assert (verdict.outcome, verdict.failure) == ("regression", "known")
        assert check(verdict, "latency").since.run_id == first_bad


def test_every_report_says_which():
    first = run(slower(20), night=10, git_commit="1a2b3c4d" * 5)
    tonight = run(slower(20, peak_mb=150))
    tonight.gate = verdict_of(tonight, stored=[*nights(peak_mb=100), first])
    for text in (
        terminal.render(tonight, stored=False),
        junit.render(tonight),
        markdown.render(tonight).replace("\\", ""),
    ):
        assert f"Known, latency since run {first.run_id} at commit 1a2b3c4d" in text
        assert "New, memory_growth" in text
    assert "Some of the failures are new." in terminal.render(tonight, stored=False)
    assert next(csv.DictReader(spreadsheet.render_cells(tonight).splitlines()))["failure"] == "new"
