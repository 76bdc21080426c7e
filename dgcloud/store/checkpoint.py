"""The ledger of the stored runs before a candidate, carried on from a checkpoint so that each run is judged once."""

import contextlib
import hashlib
from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.gate import wording
from dgcloud.gate.admission import add_runs
from dgcloud.gate.ledger import Ledger
from dgcloud.gate.past import Past
from dgcloud.schema.base import Document
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.summary import RunSummary
from dgcloud.store.ancestry import head_commit, place_commits
from dgcloud.store.history import CACHE_KEY, Summaries, summaries_folder
from dgcloud.store.runs import RESULTS_FILE

_LAG_RUNS = 5
"""The latest runs stay outside the checkpoint: they may yet be resumed, or be on a branch that the next gate is not."""
HASH_DIGITS = 12


class Stamp(Document):
    """What places a run in the history. Without its file's time, which a CI cache may not keep."""

    run_id: str | None
    size_bytes: int = 0
    created_at: str | None
    git_commit: str | None
    branch: str | None = None
    follows: str | None = None
    uncommitted: bool = False
    models: frozenset[str] = frozenset()
    """The starts of their hashes."""

    @classmethod
    def of(cls, run: RunSummary, run_id: str | None, size_bytes: int = 0) -> "Stamp":
        stated = {name: getattr(run, name) for name in ("created_at", "git_commit", "branch", "follows", "uncommitted")}
        models = frozenset(sha256[:HASH_DIGITS] for sha256 in run.model_hashes)
        return cls(run_id=run_id, size_bytes=size_bytes, models=models, **stated)

    @property
    def order(self) -> tuple[str, bool, str]:
        """Sorts by id, but puts a run after any that was stored before it, whatever the clocks said."""
        run_id = self.run_id or ""
        return max(run_id, self.follows or ""), self.follows is not None, run_id


class _Checkpoint(Document):
    rules: str = ""
    """A hash of all that decides whether a run is admitted, apart from the runs."""
    known: list[Stamp] = []
    judged: list[Stamp] = []
    """The runs that are in `ledger`, in order."""
    ledger: Ledger


def with_stored_runs(past: Past, candidate: Stamp, summaries: Summaries, policy: GatePolicy) -> Past:
    """Adds the stored runs that come before the candidate."""
    path = summaries_folder(summaries.store) / ".checkpoint"
    documents = [policy, *past.pinned, *past.acceptances.values()]
    rules = hashlib.sha256(repr([CACHE_KEY, *(each.model_dump_json() for each in documents)]).encode()).hexdigest()
    saved = _Checkpoint(ledger=Ledger())
    with contextlib.suppress(OSError, ValidationError):
        saved = _Checkpoint.model_validate_json(path.read_bytes())

    known = _stamps(summaries, saved.known)
    earlier = _before(candidate, known)
    wanted = _of_ancestors(candidate, earlier, summaries)
    fits = saved.rules == rules and wanted[: len(saved.judged)] == saved.judged
    ledger, done = (saved.ledger, len(saved.judged)) if fits else (Ledger(), 0)
    whole = Past(stored=ledger, pinned=past.pinned, acceptances=past.acceptances)

    settled = len(wanted) - _LAG_RUNS
    if settled >= done + _LAG_RUNS:
        add_runs(whole, summaries.read(str(stamp.run_id) for stamp in wanted[done:settled]), policy)
        done = settled
        checkpoint = _Checkpoint(rules=rules, known=known, judged=wanted[:done], ledger=ledger)
        with contextlib.suppress(OSError):  # A read-only store is still history.
            atomic.write(path, checkpoint.model_dump_json(exclude_defaults=True), durable=False)
    add_runs(whole, summaries.read(str(stamp.run_id) for stamp in wanted[done:]), policy)

    notes = list(past.notes)
    if len(wanted) < len(earlier):
        left_out = wording.count(len(earlier) - len(wanted), "stored run")
        notes.append(f"Left out of the history: {left_out} from commits that are not this one's ancestors.")
    return replace(past, stored=ledger, notes=[*notes, *dict.fromkeys(summaries.skipped)])


def _stamps(summaries: Summaries, known: Sequence[Stamp]) -> list[Stamp]:
    """One for each readable run, oldest first."""
    by_id = {stamp.run_id: stamp for stamp in known}
    stamps = []
    for run_id in summaries.store.run_ids():
        size_bytes = -1
        with contextlib.suppress(OSError):
            size_bytes = (summaries.store.folder(run_id) / RESULTS_FILE).stat().st_size
        if run_id in by_id and by_id[run_id].size_bytes == size_bytes:
            stamps.append(by_id[run_id])
        else:
            stamps += [Stamp.of(run, run_id, size_bytes) for run in summaries.read([run_id])]
    return sorted(stamps, key=lambda stamp: stamp.order)


def _before(candidate: Stamp, stamps: list[Stamp]) -> list[Stamp]:
    if candidate.run_id:
        stamps = [stamp for stamp in stamps if stamp.run_id != candidate.run_id and stamp.order < candidate.order]
    elif candidate.created_at:
        stamps = [stamp for stamp in stamps if (stamp.created_at or "") <= candidate.created_at]
    if candidate.uncommitted:
        return stamps
    # An experiment that was never committed is no part of a commit's history.
    return [stamp for stamp in stamps if not stamp.uncommitted or stamp.models <= candidate.models]


def _of_ancestors(candidate: Stamp, stamps: list[Stamp], summaries: Summaries) -> list[Stamp]:
    if not any(stamp.git_commit for stamp in stamps):
        return stamps
    project = summaries.store.root.parent
    tip = candidate.git_commit or head_commit(project)
    places = place_commits(project, tip, (stamp.git_commit for stamp in stamps))
    kept = []
    seen_models: set[str] = set()
    for stamp in stamps:
        if stamp.git_commit in places.foreign:
            continue
        if stamp.git_commit in places.unknown and _is_side_branch(stamp, candidate, seen_models):
            continue
        kept.append(stamp)
        seen_models |= stamp.models
    return kept


def _is_side_branch(stamp: Stamp, candidate: Stamp, seen_models: set[str]) -> bool:
    """Whether a run that a shallow clone cannot place changed a model which the candidate still has as it was."""
    if stamp.branch is not None and stamp.branch == candidate.branch:
        return False
    replaced = (candidate.models & seen_models) - stamp.models
    return bool(replaced and stamp.models - candidate.models)
