"""A run's budget: what it cannot limit or pay for, and taking up one that was raised after the run began."""

import math
from collections.abc import Iterator
from pathlib import Path

from dgcloud.errors import UsageError
from dgcloud.progress import Progress
from dgcloud.runs.driver import Driver
from dgcloud.runs.follow_ups import CONFIRMING_JOBS, possible_confirmations
from dgcloud.runs.journal import Journal
from dgcloud.runs.run import Run
from dgcloud.runs.schedule import Scheduler
from dgcloud.runs.services import Farms
from dgcloud.schema.settings import Budget
from dgcloud.suite.config.reading import load_config


def budget_gaps(journal: Journal, farms: Farms, scheduler: Scheduler) -> Iterator[str]:
    budget = journal.budget
    for target in journal.targets:
        if not farms[target.farm].traits.paid:
            continue
        prices = [device.usd_per_hour for device in target.devices]
        if budget.max_device_minutes is not None and not prices:
            yield f"The farm does not say how many devices '{target.name}' has, so the budget counts one."
        if budget.max_cost_usd is not None and (not prices or None in prices):
            yield f"'{target.name}' has no price by the minute, so only budget.max_device_minutes can limit it."
    # A bisection shares its budget out by itself, and a run that cannot even start is refused.
    if journal.selection.purpose.searches or scheduler.cost().over(budget):
        return
    # Only two rounds count, because a budget is the intended end of a paired cell's many.
    if excess := scheduler.cost(possible_confirmations(journal, scheduler, CONFIRMING_JOBS)).over(budget):
        yield (
            f"With {CONFIRMING_JOBS} confirming jobs for every cell, this run would take about {excess}. "
            "A suspected slow-down that the budget cannot confirm stays inconclusive."
        )


def config_name(path: Path | None, project: Path) -> str | None:
    """As the journal keeps it: from the project where possible, so that a copy of the project finds its own."""
    if path is None:
        return None
    name = (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()
    return name if name.isprintable() else None  # Bytes that are not UTF-8 cannot be stored.


def take_up_raised_budget(run: Run, driver: Driver, progress: Progress) -> None:
    """Opens the run again if the old budget held jobs back. A budget that was only lowered changes nothing."""
    journal = run.journal
    if run.cancelled or (journal.finished and not journal.held_back):
        return
    budget = _budget_today(run, progress)
    if budget is None or not any(new > old for new, old in zip(_limits(budget), _limits(journal.budget), strict=True)):
        return
    if not run.has_all_logs():
        progress.warning("The budget was raised, but this run's logs are gone, so it cannot go on. Submit again.")
        return
    progress.notice(f"Using the raised budget of {journal.config_file}.")
    journal.budget = budget
    if journal.held_back:
        journal.warnings = [warning for warning in journal.warnings if warning not in journal.held_back]
        journal.held_back = []
        journal.finished = False
        for job in [job for job in journal.jobs if job.state == "done"]:
            driver.plan_follow_ups(job)
    run.save()


def _budget_today(run: Run, progress: Progress) -> Budget | None:
    journal, project = run.journal, run.store.root.parent
    if journal.config_file is None or min(_limits(journal.budget)) == math.inf:
        return None
    path = project / journal.config_file
    try:
        return load_config(path, project).budget if path.is_file() else None
    except UsageError as error:
        progress.warning(f"The run keeps the budget that it began with. {error.cause}")
        return None


def _limits(budget: Budget) -> list[float]:
    return [math.inf if limit is None else limit for limit in (budget.max_device_minutes, budget.max_cost_usd)]
