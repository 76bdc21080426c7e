"""JUnit XML: a suite for each device and a test for each cell. It is green only if the run's exit code is 0."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from dgcloud.printable import printable
from dgcloud.report import budgets, novelty, wording
from dgcloud.report.columns import columns_for
from dgcloud.report.rows import Row, State, by_device, conclusion, rows_of
from dgcloud.schema.results import LeftOut, Results
from dgcloud.schema.verdict import RuleChange

_ELEMENTS: dict[State, str] = {
    "regression": "failure",
    "inconclusive": "failure",
    "incomplete": "error",
    "unsupported": "skipped",
}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(results: Results) -> str:
    root = ElementTree.Element("testsuites", name="dgcloud")
    rows = rows_of(results)
    for device, cells in by_device(rows).items():
        suite = ElementTree.SubElement(root, "testsuite", name=_text(device or "dgcloud"))
        for row in cells:
            _add_cell(suite, row)
    if results.left_out:
        _add_left_out(root, results.left_out)
    if results.gate and results.gate.rule_changes:
        _add_loosened(root, results.gate.rule_changes)
    outcome, title = wording.headline(results)
    if outcome != "pass" and not any(_ELEMENTS.get(row.state) in ("failure", "error") for row in rows):
        # No cell is at fault, as when a log has no results; an empty report would read as a pass.
        suite = ElementTree.SubElement(root, "testsuite", name="dgcloud")
        case = ElementTree.SubElement(suite, "testcase", classname="dgcloud", name="run")
        problem = ElementTree.SubElement(case, _ELEMENTS[outcome], type=outcome, message=title)
        problem.text = _text("\n".join(conclusion(results)))
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _add_left_out(root: ElementTree.Element, left_out: LeftOut) -> None:
    """As skipped tests, because a CI server may refuse a report that has no test at all."""
    suite = ElementTree.SubElement(root, "testsuite", name="unchanged")
    for name in left_out.cases:
        case = ElementTree.SubElement(suite, "testcase", classname="unchanged", name=_text(name))
        ElementTree.SubElement(case, "skipped", message=_text(f"Unchanged since {left_out.revision}."))


def _add_loosened(root: ElementTree.Element, changes: Sequence[RuleChange]) -> None:
    """As skipped tests, which a CI server lists without failing."""
    suite = ElementTree.SubElement(root, "testsuite", name="loosened")
    for change in changes:
        case = ElementTree.SubElement(suite, "testcase", classname="loosened", name=_text(change.key))
        ElementTree.SubElement(case, "skipped", message=_text(f"{wording.LOOSENED}: {wording.rule_change(change)}"))


def _add_cell(suite: ElementTree.Element, row: Row) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(row.case))
    if (latency := row.result.latency_ms) and latency.median is not None:
        case.set("time", f"{latency.median / 1000:.6f}")
    operators = [f"Operators: {row.grown_operators}"] if row.grown_operators else []
    if tag := _ELEMENTS.get(row.state):
        problem = ElementTree.SubElement(case, tag, message=_text(row.reasons[0] if row.reasons else row.word))
        if tag != "skipped":
            problem.set("type", row.state)
            ages = [novelty.of_check(check) for check in row.verdict.checks if check.failure] if row.verdict else []
            problem.text = _text("\n".join(row.reasons + operators + ages))
    lines = [f"{column.title}: {column.texts[0]}" for column in columns_for([row])]
    lines += [f"budget met: {budgets.in_words(use)}" for use in row.budgets_met]
    warnings = [] if tag else row.reasons
    ElementTree.SubElement(case, "system-out").text = _text("\n".join(lines + warnings + operators + row.cautions))


def _text(text: str) -> str:
    """XML 1.0 has no way to write these, even escaped."""
    return re.sub(r"[\ud800-\udfff\ufffe\uffff]", "\ufffd", printable(text))
