"""What the dashboard's script draws from. A metric has a file of its own, so the page loads only the one shown."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from dgcloud.printable import printable
from dgcloud.report.dashboard.incidents import CellFailure
from dgcloud.report.dashboard.timeline import Line, Timeline
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.commits import short_commit
from dgcloud.schema.metrics import Metric

_DIGITS = 5


def metric_script(metric: Metric, timeline: Timeline) -> str | None:
    """A script and not JSON, because a page that is opened from disk may fetch nothing. None if no cell has it."""
    lines = [track.lines.get(metric.name) for track in timeline.tracks.values()]
    if not any(lines):
        return None
    packed = json.dumps([line and _packed(line) for line in lines], separators=(",", ":"))
    return f"metricLines.set({json.dumps(metric.name)}, {packed});\n"


def _packed(line: Line) -> dict[str, Any]:
    values = [float(f"{value:.{_DIGITS}g}") for value in line.values]
    return {"runs": line.runs, "values": values, "breaks": line.breaks}


def shared_data(
    timeline: Timeline, failures: Iterable[CellFailure], acceptances: Mapping[str, Acceptance]
) -> dict[str, Any]:
    """What every metric's charts need. `acceptances` are by id. Texts that recur are given by their place."""
    spans = defaultdict(list)
    for each in failures:
        if span := _span(each, timeline):
            spans[each.cell.key, each.cell.variant].append(span)
    texts: dict[str, int] = {}

    def numbered(text: str) -> int:
        return texts.setdefault(text, len(texts))

    cells = [
        {
            "model": track.latest.model,
            "modelTitle": printable(track.latest.model),
            "case": printable(track.latest.case),
            "device": printable(track.latest.device or "Unknown device"),
            "deviceTitle": printable(timeline.device_title(track.latest) or "Unknown device"),
            "changes": {run: numbered(text) for run, text in track.changes.items()},
            "acceptances": {run: numbered(_accepted(acceptances.get(id_))) for run, id_ in track.acceptances.items()},
            "unsteady": track.unsteady,
            "failures": spans[name],
        }
        for name, track in timeline.tracks.items()
    ]
    runs = [
        {"id": run.run_id, "at": run.created_at, "commit": short_commit(run.git_commit or "")} for run in timeline.runs
    ]
    return {"runs": runs, "cells": cells, "texts": list(map(printable, texts))}


def _span(each: CellFailure, timeline: Timeline) -> dict[str, Any] | None:
    failure = each.failure
    if failure.last.run_id not in timeline.places:
        return None
    return {
        "check": failure.key.check,
        "metric": failure.metric,
        "outcome": failure.outcome,
        "first": timeline.places.get(failure.first.run_id, 0),
        "last": timeline.places[failure.last.run_id],
        "isOpen": failure.end is None,
    }


def _accepted(acceptance: Acceptance | None) -> str:
    if acceptance is None:
        return "Accepted, in a file that has since been replaced"
    by = f" by {acceptance.accepted_by}" if acceptance.accepted_by else ""
    return f"Accepted{by}: {acceptance.reason}" if acceptance.reason else f"Accepted{by}"
