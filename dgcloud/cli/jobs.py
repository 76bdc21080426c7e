"""A run's jobs on a terminal: as planned, and as they stand."""

from rich.console import Console

from dgcloud.gate.wording import count, left_out
from dgcloud.printable import printable
from dgcloud.report.console import new_table, say
from dgcloud.runs.status import DryRun, RunStatus

_NEXT_STEP = {
    "in_progress": "is in progress. `dgcloud resume {run}` waits for the results; `dgcloud cancel {run}` stops it.",
    "ready_to_collect": "has ended on the farm. `dgcloud resume {run}` collects the results.",
    "finished": "is finished. `dgcloud report {run}` shows the results.",
    "cancelled": "is cancelled. `dgcloud resume {run}` collects what had finished.",
}
_STILL_GOING = "was to be cancelled, but the farm has not stopped every job. `dgcloud cancel {run}` asks again."


def draw_status(console: Console, status: RunStatus) -> None:
    table = new_table("job", "farm", "runtime", "device", "state")
    for job in status.jobs:
        for device, state in job.devices.items():
            table.add_row(job.name, job.farm, job.runtime, printable(device), printable(state))
    console.print(table)
    for job in status.jobs:
        for detail in filter(None, (job.url, job.error)):
            say(console, f"{job.name}: {detail}")
    next_step = _NEXT_STEP[status.state]
    if status.cancel_requested and status.state == "in_progress":
        next_step = _STILL_GOING
    say(console, f"\nRun {status.run_id} {next_step.format(run=status.run_id)}")


def draw_dry_run(console: Console, dry_run: DryRun) -> None:
    table = new_table("job", "farm", "runtime", "devices", figures=("cases", "estimate", "time-out"))
    for job in dry_run.jobs:
        times = (f"{secs / 60:.1f} min" for secs in (job.estimate_secs, job.timeout_secs))
        table.add_row(job.name, job.farm, job.runtime, printable(", ".join(job.devices)), str(job.cases), *times)
    console.print(table)
    for case in dry_run.unsupported:
        say(console, f"unsupported: {case.model} / {case.scenario}: {case.reason}")
    if dry_run.left_out:
        say(console, left_out(dry_run.left_out))
    say(console, f"\n{cost_sentence(dry_run)} Nothing was built or sent.")
    if (further := dry_run.confirmation) and further.device_minutes:
        price = "" if further.usd is None else f" and ${further.usd:.2f}"
        minutes = count(further.device_minutes, "paid device minute")
        say(console, f"Confirming jobs could add up to {minutes}{price}, if every result needed confirming.")


def cost_sentence(dry_run: DryRun) -> str:
    cost = dry_run.cost
    price = "no price by the minute" if cost.usd is None else f"an estimated cost of ${cost.usd:.2f}"
    return (
        f"{count(dry_run.cells, 'cell')} in {count(len(dry_run.jobs), 'job')}: "
        f"about {count(cost.device_minutes, 'paid device minute')}, {price}."
    )
