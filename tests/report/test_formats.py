import csv
import io
import json
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from dgcloud.gate.verdict import judge
from dgcloud.report import junit, markdown, spreadsheet, terminal, wording
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.records import Accuracy
from dgcloud.schema.results import Latency, Result, Results
from dgcloud.store.runs import Store
from dgcloud.store.upgrade import upgrade
from tests.support.needs import ROOT
from tests.support.report import samples

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "a|b `c` *d* _e_ [f](g) ~~h~~ \\",
    "=cmd|' /C calc'!A0",
    "@team &amp; [red]x[/red] :smile:",
    "line\nbreak\x1b[2J\x00",
]


@pytest.fixture(scope="module")
def mixed():
    return samples.grid(2, 2, 3)


def named(name):
    failed = Result(model=name, scenario=name, device=name, status="failed", error=name)
    return samples.judged([samples.measured(name, name, name[::-1]), failed])


def drawn(results, width):
    console = Console(file=io.StringIO(), width=width, markup=False, highlight=False, emoji=False)
    terminal.draw_results(console, results, stored=True)
    return console.file.getvalue()


def test_the_worst_outcome_leads_in_every_format(mixed):
    assert drawn(mixed, 120).splitlines()[-1].startswith("Gate failed")
    assert "Gate failed" in markdown.render(mixed).splitlines()[0]
    root = ElementTree.fromstring(junit.render(mixed))
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("12", "1", "4")
    verdicts = [row["verdict"] for row in csv.DictReader(io.StringIO(spreadsheet.render_cells(mixed)))]
    assert (verdicts.count("regression"), verdicts.count("incomplete"), verdicts.count("pass")) == (1, 4, 7)


@pytest.mark.parametrize(
    "cells",
    [[], [samples.measured("m", "s", "d")], [Result(model="m", scenario="s", device="d", status="unsupported")]],
)
def test_junit_is_never_green_for_an_incomplete_run(cells):
    root = ElementTree.fromstring(junit.render(Results(run_id=None, complete=False, results=cells)))
    assert root.get("errors") == "1"


def test_one_lost_phone_is_one_finding(mixed):
    assert drawn(mixed, 120).count("no log") == 1


@pytest.mark.parametrize("width", [50, 80, 160])
def test_the_table_fits_the_terminal_and_keeps_the_median(mixed, width):
    table = drawn(mixed, width).split("\n\n")[0].splitlines()[1:]
    assert max(map(len, table)) <= width
    assert wording.figure(mixed.results[0].latency_ms.median) in table[1] + table[2]
    assert "…" not in "".join(table)


def test_a_mean_is_never_shown_as_a_median():
    imported = Result(model="m", scenario=None, device=None, status="ok", latency_ms=Latency(mean=12.5))
    text = drawn(Results(run_id=None, complete=True, results=[imported]), 80)
    assert "mean ms" in text
    assert "median" not in text


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    results = named(name)
    shown = " ".join(name.split()).replace("\x1b", "\\x1b").replace("\x00", "\\x00")

    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown.render(results))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert shown in [child.content.replace("\u200b", "") for child in inline]
    assert "@team" not in markdown.render(results)

    assert shown in " ".join(ElementTree.fromstring(junit.render(results)).find(".//testcase").get("name").split())
    for text in (spreadsheet.render_cells(results), spreadsheet.render_profiles(results)):
        fields = [row[key] for row in csv.DictReader(io.StringIO(text)) for key in ("model", "scenario", "device")]
        assert not any(field.startswith(("=", "+", "-", "@")) for field in fields)
    assert shown in " ".join(drawn(results, 200).split())


def test_a_change_is_given_without_the_gate_and_is_still_a_number_in_csv():
    results = upgrade(Results(run_id=None, complete=True, results=[samples.measured("m", "s", "d", slower=0.8)]))
    [row] = csv.DictReader(io.StringIO(spreadsheet.render_cells(results)))
    assert float(row["change_percent"]) == pytest.approx(-20, abs=1)


def test_markdown_fits_a_pull_request_comment():
    cells = [
        Result(model=f"m{n}" * 9, scenario="s", device="d", status="failed", error=f"e{n}" * 20) for n in range(3000)
    ]
    text = markdown.render(Results(run_id=None, complete=False, results=cells))
    assert len(text) < 65_536
    assert "more cells" in text


@pytest.mark.parametrize(("value", "text"), [(0, "0"), (0.000412, "0.000412"), (1.234, "1.23"), (45678.9, "45,679")])
def test_figures_have_three_digits_and_no_exponent(value, text):
    assert wording.figure(value) == text


def test_the_command_writes_each_format_by_suffix(cli, project, mixed):
    Store.at(project).save(mixed)
    for name, start in {
        "r.html": "<!doctype",
        "r.md": "## ",
        "r.xml": "<?xml",
        "r.csv": "run_id,",
        "r.json": "{",
    }.items():
        assert cli("report", "--out", name).returncode == 0
        assert (project / name).read_text(encoding="utf-8").lstrip().startswith(start)
    assert cli("report", "--format", "profile-csv").stdout.count("\n") == 1 + 8 * 4
    assert cli("report", "--out", "r.pdf").returncode == 2
    assert cli("report", "r.json", "--format", "markdown").stdout == markdown.render(mixed)


def test_results_follow_the_published_schema(mixed):
    published = json.loads((ROOT / "docs/results.schema.json").read_text(encoding="utf-8"))
    jsonschema.validate(json.loads(mixed.model_dump_json()), published)


def test_one_outlier_leaves_the_spread_alone():
    result = Result(model="m", scenario=None, device=None, status="ok", samples_ms=[9.5, 9.9, 10, 10.1, 900])
    assert wording.spread(result) == "±1.0%"


def test_csv_has_the_evaluators_figures():
    cell = Result(model="net", status="ok", accuracy=Accuracy(passed=True, metrics={"top_1": 0.75, "top_5": 1}))
    (row,) = csv.DictReader(io.StringIO(spreadsheet.render_cells(Results(run_id=None, complete=True, results=[cell]))))
    assert (row["top_1"], row["top_5"], row["max_phone_error_rate"]) == ("0.75", "1.0", "")


def test_markdown_keeps_its_own_commands_as_code():
    warning = "If `x` is intended, run `dgcloud baseline accept --last 5`, or raise `max_secs`."
    page = MarkdownIt().render(markdown.render(Results(run_id=None, complete=True, results=[], warnings=[warning])))
    assert (
        "If `x` is intended, run <code>dgcloud baseline accept --last 5</code>, or raise <code>max_secs</code>" in page
    )


def test_repeats_of_one_cell_count_once():
    repeats = [Result(model="net", status="ok", latency_ms=Latency(median=9)) for _ in range(3)]
    results = Results(run_id=None, complete=True, results=repeats)
    assert wording.tally(results) == "3 of 3 runs of 1 cell measured."
    results.gate = judge(results, GatePolicy(suite=GateSettings(max_median_ms=5)))
    assert results.gate.summary.startswith("1 of 1 cell failed.")
    assert "- **FAIL** net: " in markdown.render(results)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("note", ["Accuracy is undecided", "easured on an emulator"])
def test_what_the_gate_notes_too_is_said_once(gated, note):
    cell = samples.measured("net", "cpu", "phone", jobs=0)
    cell.accuracy.undecided, cell.flags = "near_zero", ["emulator"]
    results = samples.judged([cell]) if gated else Results(run_id=None, complete=True, results=[cell])
    for text in (drawn(results, 160), markdown.render(results), junit.render(results)):
        assert text.count(note) == 1


def test_a_doubt_in_a_failed_cell_is_not_called_a_failure():
    cell = samples.measured("net", "cpu", "phone", slower=1.3)
    cell.pairs[0].baseline_size_bytes = 1_000_000
    text = " ".join(drawn(samples.judged([cell]), 200).split())
    assert "FAIL: net / cpu on Pixel 8 (phone): Model size" in text
    assert "inconclusive: net / cpu on Pixel 8 (phone): +" in text
