"""Every key of the configuration says here how a branch that changes it is judged. A new one fails until it does."""

import copy
import shutil

import numpy as np
import pytest

from dgcloud import api
from dgcloud.errors import UsageError
from dgcloud.gate.base_rules import rule_changes
from dgcloud.gate.summary import summarise
from dgcloud.schema.acceptance import Signature
from dgcloud.schema.marks import CHECK, JUDGING, WORK, marks_in
from dgcloud.schema.policy import GateSettings
from dgcloud.store.pin import pin_runs
from dgcloud.store.project import Project
from dgcloud.store.runs import Store
from dgcloud.suite.config.reading import load_config
from dgcloud.suite.config.tables import ConfigFile
from dgcloud.suite.models import inspection, preflight
from tests.support import needs
from tests.support.fields import assert_lists_each_once, paths_in
from tests.support.language import gguf_models, litertlm_bundles, llama_builds
from tests.support.language.decoders import WIDTH
from tests.support.probes import NearProbe
from tests.support.repository import Repository
from tests.support.runs.branches import SDK, Branch, Retrain, write_files
from tests.support.runs.key_edits import (
    ALLOWED,
    BUILD_KEYS,
    FEATURE_KEYS,
    GOLDEN,
    HASH_KEYS,
    HISTORY_KEYS,
    IDLE_KEYS,
    LABELLED,
    LAUNCH_KEYS,
    LOOP_KEYS,
    NESTED_RULE_KEYS,
    OTHER_KEYS,
    RETRAINED,
    RULE_KEYS,
    SHORT_PROMPT,
    SLOWER,
    TWO_DEVICES,
    UNSUPPORTED_KEYS,
    WORK_KEYS,
    Edit,
    model,
)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    write_files(folder)
    git = Repository(folder)
    git.commit()
    # The rest makes it quicker to copy and to commit to.
    git("config", "maintenance.auto", "false")
    git("gc", "--quiet")
    shutil.rmtree(folder / ".git/hooks")
    return git


@pytest.fixture
def branch(template, project, tmp_path_factory, monkeypatch):
    """Runtimes run in this process, and torch, which is slow to import, counts as not installed."""
    monkeypatch.setattr(preflight, "Probe", lambda *_: NearProbe(tmp_path_factory.mktemp("probe")))
    for module in (preflight, inspection):
        monkeypatch.setattr(module, "is_installed", lambda runtime: runtime != "pytorch")
    git = copy.copy(template)
    git.folder = shutil.copytree(template.folder, project, dirs_exist_ok=True)
    return Branch(git)


def make(branch, key, edit):
    """Returns the fingerprints on main."""
    branch.configure(edit.given | {key: edit.before})
    before = branch.fingerprints()
    branch.start(edit.given | {key: edit.after})
    return before


def states(planned):
    return {facts.baseline.state for facts in planned.facts.values()}


def is_listed(key, changes):
    table = "models" if key.startswith("models.") else key.partition(".")[0]
    listed = [change.key.split(".") for change in changes]
    return any(names[0] == table and key.rpartition(".")[2] in names for names in listed)


def assert_passes_and_lists(branch, key):
    verdict = branch.submit().gate
    assert verdict.outcome == "pass", verdict.summary
    assert is_listed(key, verdict.rule_changes), verdict.rule_changes


def assert_held_until_accepted(branch, code):
    results = branch.submit()
    assert api.exit_code(results) == code, results.gate.summary
    assert results.gate.accept_command == 'dgcloud accept net --reason "..."'
    by_its_own_rules = branch.gate(results.model_copy(update={"base_rules": None}))
    assert by_its_own_rules.outcome == "pass", by_its_own_rules.summary
    api.accept("net", reason="Meant", by="Test", project=branch.folder)
    assert branch.gate(results).outcome == "pass"


def test_every_key_is_listed_once():
    listed = [*WORK_KEYS, *RULE_KEYS, *NESTED_RULE_KEYS, *IDLE_KEYS, *UNSUPPORTED_KEYS, *HISTORY_KEYS, *OTHER_KEYS]
    assert_lists_each_once([*listed, *BUILD_KEYS, *HASH_KEYS, *FEATURE_KEYS, *LAUNCH_KEYS], paths_in(ConfigFile))


@pytest.mark.parametrize("key", WORK_KEYS)
def test_other_work_takes_turns_with_the_old_and_needs_its_own_acceptance(branch, key):
    before = make(branch, key, WORK_KEYS[key])
    assert states(branch.plan()) == {"paired"}
    assert branch.fingerprints() != before


@pytest.mark.parametrize("key", BUILD_KEYS)
def test_another_build_of_llama_cpp_takes_turns_with_the_old_and_needs_its_own_acceptance(branch, key):
    is_for_phones = key == "runtimes.archive"
    build = llama_builds.archive if is_for_phones else llama_builds.host_build
    gguf_models.llama(branch.folder / "net.gguf")
    branch.git("add", "net.gguf")
    edit = Edit(str(build(llama_builds.OLD)), str(build()), model("net.gguf", preflight=False))
    before = make(branch, key, edit)
    assert states(branch.plan(for_phones=is_for_phones)) == {"paired"}
    assert branch.fingerprints() != before


@pytest.mark.parametrize("key", RULE_KEYS)
def test_a_loosened_rule_is_listed_passes_alone_and_lets_nothing_through(branch, key):
    edit = RULE_KEYS[key]
    make(branch, key, edit)
    assert_passes_and_lists(branch, key)
    branch.retrain(edit.bad)
    assert_held_until_accepted(branch, edit.code)


@pytest.mark.parametrize("key", NESTED_RULE_KEYS)
def test_a_rule_loosened_in_a_nested_table_is_listed_and_the_old_one_is_planned(branch, key):
    edit = NESTED_RULE_KEYS[key]
    make(branch, key, edit)
    if ".outputs." in key:
        branch.retrain(edit.bad)
    rules = branch.plan().base_rules
    assert is_listed(key, rule_changes(rules, load_config(None, branch.folder).gate_policy()))
    name = key.rpartition(".")[2]
    if ".outputs." in key:
        assert [check.outcome for check in rules.checks["net"]] == [{1: "regression", 5: "inconclusive"}[edit.code]]
    elif ".timing." in key:
        assert rules.shortened == {"net": [f"models.net.timing.{name}"]}
    else:
        before = getattr(GateSettings(), name) if edit.before is None else edit.before
        assert getattr(rules.policy.on_set("net", "set"), name) == before


@pytest.mark.parametrize("key", IDLE_KEYS)
def test_a_key_that_alters_no_work_changes_no_case(branch, key):
    before = make(branch, key, IDLE_KEYS[key])
    assert states(branch.plan()) == {"unchanged"}
    assert branch.fingerprints() == before


@pytest.mark.parametrize("table", dict.fromkeys(key.partition(".")[0] for key in IDLE_KEYS))
def test_such_keys_hide_no_slow_down_even_together(branch, table):
    edits = {key: edit for key, edit in IDLE_KEYS.items() if key.startswith(f"{table}.")}
    branch.configure({key: edit.before for key, edit in edits.items()})
    branch.start({key: edit.after for key, edit in edits.items()})
    branch.retrain(SLOWER)
    results = branch.submit()
    assert api.exit_code(results) == max(edit.code for edit in edits.values()), results.gate.summary
    assert results.gate.cells[0].change.percent == pytest.approx(200, abs=5)
    assert branch.gate(api.load(project=branch.folder)) == results.gate


@pytest.mark.parametrize("key", ["seed", "models.seed", "timing.run_delay", *LOOP_KEYS])
def test_other_inputs_or_fewer_samples_hide_no_slow_down(branch, key):
    make(branch, key, (WORK_KEYS | LOOP_KEYS)[key])
    branch.retrain(SLOWER)
    assert api.exit_code(branch.submit()) == 1


def test_a_shorter_loop_that_still_shows_a_tail_needs_no_acceptance(branch):
    make(branch, "timing.num_runs", Edit(50, 20))
    branch.retrain(RETRAINED)
    assert branch.submit().gate.outcome == "pass"


def test_a_later_min_sdk_that_every_phone_has_needs_no_acceptance(branch):
    make(branch, "models.min_sdk", Edit(None, SDK))
    branch.retrain(RETRAINED)
    assert branch.submit().gate.outcome == "pass"


def test_a_tolerance_that_this_computer_shows_to_matter_is_a_regression(branch):
    make(branch, "models.atol", Edit(0.001, 1000, GOLDEN))
    branch.retrain(RETRAINED)
    assert_held_until_accepted(branch, 1)


@pytest.mark.parametrize("key", HISTORY_KEYS)
def test_a_raised_history_limit_does_not_get_a_change_past_the_pin(branch, key):
    given = {"gate.tolerance_percent": 20, "gate.limit_percent": 20}
    branch.configure(given)
    pinned = summarise(branch.submit(against=None), "")
    signature = Signature(accepted_at="2026-01-01T00:00:00+00:00")
    pin_runs(Project.of(Store.at(branch.folder), None), [pinned] * 5, signature)
    branch.git("add", "dgcloud-baseline.json")
    branch.retrain(Retrain(slowness=1.1), seed=2)

    make(branch, key, Edit(None, 50, given))
    assert_passes_and_lists(branch, key)
    branch.retrain(Retrain(slowness=1.205))
    assert_held_until_accepted(branch, 5)


@pytest.mark.parametrize("key", UNSUPPORTED_KEYS)
def test_allowing_unsupported_cells_does_not_excuse_a_model_that_stops_running(branch, key):
    make(branch, key, Edit(None, True, TWO_DEVICES))
    assert_passes_and_lists(branch, key)
    branch.retrain(Retrain(runs_on_older_phones=False))
    assert_held_until_accepted(branch, 4)


@pytest.mark.parametrize("key", UNSUPPORTED_KEYS)
def test_allowing_a_scenario_that_the_runtime_lacks_passes_alone(branch, key):
    make(branch, key, Edit(None, True, {"models.scenarios": ["mine", "dsp_hexagon"]}))
    assert branch.submit().gate.outcome == "pass"
    branch.retrain(RETRAINED)
    assert_held_until_accepted(branch, 5)


@pytest.mark.parametrize("scenarios", [["mine"], ["mine", "cpu_2threads"]], ids=["its only one", "one of two"])
def test_a_scenario_that_can_no_longer_run_counts_as_dropped(branch, scenarios):
    branch.other_entries = [{"file": "other.onnx"}]
    make(branch, "scenarios.backend", Edit(None, "hexagon", ALLOWED | {"models.scenarios": scenarios}))
    assert_passes_and_lists(branch, "models.scenarios")
    branch.retrain(RETRAINED)
    assert_held_until_accepted(branch, 5)


def test_other_samples_with_their_labels_need_no_acceptance(branch):
    branch.configure(LABELLED)
    branch.start({"models.dataset.inputs.file": "twos.npy", "models.dataset.labels": "other_number.txt"})
    branch.retrain(RETRAINED)
    verdict = branch.submit().gate
    assert verdict.outcome == "pass" and not verdict.rule_changes


def test_a_head_size_that_is_not_the_models_is_refused(branch):
    make(branch, "models.generate.head_size", Edit(WIDTH, 2 * WIDTH, SHORT_PROMPT | model("genai/decoder.onnx")))
    with pytest.raises(UsageError, match=r"genai/decoder\.onnx"):
        branch.plan()


def test_a_key_is_judged_as_its_mark_says():
    marks = {".".join(keys): mark for keys, mark in marks_in(ConfigFile).items()}
    assert {key for key in marks if marks[key] is WORK} - {*WORK_KEYS, *BUILD_KEYS} == {"models.generate.head_size"}
    assert {key for key in IDLE_KEYS if marks.get(key) in (CHECK, JUDGING)} == {"models.baseline"}
    assert {key for key in WORK_KEYS if marks[key] is not WORK} == {"runtimes.abis"}


def test_stating_the_order_of_labels_changes_no_case(branch):
    before = make(branch, "models.dataset.in_number_order", Edit(None, True, LABELLED))
    assert states(branch.plan()) == {"unchanged"}
    assert branch.fingerprints() == before


@pytest.mark.parametrize("how", ["deleted", "swapped", "steps", "renumbered"])
def test_dropping_or_renumbering_labelled_samples_is_listed(branch, how):
    for name, source in {"0/a.npy": "ones.npy", "1/b.npy": "twos.npy"}.items():
        (branch.folder / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(branch.folder / source, branch.folder / "val" / name)
    branch.git("add", "val")
    given = {"models.dataset.inputs.file": "val"}
    if how == "renumbered":
        make(branch, "models.dataset.classes", Edit(None, list(map(str, reversed(range(16)))), given))
    else:
        make(branch, "models.dataset.steps", Edit(None, 1 if how == "steps" else None, given))
    if how in ("deleted", "swapped"):
        branch.git("rm", "val/1/b.npy")
    if how == "swapped":
        (branch.folder / "val/1").mkdir()
        np.save(branch.folder / "val/1/c.npy", 3 * np.load(branch.folder / "ones.npy"))
        branch.git("add", "val")
    branch.retrain(RETRAINED)
    assert_held_until_accepted(branch, 5)


@pytest.mark.parametrize(("labels", "code"), [("0\n1\n0\n", 0), ("1\n0\n0\n", 5)])
def test_a_new_sample_does_not_hide_new_labels_for_the_others(branch, labels, code):
    rows = np.concatenate([scale * np.load(branch.folder / "ones.npy") for scale in (1, 2, 3)])
    np.save(branch.folder / "two.npy", rows[:2])
    np.save(branch.folder / "three.npy", rows)
    (branch.folder / "two.txt").write_text("0\n1\n")
    (branch.folder / "three.txt").write_text(labels)
    branch.git("add", "two.npy", "two.txt", "three.npy", "three.txt")
    branch.configure({"models.dataset.inputs.file": "two.npy", "models.dataset.labels": "two.txt"})
    branch.start({"models.dataset.inputs.file": "three.npy", "models.dataset.labels": "three.txt"})
    branch.retrain(RETRAINED)
    assert api.exit_code(branch.submit()) == code


def test_another_threshold_is_listed(branch):
    given = model("one_score.onnx") | {"models.dataset.inputs.file": "ones.npy", "models.evaluator.kind": "top_k"}
    (branch.folder / "number.txt").write_text("1\n")
    key = "models.evaluator.threshold"
    make(branch, key, Edit(None, 0.9, given | LABELLED))
    assert_passes_and_lists(branch, key)


@pytest.mark.parametrize("is_moved", [True, False])
def test_class_folders_are_labels_like_any_other(branch, is_moved):
    """The branch moves a sample to another class, or stops scoring. The samples keep their order."""
    for name, source in {"0/a.npy": "ones.npy", "0/b.npy": "twos.npy", "1/c.npy": "golden.npy"}.items():
        (branch.folder / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(branch.folder / source, branch.folder / "val" / name)
    branch.git("add", "val")
    make(branch, "models.dataset.inputs.file", Edit("val", "val" if is_moved else "val/*/*"))
    if is_moved:
        branch.git("mv", "val/0/b.npy", "val/1/b.npy")
    assert_passes_and_lists(branch, "models.dataset.labels")
    branch.retrain(RETRAINED)
    assert_held_until_accepted(branch, 5)


@pytest.mark.parametrize(
    ("key", "before", "after"),
    [
        ("models.file", "chat.litertlm", "other.litertlm"),
        ("models.generate.prompt", "t5 t17", "t5 t18"),
        ("models.generate.new_tokens", 8, 9),
        ("scenarios.num_threads", 1, 2),
    ],
)
def test_a_bundles_other_work_takes_turns_with_the_old_and_needs_its_own_acceptance(branch, key, before, after):
    needs.modules("litert_lm_builder")
    litertlm_bundles.bundle(branch.folder / "chat.litertlm")
    litertlm_bundles.bundle(branch.folder / "other.litertlm", seed=1)
    branch.git.commit()
    fingerprints = make(branch, key, Edit(before, after, {"models.file": "chat.litertlm", "models.preflight": False}))
    assert states(branch.plan()) == {"paired"}
    assert branch.fingerprints() != fingerprints
