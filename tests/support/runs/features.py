"""Writes features into a team's configuration, and finds them in its results."""

import json

from dgcloud.runs.submit import Submission, submit
from dgcloud.suite.request import SuiteRequest

PLAIN_BUDGET = "[gate]\nmax_median_ms = 100\n"


HIGH_SET = '[devices.high]\nfarm = "firebase"\ndevices = ["p2"]\n'


def feature(name="both", models=("net", "other"), **keys):
    keys = {"secs": 60, "fps": 30} | keys
    lines = [f"{key} = {value}" for key, value in keys.items() if value is not None]
    return "\n".join(["[[features]]", f'name = "{name}"', f"models = {json.dumps(models)}", *lines, ""])


def result_of(results, name="both"):
    return next(result for result in results.results if result.model == name and result.feature)


def failed_checks(team, name="both"):
    return [check.name for check in team.cell(name).checks if check.outcome != "pass"]


def run(team, *, gate=True, changed_only=False, **request):
    submission = Submission(SuiteRequest(cwd=team.folder, **request), ["set"], gate=gate, changed_only=changed_only)
    return submit(submission, team.services())


def branch_from(team, tables):
    team.configure(tables=tables)
    team.git.commit()
    team.branch()
