"""Each cell with its verdict beside it: what every report lays out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dgcloud.gate import wording as gate_wording
from dgcloud.gate.checks.execution import UNLIKE_USERS
from dgcloud.gate.eligibility import output_fault
from dgcloud.gate.wording import undecided, where
from dgcloud.report import novelty, operators, wording
from dgcloud.report.parts import is_part, parts_of
from dgcloud.schema.cells import CellKey, device_title
from dgcloud.schema.contrast import Agreement
from dgcloud.schema.metrics import MEDIAN
from dgcloud.schema.results import OperatorChange, Result, Results
from dgcloud.schema.verdict import BudgetUse, CellVerdict, Change, Outcome, Verdict

State = Outcome | Literal["measured", "unsupported"]
_OF_LATENCY = ("latency", "history", "pinned_baseline", "measured")
_WORST_FIRST: list[State] = ["regression", "incomplete", "inconclusive", "unsupported", "pass", "measured"]


@dataclass(frozen=True)
class Row:
    result: Result
    verdict: CellVerdict | None
    device_title: str = ""
    """The device's name and id."""

    @property
    def label(self) -> str:
        return f"{self.case} on {self.device_title}" if self.device_title else self.case

    @property
    def budgets_met(self) -> list[BudgetUse]:
        checks = self.verdict.checks if self.verdict else []
        # An acceptance passes a budget of the base that was broken.
        return [check.budget for check in checks if check.budget and check.budget.margin_percent >= 0]

    @property
    def state(self) -> State:
        """The worst that is known of the cell."""
        result, judged = self.result, self.verdict.outcome if self.verdict else None
        if result.wrong or judged == "regression":
            return "regression"
        if result.status in ("failed", "missing"):
            return "incomplete"
        if result.status == "unsupported" and judged in (None, "pass"):
            return "unsupported"
        return judged or "measured"

    @property
    def word(self) -> str:
        if self.state == "regression":
            return "FAIL"
        if self.result.status != "ok":
            return self.result.status
        if self.state == "pass" and self.verdict and self.verdict.accepted is not None:
            return "accepted"
        if self.state == "pass" and self.verdict and self.verdict.is_new:
            return "new"
        return self.state

    @property
    def failed_checks(self) -> list[str]:
        """The names of the checks that gave the cell its outcome, other than those of its latency."""
        if self.verdict is None or self.verdict.outcome == "pass":
            return []
        names = [check.name for check in self.verdict.checks if check.outcome == self.verdict.outcome]
        return [name for name in dict.fromkeys(names) if name not in _OF_LATENCY]

    @property
    def case(self) -> str:
        return self.result.case

    @property
    def estimate(self) -> Change | None:
        """A run with a baseline shows its change even where no verdict was asked for."""
        return self.verdict.change if self.verdict else self.result.changes.get(MEDIAN.name)

    @property
    def agreement(self) -> Agreement | None:
        return self.result.agreement

    @property
    def outputs(self) -> str:
        """How they compare with the baseline's."""
        checks = [check for check in self.verdict.checks if check.name == "agreement"] if self.verdict else []
        if checks:  # One that did not simply pass is among the reasons.
            return checks[0].message if checks[0].outcome == "pass" and not checks[0].accepted else ""
        return gate_wording.agreement(self.agreement) if self.agreement else ""

    @property
    def change(self) -> str:
        return wording.change(self.estimate)

    @property
    def reasons(self) -> list[str]:
        """Why the cell is not simply fine."""
        judged = self.verdict.checks if self.verdict else []
        checks = [check.message for check in judged if check.outcome != "pass"] + self.excused
        own = [self.result.error, wording.accuracy_problem(self.result)]
        if not self.verdict and output_fault(self.result) == "collapsed":  # A verdict may have allowed it.
            own.append("the outputs no longer depend on the input, unlike the baseline's")
        return checks or [reason for reason in own if reason]

    @property
    def excused(self) -> list[str]:
        """What an acceptance passed, and its reason."""
        if self.verdict is None:
            return []
        lines = [check.message for check in self.verdict.checks if check.accepted]
        return [*lines, f"The change is accepted: {self.verdict.accepted}"] if self.verdict.accepted else lines

    @property
    def doubts(self) -> list[str]:
        """The reasons that would not have failed the cell by themselves."""
        judged = self.verdict.checks if self.verdict else []
        return [check.message for check in judged if check.outcome == "inconclusive"]

    @property
    def operator_changes(self) -> list[OperatorChange]:
        """Those of a cell that passed explain nothing that anyone asked about."""
        return [] if self.state == "pass" else self.result.operator_changes

    @property
    def grown_operators(self) -> str:
        return operators.changes(self.operator_changes) if self.operator_changes else ""

    @property
    def _slower_but_unprofiled(self) -> bool:
        """A cell that fails for its memory or its outputs has no need of confirming jobs."""
        pairs, change = self.result.pairs, self.estimate
        if self.state != "regression" or len(pairs) != 1 or pairs[0].candidate_profile or self.result.feature:
            return False
        is_slower = change is not None and (change.low_percent or 0) > 0
        return is_slower and not operators.why_no_profiler(self.result)

    @property
    def _other_changes(self) -> list[str]:
        if self.verdict:
            return [check.message.rstrip(".") for check in self.verdict.checks if check.name == "changes"]
        return list(filter(None, [gate_wording.other_differences(self.result.differences)]))

    @property
    def cautions(self) -> list[str]:
        result = self.result
        if is_part(result):  # Its whole cell has the same.
            return []
        cautions = [wording.FLAGS[flag] for flag in result.flags] + result.caveats
        if self.state in ("pass", "measured"):  # Otherwise its reason names them.
            cautions += self._other_changes
        if doubt := undecided(result.accuracy):
            cautions.append(doubt)
        if result.no_profile_reason:
            cautions.append(f"no operator profile: {result.no_profile_reason}")
        elif self._slower_but_unprofiled:
            cautions.append("no operator profile, as no confirming job ran; `submit --profile` shows which got slower")
        if self.outputs:
            cautions.append(self.outputs.rstrip("."))
        if result.baseline and result.baseline.reason and not self.verdict:
            cautions.append(f"Not compared. {result.baseline.reason.rstrip('.')}")
        if result.status == "ok":
            cautions += [
                f"an attempt in job {attempt.job} was {attempt.status}: {attempt.error}"
                for attempt in result.attempts
                if attempt.status != "ok"
            ]
        return cautions

    @property
    def cautions_beyond_notes(self) -> list[str]:
        """Without those that the gate gives as notes of the whole run."""
        if not self.verdict or self.result.status != "ok":
            return self.cautions
        noted = {undecided(self.result.accuracy), *self.result.caveats, *(wording.FLAGS[flag] for flag in UNLIKE_USERS)}
        return [caution for caution in self.cautions if caution not in noted]


@dataclass(frozen=True)
class Reason:
    state: State
    word: str
    where: str
    reason: str


def rows_of(results: Results) -> list[Row]:
    """A generation's parts are shown where they have a verdict or a change."""
    parts = [part for result in results.results for part in parts_of(result)]
    rows = _paired_up([*results.results, *parts], results.gate, _device_titles(results.results))
    return [row for row in rows if not is_part(row.result) or row.verdict or row.result.pairs]


def rows_of_verdict(verdict: Verdict, judged: Sequence[Result] = ()) -> list[Row]:
    """Of the results that were `judged`, only the operators that changed are shown."""
    changes = {result.key: result.operator_changes for result in judged}
    bare = [Result(**cell.names(), status="ok", operator_changes=changes.get(cell.key, [])) for cell in verdict.cells]
    return _paired_up(bare, verdict, _device_titles(judged))


def _device_titles(results: Sequence[Result]) -> dict[str | None, str]:
    """A cell that never ran may not know its device's name, so each takes that of any other."""
    named = [result for result in results if result.known_device_name]
    return {result.device: device_title(result.device, result.known_device_name) for result in named}


def _paired_up(results: Sequence[Result], verdict: Verdict | None, titles: Mapping[str | None, str]) -> list[Row]:
    judged: dict[CellKey, list[CellVerdict]] = defaultdict(list)
    for cell in verdict.cells if verdict else ():
        judged[cell.key].append(cell)
    rows = []
    for result in results:
        waiting = judged[result.key]
        rows.append(Row(result, waiting.pop(0) if waiting else None))
    # What a baseline has and the run lacks.
    for waiting in judged.values():
        for cell in waiting:
            rows.append(Row(Result(**cell.names(), status="missing" if cell.outcome == "incomplete" else "ok"), cell))
    return [replace(row, device_title=titles.get(row.result.device, row.result.device or "")) for row in rows]


def worst_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: _WORST_FIRST.index(row.state))


def by_device(rows: Sequence[Row]) -> dict[str | None, list[Row]]:
    grouped: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row.result.device].append(row)
    return grouped


def reasons_of(rows: Sequence[Row]) -> list[Reason]:
    """Worst first. Cells that share a reason share a line, so that one lost phone is not eighty."""
    shared: dict[tuple[State, str, str], list[Row]] = defaultdict(list)
    for row in worst_first(rows):
        word = "warning" if row.word in ("measured", "pass") else row.word
        for reason in row.reasons:
            if reason in row.doubts:
                shared["inconclusive", "inconclusive", reason].append(row)
            elif reason in row.excused:
                shared["pass", "accepted", reason].append(row)
            else:
                shared[row.state, word, reason].append(row)
        if row.grown_operators:
            shared[row.state, "operators", row.grown_operators].append(row)
    for row in rows:
        for caution in row.cautions_beyond_notes:
            shared["measured", "note", caution].append(row)
    return [
        Reason(state, word, where([(row.case, row.device_title) for row in cells]), reason)
        for (state, word, reason), cells in shared.items()
    ]


def remarks(results: Results) -> list[str]:
    """What concerns the run as a whole, less what a cell's own reason already says."""
    told = "\n".join({result.error for result in results.results if result.error})
    titles = _device_titles(results.results)
    lines = []
    for problem in results.problems:
        if problem.message not in told:
            source = f"{problem.source}:{problem.line}" if problem.source and problem.line else problem.source
            place = titles.get(problem.device, problem.device) or source
            lines.append(": ".join(filter(None, (place, problem.message))))
    if results.left_out:
        lines.append(gate_wording.left_out(results.left_out))
    return list(dict.fromkeys([*lines, *results.warnings, *(results.gate.notes if results.gate else ())]))


def verdict_lines(verdict: Verdict) -> list[str]:
    """Which failures are known, the loosened rules, and the command that accepts a change."""
    lines = novelty.lines(verdict)
    lines += [f"{wording.LOOSENED}: {wording.rule_change(change)}" for change in verdict.rule_changes]
    if verdict.accept_command:
        lines += [f"{wording.TO_ACCEPT}:", verdict.accept_command]
    return lines


def conclusion(results: Results) -> list[str]:
    reasons = [f"{each.word}: {each.where}: {each.reason}" for each in reasons_of(rows_of(results))]
    ending = verdict_lines(results.gate) if results.gate else []
    return [*reasons, *remarks(results), *ending, f"{wording.headline(results)[1]}: {wording.summary(results)}"]
