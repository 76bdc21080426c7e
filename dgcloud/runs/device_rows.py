"""What progress shows of each device of each job."""

from collections.abc import Mapping
from dataclasses import replace

from dgcloud.farms.port import JobState
from dgcloud.progress import DeviceRow
from dgcloud.runs import outlook
from dgcloud.runs.journal import JobEntry, Journal


class DeviceRows:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._states: dict[int, Mapping[str, str]] = {}
        self._watchers: dict[tuple[int, str], outlook.CaseWatcher] = {}
        self._waiting_at_secs: dict[tuple[int, str], float] = {}
        """When each device was last seen not to be running, which is the earliest that it can have begun."""

    def take(self, job: JobEntry, state: JobState, now_secs: float) -> None:
        """Takes in the answer to a poll."""
        self._states[job.number] = state.devices
        for device, log in state.live_logs.items():
            unread = outlook.CaseWatcher(log, self._journal.token(job))
            self._watchers.setdefault((job.number, device), unread).look(now_secs)

    def at(self, now_secs: float) -> list[DeviceRow]:
        rows = []
        for job in self._journal.jobs:
            for row in device_rows(job, self._states.get(job.number, {})):
                rows.append(self._with_outlook(row, job, now_secs))
        return rows

    def _with_outlook(self, row: DeviceRow, job: JobEntry, now_secs: float) -> DeviceRow:
        """A job runs from its first device to its last, so each device's own state counts."""
        key = job.number, row.device
        if job.state != "running" or "running" not in row.state.lower():
            self._waiting_at_secs[key] = now_secs
            return row
        planned = self._journal.plans[job.runtime].cases
        began_secs = self._waiting_at_secs.get(key, job.state_since_secs)
        if watcher := self._watchers.get(key):
            case, text = outlook.watched(job, planned, watcher, began_secs, now_secs)
            return replace(row, case=case, outlook=text)
        return replace(row, outlook=outlook.estimated(job, planned, now_secs - began_secs))


def device_rows(job: JobEntry, states: Mapping[str, str]) -> list[DeviceRow]:
    def state_of(device_id: str) -> str:
        if device_id in job.rejected:
            return "rejected"
        return states.get(device_id) or ("ended" if job.state == "done" else job.state)

    ids = [device.id for device in job.devices] or ["(not yet named)"]
    return [DeviceRow(job.name, device_id, state_of(device_id), job.url) for device_id in ids]
