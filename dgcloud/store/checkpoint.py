"""The ledger of the stored runs before a candidate, carried on from a checkpoint so that each run is judged once."""

import contextlib
import hashlib
from collections.abc import Sequence

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.gate import wording
from dgcloud.gate.ledger import Ledger
from dgcloud.schema.base import Document
from dgcloud.schema.pin import Pin
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.summary import RunSummary
from dgcloud.store.ancestry import head_commit, other_branches
from dgcloud.store.history import CACHE_KEY, Summaries, summaries_folder
from dgcloud.store.runs import RESULTS_FILE

_LAG_RUNS = 5
"""The latest runs stay outside the checkpoint: they may yet be resumed, or be on a branch that the next gate is not."""


class _Stamp(Document):
    """Without the file's time, which a CI cache may not keep."""

    run_id: str
    size_bytes: int
    created_at: str | None
    git_commit: str | None
    uncommitted_models: list[str] = []
    """The hashes of its models, if it ran with one that its commit does not hold."""


class _Checkpoint(Document):
    rules: str = ""
    """A hash of all that decides whether a run is admitted, apart from the runs."""
    known: list[_Stamp] = []
    judged: list[_Stamp] = []
    """The runs that are in `ledger`, in order."""
    ledger: Ledger


def ledger_before(
    candidate: RunSummary, summaries: Summaries, policy: GatePolicy, pin: Pin, notes: list[str]
) -> Ledger:
    path = summaries_folder(summaries.store) / ".checkpoint"
    rules = hashlib.sha256(f"{CACHE_KEY}{policy.model_dump_json()}{pin.model_dump_json()}".encode()).hexdigest()
    saved = _Checkpoint(ledger=Ledger())
    with contextlib.suppress(OSError, ValidationError):
        saved = _Checkpoint.model_validate_json(path.read_bytes())
    known = _stamps(summaries, saved.known)
    wanted = _before(candidate, known, summaries, notes)

    fits = saved.rules == rules and wanted[: len(saved.judged)] == saved.judged
    ledger, done = (saved.ledger, len(saved.judged)) if fits else (Ledger(), 0)
    settled = len(wanted) - _LAG_RUNS
    if settled >= done + _LAG_RUNS:
        ledger.add(summaries.read([stamp.run_id for stamp in wanted[done:settled]]), policy, pin.acceptances)
        done = settled
        checkpoint = _Checkpoint(rules=rules, known=known, judged=wanted[:done], ledger=ledger)
        with contextlib.suppress(OSError):  # A read-only store is still history.
            atomic.write(path, checkpoint.model_dump_json(exclude_defaults=True), durable=False)
    return ledger.add(summaries.read([stamp.run_id for stamp in wanted[done:]]), policy, pin.acceptances)


def _stamps(summaries: Summaries, known: Sequence[_Stamp]) -> list[_Stamp]:
    """One for each readable run, in the order of their ids."""
    by_id = {stamp.run_id: stamp for stamp in known}
    stamps = []
    for run_id in summaries.store.run_ids():
        size_bytes = -1
        with contextlib.suppress(OSError):
            size_bytes = (summaries.store.folder(run_id) / RESULTS_FILE).stat().st_size
        if run_id in by_id and by_id[run_id].size_bytes == size_bytes:
            stamps.append(by_id[run_id])
            continue
        for run in summaries.read([run_id]):
            stamp = _Stamp(run_id=run_id, size_bytes=size_bytes, created_at=run.created_at, git_commit=run.git_commit)
            stamp.uncommitted_models = sorted(run.model_hashes) if run.uncommitted else []
            stamps.append(stamp)
    return stamps


def _before(candidate: RunSummary, stamps: list[_Stamp], summaries: Summaries, notes: list[str]) -> list[_Stamp]:
    if all(stamp.created_at for stamp in stamps):
        stamps = sorted(stamps, key=lambda stamp: stamp.created_at or "")
    run_ids = [stamp.run_id for stamp in stamps]
    if candidate.run_id in run_ids:
        stamps = stamps[: run_ids.index(candidate.run_id)]
    if candidate.created_at:
        stamps = [stamp for stamp in stamps if (stamp.created_at or "") <= candidate.created_at]
    if not candidate.uncommitted:  # An experiment that was never committed is no part of a commit's history.
        own = candidate.model_hashes
        stamps = [stamp for stamp in stamps if own.issuperset(stamp.uncommitted_models)]
    if not any(stamp.git_commit for stamp in stamps):
        return stamps
    project = summaries.store.root.parent
    foreign = other_branches(project, candidate.git_commit or head_commit(project), (s.git_commit for s in stamps))
    kept = [stamp for stamp in stamps if stamp.git_commit not in foreign]
    if foreign:
        left_out = wording.count(len(stamps) - len(kept), "stored run")
        notes.append(f"Left out of the history: {left_out} from commits that are not this one's ancestors.")
    return kept
