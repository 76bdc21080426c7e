"""A stored run, or any file of results, rendered in a report's format."""

from typing import Literal, get_args

from dgcloud.errors import IncompleteError, UsageError, did_you_mean
from dgcloud.report import junit, markdown, operators, spreadsheet
from dgcloud.schema.results import Results
from dgcloud.store.runs import Store

ReportFormat = Literal["text", "html", "markdown", "junit", "csv", "profile-csv", "json"]


def render(results: Results, form: ReportFormat, store: Store) -> str:
    """The store gives the HTML report its trends."""
    if form not in get_args(ReportFormat):
        raise UsageError(f"There is no report format '{form}'.", did_you_mean(str(form), get_args(ReportFormat)))
    stored = store.has(results.run_id)
    match form:
        case "text":
            from dgcloud.report import terminal

            return terminal.render(results, stored=stored)
        case "html":
            from dgcloud.report import html
            from dgcloud.store.history import trends

            return html.render(results, trends(store, until=results.run_id).trends if stored else ())
        case "markdown":
            return markdown.render(results)
        case "junit":
            return junit.render(results)
        case "csv":
            return spreadsheet.render_cells(results)
        case "profile-csv":
            if not any(result.profile for result in results.results):
                advice = operators.advice_without_profiles(results.results)
                raise IncompleteError("These results hold no operator profile.", advice)
            return spreadsheet.render_profiles(results)
        case "json":
            return results.model_dump_json(indent=2) + "\n"
