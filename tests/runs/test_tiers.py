"""Device sets with a gate of their own, and models that run on only some sets."""

import hashlib
import re

import pytest
import tomli_w

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.runs.pinning import accept_runs
from dgcloud.runs.submit import Submission, dry_run, submit
from dgcloud.schema.acceptance import Signature
from dgcloud.store.runs import Store
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.config.scenarios import scenarios_of
from dgcloud.suite.models import preflight
from dgcloud.suite.request import SuiteRequest
from tests.support.clocks import FakeClock
from tests.support.models import onnx_model
from tests.support.probes import NearProbe
from tests.support.repository import Repository
from tests.support.runs.branches import AnyFarm, Phone, Retrain
from tests.support.runs.fakes import quick_services

BOTH = ("high", "low")


class TieredPhone(Phone):
    """A model takes 4 ms on p1 and 12 ms on any other."""

    def time_ms(self, device, case, role, side):
        return super().time_ms(device, case, role, side) * (1 if device == "p1" else 3)


def device_set(*devices, **gate):
    return {"farm": "firebase", "devices": list(devices)} | ({"gate": gate} if gate else {})


class Tiers:
    def __init__(self, folder):
        self.folder, self.phone, self.clock = folder, TieredPhone(), FakeClock()
        self.git = Repository(folder)
        onnx_model(folder / "small.onnx")
        onnx_model(folder / "large.onnx", seed=5)

    def configure(self, gate=None, small=None, large=None, **sets):
        """By default a model may take 5 ms, or 15 ms on `low`."""
        sets = {"high": device_set("p1"), "low": device_set("p2", max_median_ms=15)} | sets
        config = {
            "gate": {"max_median_ms": 5} if gate is None else gate,
            "timing": {"num_runs": 20, "min_secs": 0, "paired_blocks": 6},
            "devices": {name: each for name, each in sets.items() if each},
            "models": [{"file": "small.onnx"} | (small or {}), {"file": "large.onnx"} | (large or {})],
        }
        (self.folder / "dgcloud.toml").write_text(tomli_w.dumps(config))

    def branch(self):
        self.git.commit()
        self.git("switch", "--create", "change")

    def retrain(self, name="large", **keys):
        path = onnx_model(self.folder / f"{name}.onnx", seed=7)
        self.phone.retrains[hashlib.sha256(path.read_bytes()).hexdigest()] = Retrain(**keys)

    def submit(self, devices=BOTH, *, run=submit, changed_only=False, libraries=None, **request):
        self.clock.sleep(86_400)
        self.farm = AnyFarm(self.phone, phases=["ended"])
        services = quick_services(self.folder / "apks", open_farm=lambda name, context: self.farm, clock=self.clock)
        options = {"gate": libraries is None, "changed_only": changed_only, "libraries": libraries}
        return run(Submission(SuiteRequest(cwd=self.folder, **request), devices, **options), services)

    def gate(self, results):
        return api.gate(results, project=self.folder)

    def accept(self, *models):
        api.accept(*models, reason="Meant", by="Test", project=self.folder)


@pytest.fixture
def tiers(project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(preflight, "Probe", lambda *_: NearProbe(tmp_path_factory.mktemp("probe")))
    tiers = Tiers(project)
    tiers.configure()
    return tiers


def over_budget(verdict):
    return {(cell.model, cell.device) for cell in verdict.cells if cell.outcome == "regression"}


def cells(results):
    return {(result.model, result.device) for result in results.results}


def changes(results):
    return [(change.key, change.before, change.after) for change in results.gate.rule_changes]


def test_each_set_is_held_to_its_own_gate_now_and_when_judged_again(tiers):
    results = tiers.submit(["high", "LOW"])
    assert results.gate.outcome == "pass", results.gate.summary
    assert [result.device_sets for result in results.results] == [["high"], ["high"], ["low"], ["low"]]
    on_p2 = {("small", "p2"), ("large", "p2")}

    tiers.configure(low=device_set("p2", max_median_ms=10))
    assert over_budget(tiers.gate(results)) == on_p2
    tiers.configure(low=None, renamed=device_set("p2", max_median_ms=15))
    assert tiers.gate(results).outcome == "pass"
    tiers.configure(low=None)
    assert over_budget(tiers.gate(results)) == on_p2
    tiers.configure(high=device_set("p1", "p2"), low=device_set("p3", max_median_ms=15))
    assert over_budget(tiers.gate(results)) == on_p2

    tiers.configure()
    for result in results.results:  # As an earlier release stored them.
        result.device_sets = []
    assert tiers.gate(results).outcome == "pass"


@pytest.mark.parametrize("names", [["all", "low"], ["low", "all"]])
def test_a_device_in_two_sets_is_measured_once_and_must_pass_for_both(tiers, names):
    tiers.configure(all=device_set("p1", "p2"), large={"devices": ["low"]})
    results = tiers.submit(names)
    assert sorted((result.model, result.device) for result in results.results) == [
        ("large", "p2"),
        ("small", "p1"),
        ("small", "p2"),
    ]
    assert over_budget(results.gate) == {("small", "p2")}
    assert tiers.submit(["low"]).gate.outcome != "regression"


def test_a_threshold_on_one_set_does_not_replace_another_sets_check(tiers):
    sets = {"high": device_set("p1", min_snr_db=-10), "low": device_set("p1", min_cosine=-1, max_top1_drop=0.5)}
    tiers.configure(gate={}, plain=device_set("p1"), **sets)
    tiers.branch()
    tiers.retrain(top_1=0.7)
    assert tiers.submit(["low"], against="main").gate.outcome == "pass"
    assert over_budget(tiers.submit(["low", "plain"], against="main").gate) == {("large", "p1")}


@pytest.mark.parametrize(
    ("own", "on_low"),
    [({"max_median_ms": 5}, 5), ({"max_median_ms": 100}, 15), ({"max_memory_mb": 100}, 15)],
    ids=["tighter", "looser", "another key"],
)
def test_where_a_model_and_a_set_state_a_key_the_stricter_holds(tiers, own, on_low):
    tiers.configure(large={"gate": own})
    assert load_config(None, tiers.folder).gate_policy().on_set("large", "low").max_median_ms == on_low


def test_a_limited_model_is_neither_run_nor_paid_for_elsewhere(tiers):
    whole = tiers.submit(run=dry_run)
    tiers.configure(large={"devices": ["high"]})
    limited = tiers.submit(run=dry_run)
    assert (whole.cells, limited.cells) == (4, 3)
    assert [job.cases for job in limited.jobs] == [2, 1]

    results = tiers.submit()
    assert results.complete and cells(results) == {("small", "p1"), ("large", "p1"), ("small", "p2")}
    assert cells(tiers.submit(["low"])) == {("small", "p2")}
    assert cells(tiers.submit(filter="large")) == {("large", "p1")}


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"large": {"devices": ["hihg"]}}, {}, r"devices.*no device set 'hihg'"),
        ({"large": {"devices": []}}, {}, r"devices cannot be"),
        ({"low": device_set("p2", max_medain_ms=1)}, {}, r"devices\.low\.gate\.max_medain_ms"),
        ({"low": device_set("p2", tolerance_percent=30)}, {}, r"devices\.low\.gate: tolerance_percent"),
        ({"low": device_set("p2", tolerance_percent=5), "large": {"gate": {"detect_percent": 4}}}, {}, "devices.low"),
        ({"large": {"devices": ["high"]}}, {"devices": ["low"], "models": ["small", "large"]}, "large to high"),
        ({"large": {"devices": ["high"]}, "small": {"devices": ["high"]}}, {}, "does not run on low"),
        ({"small": {"devices": ["high"]}}, {"libraries": []}, "takes turns with small"),
    ],
)
def test_bad_tiers_are_refused_before_any_job(tiers, keys, options, message):
    tiers.configure(**keys)
    with pytest.raises(UsageError, match=message):
        tiers.submit(**options)
    assert not tiers.farm.jobs


LOOSER = {
    "raised": {"low": device_set("p2", tolerance_percent=9, max_median_ms=20)},
    "deleted": {"low": device_set("p2")},
    "renamed": {"low": None, "cheap": device_set("p2", tolerance_percent=9, max_median_ms=20)},
    "moved": {"low": device_set("p3", max_median_ms=12.2), "cheap": device_set("p2", max_median_ms=20)},
}


@pytest.mark.parametrize("how", LOOSER)
def test_a_loosened_set_is_listed_passes_alone_and_lets_nothing_through(tiers, how):
    gate = {"tolerance_percent": 9}
    tiers.configure(gate, low=device_set("p2", max_median_ms=12.2))
    tiers.branch()
    tiers.configure(gate, **LOOSER[how])
    name = "cheap" if "cheap" in LOOSER[how] else "low"
    alone = tiers.submit([name], against="main")
    assert alone.gate.outcome == "pass"
    assert changes(alone) == [(f"devices.{name}.gate.max_median_ms", 12.2, None if how == "deleted" else 20)]

    tiers.retrain(slowness=1.05)
    results = tiers.submit([name], against="main")
    assert over_budget(results.gate) == {("large", "p2")}
    assert "By the rules of main" in results.gate.summary
    tiers.accept("large")
    assert tiers.gate(results).outcome == "pass"


def test_a_set_that_lists_no_devices_is_followed_by_its_farm(tiers):
    def selection(most_ms):
        return {"farm": "appcenter", "selection": "team/phones", "gate": {"max_median_ms": most_ms}}

    gate = {"tolerance_percent": 9}
    tiers.configure(gate, low=selection(4.1))
    tiers.branch()
    tiers.retrain(slowness=1.05)
    for most_ms, listed in ((4.1, []), (20, [("devices.cheap.gate.max_median_ms", 4.1, 20)])):
        tiers.configure(gate, low=None, cheap=selection(most_ms))
        results = tiers.submit(["cheap"], against="main")
        assert over_budget(results.gate) == {("large", "p1")}
        assert changes(results) == listed


def test_a_new_name_alone_loosens_nothing(tiers):
    tiers.configure(large={"devices": ["low"]})
    tiers.branch()
    tiers.configure(large={"devices": ["cheap"]}, low=None, cheap=device_set("p2", max_median_ms=15))
    tiers.retrain()
    results = tiers.submit(["cheap"], against="main")
    assert results.gate.outcome == "pass" and not changes(results)


@pytest.mark.parametrize("changed_only", [False, True])
@pytest.mark.parametrize("names", [BOTH, ["low"]])
def test_taking_a_model_off_a_set_is_listed_passes_alone_and_holds_its_change(tiers, names, changed_only):
    tiers.submit(names)
    tiers.branch()
    tiers.configure(large={"devices": ["high"]})
    alone = tiers.submit(names, against="main", changed_only=changed_only)
    assert alone.gate.outcome == "pass", alone.gate.summary
    assert changes(alone) == [("models.large.devices", "every set", "high (p1)")]

    tiers.retrain()
    results = tiers.submit(names, against="main", changed_only=changed_only)
    assert results.gate.outcome == "inconclusive"
    assert results.gate.accept_command == 'dgcloud accept large --reason "..."'
    tiers.accept("large")
    assert tiers.gate(results).outcome == "pass"


def test_moving_a_phone_to_a_set_without_the_model_takes_the_model_off_it(tiers):
    keys = {"gate": {}, "large": {"devices": ["high"]}}
    tiers.configure(high=device_set("p1", "p3"), **keys)
    tiers.branch()
    tiers.configure(low=device_set("p2", "p3", max_median_ms=15), **keys)
    tiers.retrain()
    results = tiers.submit(["low"], against="main")
    assert results.gate.outcome == "inconclusive"
    assert ("models.large.devices", "high (p1, p3)", "high (p1)") in changes(results)


def test_a_model_that_joins_a_set_is_measured_there_even_with_changed_only(tiers):
    low = device_set("p2", max_median_ms=10)
    tiers.configure(large={"devices": ["high"]}, low=low)
    tiers.branch()
    tiers.configure(low=low)
    assert over_budget(tiers.submit(against="main", changed_only=True).gate) == {("large", "p2")}


def test_a_pinned_cell_cannot_leave_its_set_unseen(tiers):
    run_id = tiers.submit().run_id
    signature = Signature(accepted_at="2026-01-01T00:00:00+00:00")
    accept_runs(Store.at(tiers.folder), [run_id], signature, quick_services(tiers.folder).progress)
    tiers.configure(large={"devices": ["high"]})
    verdict = tiers.submit().gate
    assert verdict.outcome == "incomplete" and "large / cpu_1thread on Phone 2 (p2)" in verdict.summary


def test_a_comparison_runs_each_side_on_its_own_sets_and_names_the_model_everywhere(tiers):
    tiers.configure(small={"scenarios": ["cpu_1thread", "cpu_3threads"]}, large={"devices": ["high"]})
    results = tiers.submit(libraries=[])
    assert [side.device for side in results.comparison] == ["p1", "p1", "p1", "p2", "p2"]
    assert [side.device for side in results.comparison if side.recommended] == ["p1", "p2"]
    assert re.search(r"Phone 2 \(p2\) +small / cpu_", api.report(results, "text", project=tiers.folder))


def test_a_scenarios_name_may_carry_any_number_of_threads(project):
    (project / "dgcloud.toml").write_text('[scenarios.cpu_8threads]\nbackend = "xnnpack"\nnum_threads = 7\n')
    scenarios = scenarios_of(load_config(None, project))
    names = ["cpu_3threads", "XNNPACK-06threads", "cpu_1threads", "cpu_1thread", "cpu_8threads", "cpu_08thread"]
    assert [(each.name, each.backend, each.num_threads) for each in scenarios.pick(names, "--scenario")] == [
        ("cpu_3threads", "cpu", 3),
        ("xnnpack_6threads", "xnnpack", 6),
        ("cpu_1thread", "cpu", 1),
        ("cpu_8threads", "xnnpack", 7),
    ]
    assert scenarios.named("cpu_5threads").num_threads == 5
    for name in ("cpu_0threads", "cpu_257threads"):
        with pytest.raises(UsageError, match="threads"):
            scenarios.pick([name], "--scenario")
