"""The folder that a dashboard is written to. Nothing in it is replaced or removed unless dgcloud put it there."""

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from dgcloud import atomic
from dgcloud.errors import UsageError
from dgcloud.report import html
from dgcloud.report.dashboard.page import INDEX_FILE, REPORTS_FOLDER, SCRIPTS_FOLDER, report_file
from dgcloud.report.layout import report_of
from dgcloud.report.sections import Title
from dgcloud.schema.base import Document
from dgcloud.store.history import CACHE_KEY
from dgcloud.store.runs import RESULTS_FILE, Store, is_run_id, read_results
from dgcloud.store.workers import head_start

_MANIFEST_FILE = "dgcloud-dashboard.json"
_SCRIPT_NAME = re.compile(r"\w+-[0-9a-f]{10}\.js")


class _Report(Document):
    source: str
    """A digest of the results, and of the release that laid them out."""
    title: Title


class _Manifest(Document):
    reports: dict[str, _Report] = {}
    """By the run's id."""


class DashboardFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._manifest = _Manifest()
        if os.path.lexists(path) and not path.is_dir():
            raise UsageError(f"{path} is not a folder.", "Give --out a folder, which need not exist.")
        if (path / _MANIFEST_FILE).is_file():
            with contextlib.suppress(ValidationError):
                self._manifest = _Manifest.model_validate_json((path / _MANIFEST_FILE).read_bytes())
            return
        for name in (INDEX_FILE, REPORTS_FOLDER, SCRIPTS_FOLDER):
            if os.path.lexists(path / name):
                raise UsageError(f"{path / name} exists, and is not a dashboard's.", "Give --out another folder.")

    def claim(self) -> None:
        """Marks the folder first, so that an interrupted write can be made again."""
        self._write(_MANIFEST_FILE, self._manifest.model_dump_json())

    def begin_reports(self, store: Store, run_ids: Collection[str]) -> None:
        """Has other processes write those that are new, if they are many."""
        new_ids = [run_id for run_id in run_ids if run_id not in self._manifest.reports]
        self._manifest.reports.update(head_start(partial(self._added_reports, store), new_ids))

    def _added_reports(self, store: Store, run_ids: Sequence[str]) -> list[tuple[str, _Report]]:
        for run_id in run_ids:
            with contextlib.suppress(UsageError):
                self.add_report(store, run_id)
        return [(run_id, report) for run_id in run_ids if (report := self._manifest.reports.get(run_id))]

    def add_report(self, store: Store, run_id: str) -> Title:
        """Writes the run's report, unless it is there already."""
        path = store.folder(run_id) / RESULTS_FILE
        source = hashlib.sha256(CACHE_KEY.encode() + path.read_bytes()).hexdigest()[:16]
        written = self._manifest.reports.get(run_id)
        if written is None or written.source != source or not (self._path / report_file(run_id)).is_file():
            report = report_of(read_results(path, RESULTS_FILE), "html")
            self._write(report_file(run_id), html.write(report))
            written = self._manifest.reports[run_id] = _Report(source=source, title=report.title)
        return written.title

    def finish(self, files: Mapping[str, bytes], run_ids: Collection[str]) -> None:
        """Writes the files in order, and then removes those of an earlier dashboard that nothing links to."""
        for name, content in files.items():
            self._write(name, content)
        for script in (self._path / SCRIPTS_FOLDER).glob("*.js"):
            if _SCRIPT_NAME.fullmatch(script.name) and f"{SCRIPTS_FOLDER}/{script.name}" not in files:
                script.unlink(missing_ok=True)
        reports = self._manifest.reports
        for report in (self._path / REPORTS_FOLDER).glob("*.html"):
            if report.stem not in run_ids and (report.stem in reports or is_run_id(report.stem)):
                report.unlink(missing_ok=True)
        self._manifest.reports = {run_id: report for run_id, report in reports.items() if run_id in run_ids}
        self.claim()

    def _write(self, name: str, content: str | bytes) -> None:
        atomic.write(self._path / name, content, durable=False)
