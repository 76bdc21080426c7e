"""Says whether a verdict's failures are new or known, and since when."""

from collections import defaultdict

from dgcloud.gate.wording import WHOLE_RUN, where
from dgcloud.schema.commits import short_commit
from dgcloud.schema.verdict import Check, RunMark, Verdict

HEADING = "New or known"
_SENTENCES = {"new": "The failure is new.", "known": "The failure is known.", None: ""}


def sentence(verdict: Verdict) -> str:
    if verdict.failure == "new" and any(check.failure == "known" for _, check in _failed(verdict)):
        return "Some of the failures are new."
    return _SENTENCES[verdict.failure]


def lines(verdict: Verdict) -> list[str]:
    """Lists the failed checks, the new ones first. Empty where none has failed before, which `sentence` says."""
    failed = _failed(verdict)
    if not any(check.since for _, check in failed):
        return []
    grouped: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
    for place, check in sorted(failed, key=lambda pair: pair[1].failure == "known"):
        grouped[of_check(check)].append(place)
    return [f"{said}: {where(cells)}" for said, cells in grouped.items()]


def _failed(verdict: Verdict) -> list[tuple[tuple[str, str | None], Check]]:
    """Each failed check, after its case and device."""
    of_cells = [
        ((cell.case, cell.device_title), check) for cell in verdict.cells for check in cell.checks if check.failure
    ]
    return [*(((WHOLE_RUN, None), check) for check in verdict.checks), *of_cells]


def of_check(check: Check) -> str:
    """Such as `Known, memory_growth since run ID at commit 1a2b3c4d5e`."""
    if check.since is None:
        return f"New, {check.name}"
    if check.failure == "known":
        return f"Known, {check.name} since {_run(check.since)}"
    if check.is_worse:
        return f"New, {check.name} has failed since {_run(check.since)} and is now clearly worse"
    return f"New to this workflow, {check.name} has failed since {_run(check.since)}"


def _run(mark: RunMark) -> str:
    return f"run {mark.run_id}" + (f" at commit {short_commit(mark.git_commit)}" if mark.git_commit else "")
