"""The dashboard's files, other than the runs' reports."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources, util
from pathlib import Path
from urllib.parse import quote

from dgcloud.errors import UsageError
from dgcloud.gate.wording import count
from dgcloud.report import html
from dgcloud.report.dashboard.chart_data import metric_script, shared_data
from dgcloud.report.dashboard.incidents import CellFailure, Incident, incidents_of
from dgcloud.report.dashboard.timeline import Timeline
from dgcloud.report.sections import Title
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.commits import short_commit
from dgcloud.schema.metrics import RECORDED, Metric
from dgcloud.schema.trends import Commit
from dgcloud.schema.verdict import worst

INDEX_FILE = "index.html"
SCRIPTS_FOLDER = "scripts"
REPORTS_FOLDER = "reports"
_ENDED_SHOWN = 30
_DIGITS = 10


@dataclass(frozen=True)
class Record:
    """All that the dashboard shows."""

    timeline: Timeline
    failures: Sequence[CellFailure]
    acceptances: Sequence[Acceptance]
    titles: Mapping[str, Title]
    """By the run's id: how its report begins."""
    skipped: Sequence[str]
    is_behind: bool
    """The branch has later runs, of commits that the checkout lacks."""


def report_file(run_id: str) -> str:
    return f"{REPORTS_FOLDER}/{run_id}.html"


def files_of(
    record: Record, first_metric: Metric, commits_between: Callable[[str, str], Sequence[Commit]]
) -> dict[str, bytes]:
    """By path, with the index last."""
    files: dict[str, bytes] = {}

    def script(name: str, content: bytes) -> str:
        # Named by content, so that no browser joins today's index with yesterday's figures.
        path = f"{SCRIPTS_FOLDER}/{name}-{hashlib.sha256(content).hexdigest()[:_DIGITS]}.js"
        files[path] = content
        return path

    timeline = record.timeline
    data = shared_data(timeline, record.failures, {each.id: each for each in record.acceptances})
    data["firstMetric"] = first_metric.name
    data["metrics"] = [
        _described(metric) | {"script": script(metric.name, text.encode())}
        for metric in RECORDED
        if (text := metric_script(metric, timeline))
    ]
    own_script = resources.files("dgcloud.report").joinpath("templates/dashboard.js").read_bytes()
    red = incidents_of((each for each in record.failures if not each.failure.end), timeline)
    ended = (each for each in record.failures if each.failure.end)
    page = html.environment().get_template("dashboard.html")
    index = page.render(
        title=_title(red, record),
        record=record,
        red=red,
        ended=incidents_of(ended, timeline, _ENDED_SHOWN),
        acceptances=sorted(record.acceptances, key=lambda each: each.accepted_at, reverse=True),
        commits_between=commits_between,
        short_commit=short_commit,
        data=data,
        scripts=[script("plotly", plotly_script().read_bytes()), script("dashboard", own_script)],
        report_address=lambda run_id: quote(report_file(run_id), errors="replace"),
    )
    return files | {INDEX_FILE: index.encode(errors="replace")}


def plotly_script() -> Path:
    """Finds the file without importing the package, of which nothing else is used."""
    spec = util.find_spec("plotly")
    path = Path(spec.origin).parent / "package_data" / "plotly.min.js" if spec and spec.origin else None
    if path is None or not path.is_file():
        raise UsageError("The dashboard needs plotly.js, which is not installed.", "Run `pip install -U plotly`.")
    return path


def _title(red: Sequence[Incident], record: Record) -> Title:
    if red:
        return Title(worst(each.failure.outcome for each in red), f"{count(len(red), 'failure')} now")
    if record.is_behind:
        return Title("inconclusive", "This checkout is behind")
    if not record.timeline.runs:
        return Title("measured", "No run yet")
    latest = record.titles.get(record.timeline.runs[-1].run_id)
    if latest is None or latest.tone == "incomplete":  # The fault may be no cell's.
        return Title("incomplete", "The latest run is incomplete")
    return Title("pass", "Nothing is red")


def _described(metric: Metric) -> dict[str, str]:
    return {"name": metric.name, "title": metric.title, "unit": metric.unit, "better": metric.better}
