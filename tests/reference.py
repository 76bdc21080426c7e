"""Makes docs/reference.md from the configuration's JSON Schema, and the tables of checks and metrics."""

import json
import re

from dgcloud.gate.checks.table import CHECKS
from dgcloud.schema.contrast import AGREEMENT_FIGURES
from dgcloud.schema.metrics import METRICS, Growth, Interval

PAGE = """\
<!-- `python -m tests.schemas` writes this page from the code. -->

# Keys, metrics and checks

Every key of `dgcloud.toml`, then the [metrics and their budgets](#metrics), and the gate's [checks](#checks).
[Configuration](configuration.md) has examples.

{keys}

## Metrics

These are the names in `results[].metrics`, and for `history --metric`. A budget is a key of [`[gate]`](#gate).
1 MB is 1,000,000 bytes. [Measuring](measuring.md) says how each figure is taken.

{metrics}

## Checks

These are the names in `gate.cells[].checks[].name`. [Accepting a change](gate.md#accepting-a-change) passes all but
those marked ✗. [Checks](checks.md) explains the noisy ones, accuracy and collapse.

{checks}

Against earlier runs `latency` is called `history`, and against the pin `pinned_baseline`. `base_rules` holds a changed
model whose branch [removed a check or a cell](gate.md#whose-rules).
"""
BUDGET_KEYS = {metric.budget for metric in METRICS}


def reference_page(schema):
    return PAGE.format(keys=key_sections(schema), metrics=metric_table(), checks=check_table())


def table(titles, rows):
    def line(cells):
        return "|" + "".join(f" {cell} |" if cell else "|" for cell in cells)

    return "\n".join([line(titles), "|" + "---|" * len(titles), *map(line, rows)])


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def held_table(field):
    """Names the table that a field holds, and says whether it holds `one`, a `list` or a `map` of them."""
    for form, inner in (("one", field), ("list", field.get("items")), ("map", field.get("additionalProperties"))):
        if isinstance(inner, dict) and "$ref" in inner:
            return inner["$ref"].rpartition("/")[2], form
    return None, None


def table_headings(schema):
    """Heads each table as TOML does, at the shallowest place where it may stand."""
    headings = {}
    waiting = [("", schema)]
    for prefix, outer in waiting:
        for key, field in outer["properties"].items():
            name, form = held_table(field)
            if name and name not in headings:
                path = f"{prefix}{key}.NAME" if form == "map" else f"{prefix}{key}"
                headings[name] = f"[[{path}]]" if form == "list" else f"[{path}]"
                waiting.append((f"{path}.", schema["$defs"][name]))
    top_keys = list(schema["properties"])
    return dict(sorted(headings.items(), key=lambda item: top_keys.index(re.search(r"\w+", item[1])[0])))


def key_sections(schema):
    headings = table_headings(schema)
    listed = {}
    sections = [key_table(schema, "", headings, listed)]
    for name, heading in headings.items():
        definition = schema["$defs"][name]
        if not all(held_table(field)[0] for field in definition["properties"].values()):
            sections += [f"## `{heading}`", key_table(definition, heading, headings, listed)]
    return "\n\n".join(sections)


def key_table(definition, heading, headings, listed):
    """`listed` has the heading of each key so far, so that one which a table inherits is explained once."""
    rows, inherited = [], {}
    for key, field in from_first_required(definition):
        if key in BUDGET_KEYS or (not heading and held_table(field)[0]):
            continue
        assert field.get("description"), f"give `{key}` of {heading} a docstring"
        first_heading = listed.setdefault((key, json.dumps(field)), heading)
        if first_heading == heading or held_table(field)[0]:
            default = "Required" if key in definition.get("required", ()) else default_of(field)
            rows.append((key_cell(key, field, headings), default, meaning_of(field)))
        else:
            inherited.setdefault(first_heading, []).append(key)
    parts = [definition.get("description") if heading else None]
    parts += [table(("Key", "Default", "Meaning"), rows)] if rows else []
    parts += [f"It takes {code(keys)} as `{other}` does." for other, keys in inherited.items()]
    if BUDGET_KEYS & definition["properties"].keys():
        parts.append("It also takes the [budgets](#metrics), such as `max_median_ms`.")
    return "\n\n".join(filter(None, parts))


def from_first_required(definition):
    """Lists the fields so that a model's `file` comes before the tolerances that it inherits."""
    fields = list(definition["properties"].items())
    start = next((index for index, (key, _) in enumerate(fields) if key in definition.get("required", ())), 0)
    return fields[start:] + fields[:start]


def key_cell(key, field, headings):
    name, _ = held_table(field)
    anchor = re.sub(r"[^\w-]", "", headings[name]).lower() if name else None
    return f"[`{key}`](#{anchor})" if anchor else f"`{key}`"


def default_of(field):
    default = field.get("default")
    if default is None or default == []:
        return ""
    return f"`{default:g}`" if isinstance(default, float) else f"`{json.dumps(default)}`"


def meaning_of(field):
    choices = field.get("enum") or field.get("items", {}).get("enum")
    description = " ".join(field["description"].split())
    unnamed = [choice for choice in choices or () if f"`{choice}`" not in description]
    return f"{description} Values: {code(choices)}." if unnamed else description


def metric_table():
    rows = []
    for metric in METRICS:
        meaning = f"{metric.title[0].upper()}{metric.title[1:]}. {metric.description}".strip()
        rows.append((f"`{metric.name}`", metric.unit, code(filter(None, [metric.budget])), meaning))
    return table(("Metric", "Unit", "Budget", "Meaning"), rows)


def check_table():
    budgets = [check.name for check in CHECKS if check.topic == "budget"]
    rows = [
        (f"`{check.name}`" + ("" if check.acceptable else " ✗"), check.description or derived_description(check))
        for check in CHECKS
        if check.topic != "budget"
    ]
    rows.append((f"{code(dict.fromkeys(budgets))} ✗", "A figure breaks its budget, or the results lack that figure."))
    return table(("Check", "A cell does not pass when"), rows)


def derived_description(check):
    metric = check.metric
    rule = metric.compared if metric else None
    if isinstance(rule, Interval):
        return f"Its {metric.title} is [slower](statistics.md)."
    if isinstance(rule, Growth):
        share = f"`{rule.percent_key}`" if rule.percent_key else f"{rule.percent:g}%"
        limits = [share]
        if rule.floor_key:
            limits.append(f"`{rule.floor_key}`")
        elif not rule.percent_key:
            limits.append(f"{rule.floor:g} {'points' if metric.unit == '%' else metric.unit}")
        return f"Its {metric.title} grew by over {' and '.join(limits)}." + " Noisy." * rule.is_noisy
    keys = [figure.key for figure in AGREEMENT_FIGURES if figure.check == check.name]
    assert keys, f"give the check `{check.name}` a description"
    return f"Its outputs break your {code(keys)}."
