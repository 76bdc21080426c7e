"""Each kind of section that may go beside the verdict, in each format."""

import io
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from dgcloud.report import html, markdown, terminal
from dgcloud.report.layout import report_of
from dgcloud.report.sections import Command, Notes
from dgcloud.schema.results import Result, Results
from tests.report.test_formats import HOSTILE, drawn
from tests.support.report import samples
from tests.support.report.browser import chromium

COMMAND = "dgcloud accept 'a  ``` <b>&amp;\t*c* [red] @d \\' --reason \"" + "Why it is meant. " * 12 + '"'
ONE_CELL = samples.grid(1, 1, 1)


def with_sections(medium, *sections, results=ONE_CELL):
    report = report_of(results, medium)
    return replace(report, beside_verdict=[*report.beside_verdict, *sections])


def in_terminal(*sections):
    console = Console(file=io.StringIO(), width=60)
    terminal.write(console, with_sections("terminal", *sections))
    return console.file.getvalue().splitlines()


def test_a_command_is_one_whole_line_in_a_narrow_terminal():
    lines = in_terminal(Command("To accept it", COMMAND))
    assert lines[lines.index("To accept it") + 1] == COMMAND
    assert lines[-1].startswith("Gate failed")


def test_a_command_is_verbatim_in_markdown_however_much_else_is_cut():
    cells = [Result(model=f"m{n}" * 9, status="failed", error=f"e{n}" * 20) for n in range(3000)]
    results = Results(run_id=None, complete=False, results=cells)
    sections = Notes("Rules", ["rule " * 20] * 1000), Command("To accept it", COMMAND)
    text = markdown.write(with_sections("markdown", *sections, results=results))
    assert len(text) < 65_536
    assert [token.content for token in MarkdownIt().parse(text) if token.type == "fence"] == [COMMAND + "\n"]


@pytest.mark.parametrize("text", HOSTILE)
def test_notes_stay_text_and_a_command_cannot_move_the_cursor(text):
    written = markdown.write(with_sections("markdown", Notes(text, [text])))
    inline = [child for token in MarkdownIt().parse(written) for child in token.children or ()]
    assert {child.type for child in inline if child.type != "softbreak"} == {"text", "strong_open", "strong_close"}
    assert "\x1b" not in "".join(in_terminal(Notes(text, [text]), Command(text, text)))
    assert "\x1b" not in markdown.write(with_sections("markdown", Command(text, text)))


def test_a_page_shows_notes_and_a_command_as_text_within_a_phones_width():
    report = with_sections("html", Notes("Rules", HOSTILE[:2]), Command("To accept it", COMMAND))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 375, "height": 700})
        page.set_content(html.write(report))
        assert page.locator("h2").all_inner_texts()[:3] == ["Findings", "Rules", "To accept it"]
        assert page.locator("ul").last.locator("li").all_inner_texts() == HOSTILE[:2]
        assert page.text_content("pre") == COMMAND
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_empty_section_is_left_out():
    assert not Notes("Rules", [])
    assert not Command("To accept it", "")
    assert report_of(Results(run_id=None, complete=True, results=[]), "markdown").beside_verdict == []


def test_before_and_after_have_a_column_each_and_leave_a_narrow_table_together():
    assert "| 9.01 | 10.4 |" in markdown.render(ONE_CELL)
    titles = [drawn(ONE_CELL, width).splitlines()[1] for width in range(60, 120, 3)]
    assert {("before ms" in line, "after ms" in line) for line in titles} == {(False, False), (True, True)}
