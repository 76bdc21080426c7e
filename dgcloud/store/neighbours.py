"""Tells this project's runs from those of another folder or repository that shares its history."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import Protocol, TypeVar

from dgcloud.schema.results import Checkout
from dgcloud.store.ancestry import checkout_of, objects_among


class _Run(Protocol):
    git_commit: str | None
    config: str | None
    checkout: Checkout | None


Run = TypeVar("Run", bound=_Run)


def of_project(folder: Path, runs: Sequence[Run], unplaced: Set[str]) -> list[Run]:
    """Keeps the runs that may be of this working folder. `unplaced` are the commits that a shallow clone lacks."""
    here = checkout_of(folder) if any(run.checkout for run in runs) else None
    if here is None:
        return list(runs)

    def is_of_repository(run: Run) -> bool:
        names = (here.repository, run.checkout and run.checkout.repository)
        # A commit that git can place says more than a name, which a fork or a rename changes.
        return run.git_commit not in unplaced or None in names or names[0] == names[1]

    def is_here(run: Run) -> bool:
        return run.checkout is None or run.checkout.folder == here.folder

    # A project has moved here if its configuration is gone from there, and was not yet here.
    def old_and_new(run: Run) -> set[str]:
        assert run.checkout is not None
        return {f"HEAD:{run.checkout.folder}{run.config}", f"{run.git_commit}:{here.folder}{run.config}"}

    runs = list(filter(is_of_repository, runs))
    found = objects_among(folder, {name for run in runs if not is_here(run) for name in old_and_new(run)})
    return [run for run in runs if is_here(run) or (run.config and found.isdisjoint(old_and_new(run)))]
