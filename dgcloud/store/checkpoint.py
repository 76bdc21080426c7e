"""The ledger of the stored runs before a candidate, carried on from a checkpoint so that each run is judged once."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.gate import wording
from dgcloud.gate.admission import add_runs
from dgcloud.gate.ledger import Ledger
from dgcloud.gate.past import Past
from dgcloud.schema.base import Document
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.results import Checkout
from dgcloud.schema.summary import RunSummary
from dgcloud.store.ancestry import head_commit, place_commits
from dgcloud.store.history import CACHE_KEY, Summaries, summaries_folder
from dgcloud.store.neighbours import of_project
from dgcloud.store.runs import RESULTS_FILE, Store
from dgcloud.store.workers import head_start

_LAG_RUNS = 5
"""The latest runs are not settled: they may yet be resumed, or be on a branch that the next gate is not."""
_SETTLED_FILE = ".checkpoint"
_LATEST_FILE = ".checkpoint-latest"
"""It has the unsettled runs too, and serves for as long as they stay as they were."""
_BATCH_RUNS = 100
"""Git is asked once for each batch, and the workers' pipes have room for one."""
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
    config: str | None = None
    checkout: Checkout | None = None
    models: frozenset[str] = frozenset()
    """The starts of their hashes."""

    @classmethod
    def of(cls, run: RunSummary, run_id: str | None, size_bytes: int = 0) -> "Stamp":
        names = ("created_at", "git_commit", "branch", "follows", "uncommitted", "config", "checkout")
        stated = {name: getattr(run, name) for name in names}
        models = frozenset(sha256[:HASH_DIGITS] for sha256 in run.model_hashes)
        return cls(run_id=run_id, size_bytes=size_bytes, models=models, **stated)

    @property
    def order(self) -> tuple[str, bool, str]:
        """Sorts by id, but puts a run after any that was stored before it, whatever the clocks said."""
        run_id = self.run_id or ""
        return max(run_id, self.follows or ""), self.follows is not None, run_id


class _Checkpoint(Document):
    cache_key: str
    rules: str = ""
    """A hash of all that decides whether a run is admitted, apart from the runs."""
    known: list[Stamp] = []
    judged: list[Stamp] = []
    """The runs that are in `ledger`, in order."""
    unsettled_times_ns: list[int] = []
    """When each of the last `judged` runs was written, for those that the settled checkpoint lacks."""
    ledger: Ledger

    @classmethod
    def read(cls, path: Path) -> Self:
        with contextlib.suppress(OSError, ValidationError):
            saved = cls.model_validate_json(path.read_bytes())
            if saved.cache_key == CACHE_KEY:
                return saved
        return cls.empty()

    @classmethod
    def empty(cls, rules: str = "") -> Self:
        return cls(cache_key=CACHE_KEY, rules=rules, ledger=Ledger())

    def write(self, path: Path) -> None:
        with contextlib.suppress(OSError):  # A read-only store is still history.
            atomic.write(path, self.model_dump_json(exclude_defaults=True), durable=False)

    @property
    def settled_runs(self) -> int:
        return len(self.judged) - len(self.unsettled_times_ns)

    def leads_to(self, wanted: Sequence[Stamp], rules: str, store: Store) -> bool:
        if self.rules != rules or wanted[: len(self.judged)] != self.judged:
            return False
        return _times_ns(self.judged[self.settled_runs :], store) == self.unsettled_times_ns


def with_stored_runs(past: Past, candidate: Stamp, summaries: Summaries, policy: GatePolicy) -> Past:
    """Adds the stored runs that come before the candidate."""
    store = summaries.store
    settled_path, latest_path = summaries_folder(store) / _SETTLED_FILE, summaries_folder(store) / _LATEST_FILE
    documents = [policy, *past.pinned, *past.acceptances.values()]
    rules = hashlib.sha256(repr([each.model_dump_json() for each in documents]).encode()).hexdigest()

    def judge(checkpoint: _Checkpoint, stamps: Iterable[Stamp], path: Path) -> None:
        whole = Past(stored=checkpoint.ledger, pinned=past.pinned, acceptances=past.acceptances)
        add_runs(whole, summaries.read(str(stamp.run_id) for stamp in stamps), policy)
        if checkpoint.judged:
            checkpoint.write(path)

    saved = _Checkpoint.read(latest_path)
    if not saved.known:
        saved = _Checkpoint.empty(rules)
        judge(saved, _settled_meanwhile(saved, candidate, summaries), settled_path)
    known = _stamps(summaries, saved.known)
    earlier = _before(candidate, known)
    wanted = _of_ancestors(candidate, earlier, summaries)

    def advance(checkpoint: _Checkpoint, runs: int, path: Path) -> None:
        new = wanted[len(checkpoint.judged) : runs]
        checkpoint.known, checkpoint.judged = known, wanted[:runs]
        judge(checkpoint, new, path)

    settled_runs = len(wanted) - _LAG_RUNS
    if not saved.leads_to(wanted, rules, store) or settled_runs >= saved.settled_runs + _LAG_RUNS:
        saved = _Checkpoint.read(settled_path)
        if not saved.leads_to(wanted, rules, store):
            saved = _Checkpoint.empty(rules)
        if settled_runs >= saved.settled_runs + _LAG_RUNS:
            advance(saved, settled_runs, settled_path)
    if len(saved.judged) < len(wanted):
        saved.unsettled_times_ns += _times_ns(wanted[len(saved.judged) :], store)
        advance(saved, len(wanted), latest_path)

    notes = list(past.notes)
    if len(wanted) < len(earlier):
        left_out = wording.count(len(earlier) - len(wanted), "stored run")
        whence = "commits that are not this one's ancestors, or from other projects"
        notes.append(f"Left out of the history: {left_out} from {whence}.")
    return replace(past, stored=saved.ledger, notes=[*notes, *dict.fromkeys(summaries.skipped)])


def run_ids_before(candidate: Stamp, summaries: Summaries) -> list[str]:
    """Those that `with_stored_runs` adds, in order."""
    known = _stamps(summaries, _Checkpoint.read(summaries_folder(summaries.store) / _LATEST_FILE).known)
    return [str(stamp.run_id) for stamp in _of_ancestors(candidate, _before(candidate, known), summaries)]


def _settled_meanwhile(checkpoint: _Checkpoint, candidate: Stamp, summaries: Summaries) -> Iterator[Stamp]:
    """Yields the runs to judge while workers still summarise later ones, and notes them in the checkpoint.

    A run that is yet to be read could change the choice, so the checkpoint must be checked as a stored one is.
    """
    arriving = head_start(partial(_read_stamps, summaries), summaries.store.run_ids())
    while batch := list(islice(arriving, _BATCH_RUNS)):
        checkpoint.known = sorted([*checkpoint.known, *batch], key=lambda stamp: stamp.order)
        wanted = _of_ancestors(candidate, _before(candidate, checkpoint.known), summaries)
        if wanted[: len(checkpoint.judged)] == checkpoint.judged:
            settled = wanted[len(checkpoint.judged) : -_LAG_RUNS]
            checkpoint.judged += settled
            yield from settled


def _times_ns(stamps: Sequence[Stamp], store: Store) -> list[int]:
    times_ns = []
    for stamp in stamps:
        try:
            times_ns.append((store.folder(str(stamp.run_id)) / RESULTS_FILE).stat().st_mtime_ns)
        except OSError:
            times_ns.append(-1)
    return times_ns


def _stamps(summaries: Summaries, known: Sequence[Stamp]) -> list[Stamp]:
    """One for each readable run, oldest first."""
    sizes_bytes = {run_id: _size_bytes(summaries.store, run_id) for run_id in summaries.store.run_ids()}
    stamps = [stamp for stamp in known if sizes_bytes.get(str(stamp.run_id)) == stamp.size_bytes]

    def lacking() -> list[str]:
        return sorted(sizes_bytes.keys() - {stamp.run_id for stamp in stamps})

    stamps += head_start(partial(_read_stamps, summaries), lacking())
    stamps += _read_stamps(summaries, lacking())
    return sorted(stamps, key=lambda stamp: stamp.order)


def _read_stamps(summaries: Summaries, run_ids: Sequence[str]) -> list[Stamp]:
    stamps = []
    for run_id in run_ids:
        size_bytes = _size_bytes(summaries.store, run_id)
        stamps += [Stamp.of(run, run_id, size_bytes) for run in summaries.read([run_id])]
    return stamps


def _size_bytes(store: Store, run_id: str) -> int:
    try:
        return (store.folder(run_id) / RESULTS_FILE).stat().st_size
    except OSError:
        return -1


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
    for stamp in of_project(project, stamps, places.unknown):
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
