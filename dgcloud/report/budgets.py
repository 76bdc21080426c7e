"""The budgets that were met, and by how much."""

from collections.abc import Sequence

from dgcloud.gate.wording import beside
from dgcloud.report.rows import Row
from dgcloud.report.sections import Column, Table
from dgcloud.schema.verdict import BudgetUse

HEADING = "Budgets met"


def table(rows: Sequence[Row]) -> Table:
    """Lists the narrowest margin first. Empty where no budget was met."""
    met = [(row, use) for row in rows for use in row.budgets_met]
    met.sort(key=lambda pair: pair[1].margin_percent)
    columns = [
        Column("case", [row.case for row, _ in met]),
        Column("device", [row.device_title for row, _ in met]),
        Column("budget", [use.key for _, use in met], "phrase"),
        Column("limit", [f"{use.bound:g}" for _, use in met], "figure"),
        Column("measured", [beside(use.value, use.bound) for _, use in met], "figure"),
        Column("margin", [_margin(use) for _, use in met], "figure"),
    ]
    return Table(HEADING, [column for column in columns if any(column.texts)])


def in_words(use: BudgetUse) -> str:
    """Such as `max_median_ms = 20, with 35% to spare`."""
    return f"{use.key} = {use.bound:g}, with {_margin(use)} to spare"


def tightest(uses: Sequence[BudgetUse]) -> str:
    return in_words(min(uses, key=lambda use: use.margin_percent)) if uses else ""


def _margin(use: BudgetUse) -> str:
    return f"{use.margin_percent:.{1 if use.margin_percent < 10 else 0}f}%"
