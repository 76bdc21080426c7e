"""Work is counted in function calls, which no load on the machine changes."""

import cProfile
import pstats

import pytest

from dgcloud.report import html
from dgcloud.schema.work import Work
from tests.support.gate.runs import cell, run, verdict_of


def suite(size, night, prefix="net"):
    cells = [
        cell(model=f"{prefix}{number}", conditions={"model_sha256": f"{prefix}{number}"}, work=Work(), variant="small")
        for number in range(size)
    ]
    return run(*cells, night=night)


def calls(size, prefix):
    earlier, results = [suite(size, night) for night in range(2)], suite(size, 2, prefix)
    with cProfile.Profile() as profile:
        results.gate = verdict_of(results, stored=earlier)
        html.render(results)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("prefix", ["net", "replaced"])
def test_each_further_cell_costs_the_gate_and_the_report_the_same(prefix):
    calls(1, prefix)  # Builds what is cached.
    few, more, most = (calls(size, prefix) for size in (10, 50, 90))
    assert most - more < 1.03 * (more - few)
