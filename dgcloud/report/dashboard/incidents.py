"""The failures as a person counts them: one for a check of a case that began in one run, on however many devices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from dgcloud.gate.failures import Failure
from dgcloud.gate.wording import some, where
from dgcloud.report.dashboard.timeline import Timeline, Track
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.cells import Cell
from dgcloud.schema.metrics import MEDIAN
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.verdict import severity


@dataclass(frozen=True)
class CellFailure:
    cell: Cell
    failure: Failure
    acceptances: Mapping[str, Acceptance]
    """Those of its configuration."""


@dataclass(frozen=True)
class Incident:
    failure: Failure
    """The gravest."""
    label: str
    messages: Sequence[tuple[str, str]]
    """Each with its devices."""
    changes: Sequence[str]
    """What differed in its first run."""
    acceptance: Acceptance | None
    is_accepted_version: bool
    chart: str | None
    """The address of its chart, within the page."""


def incidents_of(failures: Iterable[CellFailure], timeline: Timeline, most: int | None = None) -> list[Incident]:
    """The open ones by gravity, and otherwise the latest first."""
    groups: dict[object, list[CellFailure]] = defaultdict(list)
    for each in sorted(failures, key=_rank, reverse=True):
        failure = each.failure
        groups[each.cell.case, failure.key, failure.first.run_id, failure.end and failure.end.run_id].append(each)
    return [_incident(group, timeline) for group in list(groups.values())[:most]]


def _rank(each: CellFailure) -> tuple[str, int, str]:
    failure = each.failure
    return failure.end.run_id if failure.end else "", severity(failure.outcome), failure.first.run_id


def _incident(group: Sequence[CellFailure], timeline: Timeline) -> Incident:
    cell, failure = group[0].cell, group[0].failure
    devices_by_message = defaultdict(list)
    for each in group:
        devices_by_message[each.failure.message].append(timeline.device_title(each.cell))
    tracks = list(filter(None, (timeline.track_of(each.cell) for each in group)))
    first_run = timeline.places.get(failure.first.run_id, -1)
    facts = tracks[0].latest.facts if tracks else None
    acceptance = group[0].acceptances.get(facts.argument if facts else plain_name(cell.model))
    return Incident(
        failure=failure,
        label=where([(each.cell.case, timeline.device_title(each.cell)) for each in group]),
        messages=[(message, some(names)) for message, names in devices_by_message.items()],
        changes=list(dict.fromkeys(track.changes[first_run] for track in tracks if first_run in track.changes)),
        acceptance=acceptance,
        is_accepted_version=bool(acceptance and facts and acceptance.fingerprint == facts.fingerprint),
        chart=_chart(tracks[0], failure) if tracks else None,
    )


def _chart(track: Track, failure: Failure) -> str | None:
    metric = failure.metric if failure.metric in track.lines else MEDIAN.name
    if metric not in track.lines:
        return None
    return "#" + urlencode({"metric": metric, "model": track.latest.model, "days": "all"}, errors="replace")
