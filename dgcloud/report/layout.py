"""Chooses the sections of a report, for a run, a comparison or a verdict alone."""

from collections.abc import Sequence
from typing import Literal

from dgcloud.report import budgets, details, novelty, tables, wording
from dgcloud.report.comparison import tables as comparison
from dgcloud.report.rows import Row, reasons_of, remarks, rows_of, rows_of_verdict
from dgcloud.report.sections import Command, Findings, Footer, Notes, Report, Section, TextSection, Title
from dgcloud.schema.commits import short_commit
from dgcloud.schema.results import Result, Results
from dgcloud.schema.trends import Trend
from dgcloud.schema.verdict import Verdict

Medium = Literal["terminal", "markdown", "html"]


def report_of(results: Results, medium: Medium, *, stored: bool = False, trends: Sequence[Trend] = ()) -> Report:
    """Lays out a run or a comparison. Only the body depends on the medium."""
    rows = rows_of(results)
    caveats = [wording.host_caveat(results), wording.usage(results)]
    answer = None
    if results.comparison:
        title = comparison.title(results)
        body = comparison.sections(results, rows, with_charts=medium == "html")
        answer = comparison.what_to_ship(results)
        findings = Findings([], remarks(results))  # Each side's own are under its table.
        if not comparison.is_interleaved(results):
            findings = Findings([], [])
            caveats.insert(0, comparison.NOT_INTERLEAVED)
    else:
        title = Title(*wording.headline(results), wording.summary(results))
        body = _cells(results, rows, medium, trends)
        findings = Findings(reasons_of(rows), remarks(results))
    footer = Footer(
        caveats=list(filter(None, caveats)),
        run_id=results.run_id,
        is_stored=stored,
        created_at=results.created_at,
        commit=short_commit(results.git_commit) if results.git_commit else None,
    )
    beside_verdict = [*filter(None, [answer]), *_beside_verdict(findings, results.gate)]
    return Report(title, beside_verdict, list(filter(None, body)), footer)


def report_of_verdict(verdict: Verdict, judged: Sequence[Result]) -> Report:
    """Lays out a verdict without its run's figures, for a terminal."""
    rows = rows_of_verdict(verdict, judged)
    title = Title(verdict.outcome, wording.HEADLINES[verdict.outcome], wording.in_brief(verdict))
    findings = Findings(reasons_of(rows), verdict.notes)
    body = [*tables.for_each_device(rows), budgets.table(rows)]
    return Report(title, _beside_verdict(findings, verdict), list(filter(None, body)), Footer())


def _beside_verdict(findings: Findings, verdict: Verdict | None) -> list[TextSection]:
    """Lists what goes beside the title, in every report and format. `verdict` is None where no gate was asked for."""
    sections: list[TextSection] = [findings]
    if verdict:
        sections.append(Notes(novelty.HEADING, novelty.lines(verdict)))
        sections.append(Notes(wording.LOOSENED, list(map(wording.rule_change, verdict.rule_changes))))
        sections.append(Command(wording.TO_ACCEPT, verdict.accept_command or ""))
    return list(filter(None, sections))


def _cells(results: Results, rows: Sequence[Row], medium: Medium, trends: Sequence[Trend]) -> Sequence[Section]:
    if medium == "html":
        return details.sections(results, rows, trends)
    if medium == "markdown":
        return [tables.for_all_devices(rows), budgets.table(rows)]
    sections: list[Section] = [*tables.for_each_device(rows)]
    for row in rows:
        sections += tables.extras(row.result)
    return [*sections, budgets.table(rows)]
