"""What the API returns, as rows for pandas and as a table in a notebook. The writers are imported when one is shown."""

from collections.abc import Sequence
from typing import get_args

from dgcloud.errors import UsageError
from dgcloud.report.flat import FlatRow, flat_rows
from dgcloud.runs.status import DryRun, RunStatus
from dgcloud.schema.base import Document
from dgcloud.schema.bisection import Bisection
from dgcloud.schema.results import Results
from dgcloud.schema.trends import History
from dgcloud.schema.verdict import Verdict

Tabular = Results | Verdict | History | DryRun | RunStatus | Bisection


class Rows(list[FlatRow]):
    """A list of dicts with the same keys and scalar values, which `pandas.DataFrame` takes as it is."""

    def _repr_html_(self) -> str:
        from dgcloud.report import notebook

        return notebook.of_rows(self)


def rows_of(found: Tabular | Sequence[Document] | Rows) -> Rows:
    if isinstance(found, Rows):
        return found
    if isinstance(found, Results):
        from dgcloud.report.spreadsheet import cell_rows

        return Rows(flat_rows(cell_rows(found)))
    if isinstance(found, History):
        lines = [
            trend.model_dump(exclude={"points"}) | {"figure": found.metric} | dict(point)
            for trend in found.trends
            for point in trend.points
        ]
        return Rows(flat_rows(lines))
    if isinstance(found, DryRun | RunStatus):
        return Rows(flat_rows(dict(job) | {"devices": list(job.devices)} for job in found.jobs))
    if isinstance(found, Verdict):
        return Rows(flat_rows(found.cells))
    if isinstance(found, Bisection):
        return Rows(flat_rows(found.versions))
    if isinstance(found, list | tuple) and all(isinstance(each, Document) for each in found):
        return Rows(flat_rows(found))
    raise UsageError(
        f"A {type(found).__name__} has no rows.",
        "Give results, a verdict, a history, a dry run, a status or a bisection, or a list of their parts.",
    )


def show_in_notebooks() -> None:
    """Gives these classes the method that Jupyter looks for. They lie below the reports, so they cannot define it."""
    for kind in get_args(Tabular):
        kind._repr_html_ = _html


def _html(found: Tabular) -> str:
    from dgcloud.report import notebook

    if isinstance(found, Results):
        return notebook.of_results(found)
    return notebook.of_rows(rows_of(found), _summary(found))


def _summary(found: Tabular) -> str:
    if isinstance(found, Verdict):
        return f"{found.outcome}: {found.summary}"
    if isinstance(found, Bisection):
        return found.summary
    if isinstance(found, RunStatus):
        return f"Run {found.run_id}: {found.state}"
    if isinstance(found, DryRun):
        price = "" if found.cost.usd is None else f", about {found.cost.usd:.2f} USD"
        excess = f" It would be refused: {found.over_budget}." if found.over_budget else ""
        return f"Cells: {found.cells}. Paid device minutes: {found.cost.device_minutes}{price}.{excess}"
    return " ".join(found.skipped) if isinstance(found, History) else ""
