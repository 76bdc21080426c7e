"""Markdown for a pull request or a job summary."""

import re
from collections.abc import Sequence

from dgcloud.printable import printable
from dgcloud.report import wording
from dgcloud.report.columns import Column, Item, columns_for
from dgcloud.report.rows import Row, reasons_of, remarks, rows_of, worst_first
from dgcloud.schema.results import Results
from dgcloud.schema.verdict import Outcome

_SIGNS: dict[Outcome, str] = {"pass": "✅", "inconclusive": "❔", "incomplete": "⚠️", "regression": "❌"}
# A name may hold backticks too, so only what is plainly dgcloud's counts: a command, a flag, or a key of several words.
_ESCAPED_CODE = re.compile(r"(?<!\S)\\`((?:dgcloud|submit) [A-Za-z0-9 -]+|--[a-z-]+|[a-z]+(?:_[a-z0-9]+)+|aar)\\`")
OPEN_ROWS = 20
# GitHub refuses a comment of over 65,536 characters.
TABLE_CHARACTERS, LIST_CHARACTERS = 40_000, 20_000


def render(results: Results) -> str:
    rows = worst_first(rows_of(results))
    outcome, title = wording.headline(results)
    lines = [f"## {_SIGNS[outcome]} dgcloud: {title}", "", _prose(wording.summary(results)), ""]
    points = [f"- **{reason.word}** {escaped(reason.where)}: {_prose(reason.reason)}" for reason in reasons_of(rows)]
    points += [f"- {_prose(remark)}" for remark in remarks(results)]
    if points:
        lines += [*_within(points, LIST_CHARACTERS, "\n… and {} more."), ""]
    if len(rows) > OPEN_ROWS:
        lines += [f"<details><summary>All {len(rows)} cells</summary>", "", *_table(rows), "", "</details>", ""]
    elif rows:
        lines += [*_table(rows), ""]
    footer = [
        f"Run {escaped(results.run_id)}." if results.run_id else "",
        f"Commit {escaped(results.git_commit[:10])}." if results.git_commit else "",
        wording.host_caveat(results),
    ]
    return "\n".join([*lines, " ".join(filter(None, footer))]).rstrip() + "\n"


def _prose(text: str) -> str:
    """A sentence of dgcloud's own, whose commands and keys stay code. Nothing in them can be markup."""
    return _ESCAPED_CODE.sub(r"`\1`", escaped(text))


def _table(rows: Sequence[Row]) -> list[str]:
    columns = columns_for(rows)
    if any(row.result.device for row in rows):
        columns.insert(1, Column("device", lambda row: row.result.device or ""))
    return _within(table_lines(columns, rows), TABLE_CHARACTERS, "\n… and {} more cells.")


def table_lines(columns: Sequence[Column[Item]], items: Sequence[Item]) -> list[str]:
    head = [[column.title for column in columns], ["---:" if column.is_figure else "---" for column in columns]]
    body = [[escaped(column.text(item)) for column in columns] for item in items]
    return [f"| {' | '.join(cells)} |" for cells in head + body]


def _within(lines: Sequence[str], characters: int, rest: str) -> list[str]:
    for count, line in enumerate(lines):
        characters -= len(line) + 1
        if characters < 0:
            return [*lines[:count], rest.format(len(lines) - count)]
    return list(lines)


def escaped(text: str) -> str:
    """Keeps a name from becoming markup, a table's edge, a link, an emoji or a mention."""
    text = " ".join(printable(text).split())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is never emphasis, and scenario names are full of them.
    text = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)", r"\\\g<0>", text)
    # GitHub looks for these after it has undone escapes, so a zero-width space must break them up.
    return re.sub(r"(@(?=\w)|:(?=//|[a-z]\w*:)|\bwww(?=\.))", r"\1&#8203;", text)
