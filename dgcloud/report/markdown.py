"""Writes a report as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Sequence

from dgcloud.printable import printable
from dgcloud.report.layout import report_of
from dgcloud.report.sections import Command, Findings, Footer, Notes, Report, Section, Table, Tone
from dgcloud.schema.results import Results

_SIGNS: dict[Tone, str] = {"pass": "✅ ", "inconclusive": "❔ ", "incomplete": "⚠️ ", "regression": "❌ "}
# A name may hold backticks too, so only what is plainly dgcloud's counts: a command, a flag, or a key of several words.
_ESCAPED_CODE = re.compile(r"(?<!\S)\\`((?:dgcloud|submit) [A-Za-z0-9 -]+|--[a-z-]+|[a-z]+(?:_[a-z0-9]+)+|aar)\\`")
OPEN_ROWS = 20
# GitHub refuses a comment of over 65,536 characters.
REPORT_CHARACTERS, LIST_CHARACTERS = 60_000, 20_000


def render(results: Results) -> str:
    return write(report_of(results, "markdown"))


def write(report: Report) -> str:
    title = report.title
    blocks = [f"## {_SIGNS.get(title.tone, '')}dgcloud: {escaped(title.text)}", _prose(title.summary)]
    for section in (*report.beside_verdict, *report.body):
        blocks += _blocks(section, room=REPORT_CHARACTERS - sum(map(len, blocks)))
    blocks.append(_footer(report.footer))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _blocks(section: Section, room: int) -> list[str]:
    """Writes a section as paragraphs, some of which may be empty. Lists and tables are cut to `room` characters."""
    match section:
        case Findings(reasons, remarks):
            items = [f"**{each.word}** {escaped(each.where)}: {_prose(each.reason)}" for each in reasons]
            return [_list([*items, *map(_prose, remarks)], room)]
        case Notes(heading, lines):
            return [_heading(heading), _list([_prose(line) for line in lines], room)]
        case Command(heading, text):
            return [_heading(heading), _code_block(text)]
        case Table():
            heading = _heading(", ".join(filter(None, (section.heading, section.about))))
            conclusion = section.conclusion and f"**{_prose(section.conclusion)}**"
            notes = _list([_prose(note) for note in section.notes], room)
            return [heading, conclusion, _table(section, room - len(notes)), notes]
    raise TypeError(f"Markdown cannot show {type(section).__name__}.")


def _heading(text: str) -> str:
    return text and f"### {escaped(text)}"


def _list(items: Sequence[str], room: int) -> str:
    return _within([f"- {item}" for item in items], min(room, LIST_CHARACTERS), "… and {} more.")


def _code_block(text: str) -> str:
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}sh\n{printable(text)}\n{fence}"


def _table(table: Table, room: int) -> str:
    titles = [column.title for column in table.columns]
    alignments = ["---:" if column.kind == "figure" else "---" for column in table.columns]
    head = f"{_table_line(titles)}\n{_table_line(alignments)}"
    lines = [_table_line([escaped(text) for text in row]) for row in table.rows]
    text = head + "\n" + _within(lines, room - len(head), "… and {} more cells.")
    if len(lines) > OPEN_ROWS:
        return f"<details><summary>All {len(lines)} cells</summary>\n\n{text}\n\n</details>"
    return text


def _table_line(texts: Sequence[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _footer(footer: Footer) -> str:
    sentences = []
    if footer.run_id:
        sentences.append(f"Run {footer.run_id}.")
    if footer.commit:
        sentences.append(f"Commit {footer.commit}.")
    return escaped(" ".join([*sentences, *footer.caveats]))


def _within(lines: Sequence[str], room: int, rest: str) -> str:
    """Joins as many lines as fit in `room` characters. `rest` counts the others."""
    for count, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return "\n".join([*lines[:count], "", rest.format(len(lines) - count)])
    return "\n".join(lines)


def _prose(text: str) -> str:
    """Escapes a sentence of dgcloud's own, whose commands and keys stay code. Nothing in them can be markup."""
    return _ESCAPED_CODE.sub(r"`\1`", escaped(text))


def escaped(text: str) -> str:
    """Keeps a name from becoming markup, a table's edge, a link, an emoji or a mention."""
    text = " ".join(printable(text).split())
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is never emphasis, and scenario names are full of them.
    text = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)", r"\\\g<0>", text)
    # GitHub looks for these after it has undone escapes, so a zero-width space must break them up.
    return re.sub(r"(@(?=\w)|:(?=//|[a-z]\w*:)|\bwww(?=\.))", r"\1&#8203;", text)
