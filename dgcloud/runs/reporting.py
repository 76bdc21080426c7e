"""A stored run, or any file of results, rendered in a report's format."""

from typing import Literal

from dgcloud.errors import IncompleteError
from dgcloud.report import junit, markdown, spreadsheet
from dgcloud.schema.results import Results
from dgcloud.store.runs import Store

ReportFormat = Literal["html", "markdown", "junit", "csv", "profile-csv", "json"]


def render(results: Results, form: ReportFormat, store: Store) -> str:
    """The store gives the HTML report its trends."""
    match form:
        case "html":
            from dgcloud.report import html
            from dgcloud.store.history import trends

            stored = results.run_id in store.run_ids()
            return html.render(results, trends(store, until=results.run_id).trends if stored else ())
        case "markdown":
            return markdown.render(results)
        case "junit":
            return junit.render(results)
        case "csv":
            return spreadsheet.render_cells(results)
        case "profile-csv":
            if not any(result.profile for result in results.results):
                raise IncompleteError("These results hold no operator profile.", "Make one with `submit --profile`.")
            return spreadsheet.render_profiles(results)
        case "json":
            return results.model_dump_json(indent=2) + "\n"
