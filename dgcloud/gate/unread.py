"""What becomes of a verdict when the shared history could not be read."""

from collections.abc import Sequence

from dgcloud.schema.results import Result
from dgcloud.schema.verdict import Verdict


def without_history(verdict: Verdict, results: Sequence[Result], cause: str, remedy: str) -> Verdict:
    """Makes it incomplete if any cell needed the stored runs. Not inconclusive, which a workflow may let pass."""
    problem = f"The shared history could not be read. {cause}"
    if not any(map(_needs_history, results)):
        return verdict.model_copy(update={"notes": [*verdict.notes, f"{problem} No cell needed it."]})
    # The runs that were not read may hold the baseline, so nothing should be accepted for the lack of one.
    changes: dict[str, object] = {"accept_command": None, "failure": "new"}
    if verdict.outcome in ("pass", "inconclusive"):
        changes |= {"outcome": "incomplete", "summary": f"{problem} {remedy}"}
    else:
        changes["notes"] = [*verdict.notes, f"{problem} {remedy}"]
    return verdict.model_copy(update=changes)


def _needs_history(result: Result) -> bool:
    """It does unless a flag or a key named its baseline model."""
    if result.status == "unsupported":
        return False
    if match := result.baseline:
        return match.chosen or match.library_not_in_git
    return not result.pairs
