"""Which earlier runs may be a baseline.

No stored verdict is used: each run is judged again, in order, against the runs admitted before it. A changed model gets
in only by passing or by an acceptance, so that time alone accepts nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from dgcloud.gate.baselines import MIN_RUNS, Baselines
from dgcloud.gate.cell_history import CellHistory, PastRun, State
from dgcloud.gate.checks.findings import Evidence, Finding
from dgcloud.gate.checks.table import CheckSpec
from dgcloud.gate.following import follow_absent_cells, follow_cell, follow_pass, follow_run
from dgcloud.gate.judge import Judgement
from dgcloud.gate.past import Past, RunContext
from dgcloud.gate.streaks import Streaks
from dgcloud.gate.tiers import judge_on_sets, settings_of
from dgcloud.schema.cells import CellKey
from dgcloud.schema.pin import PinnedSet
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.summary import CellSummary, RunSummary
from dgcloud.schema.sweeps import plain_name


@dataclass
class _Entry:
    history: CellHistory
    run: PastRun
    is_changed: bool = False
    is_accepted: bool = False
    is_new_level: bool = False
    """The runs before it are no longer its baseline."""
    is_repeat: bool = False
    """A streak vouched for it, so it was not judged."""


def add_runs(
    past: Past,
    runs: Iterable[RunSummary],
    policy: GatePolicy,
    *,
    are_named: bool = False,
    pinned_runs: Collection[str] = (),
) -> Past:
    """Adds `runs` to `past.stored`. They are oldest first, and later than any added before.

    Runs that the user named are no history: all that are not seen to fail count, however old.
    """
    ledger = past.stored
    restarts = _restarts(past.pinned)
    streaks = Streaks()
    for run in runs:
        context = RunContext(run, past)
        is_pinned = run.run_id in pinned_runs or any(run.run_id in pinned.runs for pinned in past.pinned)
        for entries in _rounds(context):
            judged = []
            for cell, history in entries:
                restart = restarts and (restarts.get(cell.key) or restarts.get(cell.label))
                entry = _Entry(history, PastRun.of(cell, run))
                streak = None if are_named else streaks.take(cell, context)
                if is_pinned:
                    all_settings = settings_of(cell, policy)
                    judgement = judge_on_sets(cell, context.baselines(cell, history), all_settings)
                    follow_cell(context, cell, all_settings[0], own=judgement, strict=judgement)
                    entry.run.has_passed = True
                    entry.is_new_level = history.is_changed(cell)
                elif restart and restart.supersedes(run.run_id, run.created_at):
                    entry.run.state = "wrong" if cell.wrong else "superseded"
                    ledger.failures.of(cell).last_measured = run.mark
                elif streak and streak.vouches_for(cell):
                    history.share_work_with(cell)
                    entry.is_repeat, entry.is_accepted, entry.run.has_passed = True, streak.is_accepted, True
                    follow_pass(context, cell)
                    streaks.keep(streak, entry.run)
                else:
                    all_settings = settings_of(cell, policy)
                    passed_against = _judge(entry, context, all_settings, are_named=are_named)
                    if streak and passed_against:
                        streaks.keep(streak, entry.run)
                        streak.learn(passed_against, all_settings)
                judged.append(entry)
            _hold_out_together(judged)
            for entry in judged:
                ledger.keep(entry.history).add(
                    entry.run, is_new_level=entry.is_new_level, is_accepted=entry.is_accepted
                )
                if not (are_named or entry.is_repeat):
                    entry.history.follow_improvement(settings_of(entry.run.cell, policy)[0])
                if not are_named:
                    entry.history.forget_oldest(was_full=entry.is_repeat)
        follow_absent_cells(context)
        follow_run(context)
        ledger.add_roster(run)
        for cell in run.cells:
            ledger.biases.add(cell)
    return past


def _rounds(context: RunContext) -> Iterable[list[tuple[CellSummary, CellHistory]]]:
    """The run's cells with their histories. An import's repeats of one name come one to a round."""
    for place in range(max(map(len, context.by_key.values()), default=0)):
        cells = [namesakes[place] for namesakes in context.by_key.values() if place < len(namesakes)]
        entries = [(cell, context.history_of(cell)) for cell in cells]
        yield [(cell, history) for cell, history in entries if not history.has_copy_of(cell)]


def _judge(
    entry: _Entry, context: RunContext, all_settings: Sequence[GateSettings], *, are_named: bool
) -> Baselines | None:
    """Gives the baselines, if the run passed against them with no need of an acceptance."""
    cell, history = entry.run.cell, entry.history
    latest = history.latest(cell)
    # A run may have passed against anything. What counts here is how it stands to the version that last passed.
    met_the_latest = latest is None or (cell.pair is not None and cell.pair.baseline.is_same_model_as(latest))
    met_the_latest |= cell.match is not None and cell.match.standing == "accepted"
    is_self_paired = cell.pair is not None and cell.pair.is_self
    baselines = context.baselines(cell, history, with_history=is_self_paired or not met_the_latest)
    own = judgement = judge_on_sets(cell, baselines, all_settings)
    if judgement.outcome != "pass":
        own_baselines = context.baselines(cell, history)
        if len(own_baselines.compared) < len(baselines.compared):
            own = judge_on_sets(cell, own_baselines, all_settings)
    follow_cell(context, cell, all_settings[0], own=own, strict=judgement)
    entry.is_accepted = baselines.acceptance is not None
    is_held = cell.match is not None and cell.match.chosen and cell.match.state == "not_comparable"
    entry.is_changed = history.is_changed(cell) or bool(baselines.replaced) or is_held
    against = [(check, finding) for check, finding in judgement.findings if finding.outcome != "pass"]
    against = [(check, finding) for check, finding in against if _tells(check, baselines, all_settings)]

    entry.run.state = _state(cell, against, is_changed=entry.is_changed and not are_named)
    if entry.run.state == "admitted" and cell.status == "ok" and not against:
        entry.run.has_passed = not (cell.is_unchanged_since_base and latest is None)
        entry.is_new_level = _is_new_level(entry, judgement)
    return baselines if judgement.outcome == "pass" and not judgement.was_waived and entry.run.is_baseline else None


def _state(cell: CellSummary, against: Sequence[tuple[CheckSpec, Finding]], *, is_changed: bool) -> State:
    failed = [(check, finding) for check, finding in against if finding.outcome == "regression"]
    if cell.wrong or any(check.topic == "outputs" for check, _ in failed):
        return "wrong"
    if failed and not is_changed and all(_may_be_noise(check, finding, cell) for check, finding in failed):
        return "suspect"
    if failed:
        return "rejected"
    if cell.status != "ok" or not against:
        return "admitted"
    # With no measure of the noise, only a change can be suspected.
    if any(finding.is_suspected and (is_changed or not finding.is_thin) for _, finding in against):
        return "suspect"
    return "unexamined" if is_changed else "admitted"


def _is_new_level(entry: _Entry, judgement: Judgement) -> bool:
    """Whether something sharper than the history passed the run, so that the history must not fail its repeats."""
    return judgement.was_waived or (entry.is_changed and entry.run.cell.pair is not None)


def _tells(check: CheckSpec, baselines: Baselines, all_settings: Sequence[GateSettings]) -> bool:
    """Whether a failed check tells this run from the sound ones. A budget that no run has met does not."""
    if check.topic != "budget":
        return True
    for run in baselines.stored.comparable:
        findings = [each for settings in all_settings for each in check.run(Evidence(run, Baselines(), settings))]
        if all(each.outcome == "pass" for each in findings):
            return True
    return False


def _may_be_noise(check: CheckSpec, finding: Finding, cell: CellSummary) -> bool:
    """Until its scatter is known, one model file's peak may seem to grow. Rejecting that would hide the scatter."""
    if check.topic != "growth" or not cell.model_sha256 or finding.baseline is None:
        return False
    return finding.baseline.kind == "stored" and len(finding.baseline.comparable) < MIN_RUNS


def _hold_out_together(entries: Sequence[_Entry]) -> None:
    """A version that fails in one cell will not ship, so its gain in another is no baseline."""
    by_model = defaultdict(list)
    for entry in entries:
        if entry.is_changed and entry.run.cell.model_sha256:
            by_model[plain_name(entry.run.cell.model)].append(entry)
    for cells in by_model.values():
        if any(entry.run.state in ("rejected", "wrong") for entry in cells):
            for entry in cells:
                if entry.run.state == "admitted":
                    entry.run.state, entry.is_new_level = "unexamined", False


def _restarts(pinned: Sequence[PinnedSet]) -> dict[CellKey | str, PinnedSet]:
    """Pinning a cell starts its history afresh; else an accepted slow-down would go on blocking."""
    restarts: dict[CellKey | str, PinnedSet] = {}
    for each in pinned:
        restarts.update(dict.fromkeys(each.unsupported, each))
        restarts.update({line.key: each for line in each.cells})
    return restarts
