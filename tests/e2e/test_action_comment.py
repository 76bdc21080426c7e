"""The Action's comment on a pull request, against a stand-in for GitHub."""

import json
import os
import re
import runpy
import sys
import time

import pytest

from tests.support import needs
from tests.support.e2e.action import ACTION, QUICK, STEPS, Runner
from tests.support.models import onnx_model
from tests.support.rehearsal import github as stand_in
from tests.support.rehearsal.server import Response, Server

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="bash may be WSL's")

GREEN = "## ✅ dgcloud: Gate passed\n"
RED = "## ❌ dgcloud: Gate failed\n"
HEAD = "c0ffee" * 6 + "abcd"
SCRIPT = runpy.run_path(str(needs.ROOT / ".github/action/comment.py"))


@pytest.fixture
def github():
    server = stand_in.GitHubRehearsal()
    yield server
    server.stop()
    assert server.violations == []


@pytest.fixture
def runner(tmp_path, github):
    runner = Runner(tmp_path)
    event = runner.temp / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": stand_in.PULL_REQUEST, "head": {"sha": HEAD}}}))
    runner.event = "pull_request"
    runner.variables = {
        "GITHUB_API_URL": github.url,
        "GITHUB_SERVER_URL": "https://github.example",
        "GITHUB_REPOSITORY": stand_in.REPOSITORY,
        "GITHUB_EVENT_PATH": str(event),
        "GITHUB_WORKFLOW_REF": f"{stand_in.REPOSITORY}/.github/workflows/models.yml@refs/pull/7/merge",
        "GITHUB_JOB": "compare",
        "GITHUB_ACTION": "__your-org_dgcloud",
        "GITHUB_RUN_ID": "100",
    }
    runner.context |= {
        "inputs.comment": "true",
        "inputs.github-token": stand_in.WORKFLOW_TOKEN,
        "steps.submit.outputs.run-id": "",
        "steps.submit.outputs.exit-code": "",
    }
    return runner


@pytest.fixture
def finish(runner, monkeypatch, capsys):
    """Runs the last step in this process, after a run that left `report`. Gives what it printed."""

    def call(report, variables=None, **inputs):
        (runner.temp / "dgcloud-reports").mkdir(exist_ok=True)
        (runner.temp / "dgcloud-reports/report.md").write_text(report, encoding="utf-8")
        environ = runner.environ("comment-finish", **inputs) | {"RUN_ID": "a-run"} | (variables or {})
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environ)
            patch.setattr(time, "sleep", lambda secs: None)
            SCRIPT["main"]("finish")
        return capsys.readouterr().out

    return call


def shown(body):
    return re.sub(r"\A<!--.*?-->\n", "", body)


def test_the_comment_follows_a_pull_requests_pushes(runner, github):
    onnx_model(runner.workspace / "model.onnx")
    (runner.workspace / "dgcloud.toml").write_text(
        '[[models]]\nname = "@octocat <img src=x>"\nfile = "model.onnx"\nbaseline = "model.onnx"\n'
        "gate = { max_size_mb = 1e-9 }"
    )
    assert runner.run("comment-start") == 0
    assert "No verdict yet" in github.bodies[0]
    assert runner.run("submit", arguments=QUICK) == 1
    runner.context |= {f"steps.submit.outputs.{name}": value for name, value in runner.outputs.items()}
    assert runner.run("comment-finish") == 0
    (body,) = github.bodies
    assert shown(body).startswith(RED)
    assert "max_size_mb" in body
    assert re.search(r"\| [\d.]+ \| [\d.]+ \| [-+][\d.]+%", body)
    assert "octocat" in body
    assert "@octocat" not in body
    assert "<img" not in body
    assert HEAD in body
    assert "(https://github.example/acme/models/actions/runs/100)" in body

    runner.variables["GITHUB_RUN_ID"] = "101"
    assert runner.run("comment-start") == 0
    (body,) = github.bodies
    assert "Gate failed" not in body


@pytest.mark.parametrize(("exit_code", "says"), [("2", "exit code 2"), ("", "failed or was cancelled")])
def test_a_step_without_results_replaces_a_green_comment(runner, github, finish, exit_code, says):
    finish(GREEN)  # Its report stays in the folder.
    runner.context |= {"steps.submit.outputs.exit-code": exit_code, "steps.install.outputs.python": ""}
    assert runner.run("comment-finish") == 0
    (body,) = github.bodies
    assert shown(body).startswith("## ⚠️ dgcloud: No verdict\n")
    assert says in body
    assert STEPS["comment-finish"]["if"].startswith("always() && ")


@pytest.mark.parametrize("earlier_comments", [99, 100, 230])
def test_it_is_found_on_any_page(github, finish, earlier_comments):
    for _ in range(earlier_comments):
        github.add("reviewer", "Looks good")
    github.comments[0]["user"] = None  # A deleted account.
    assert finish(GREEN) == finish(RED, {"GITHUB_RUN_ID": "101"}) == ""
    assert len(github.comments) == earlier_comments + 1
    assert RED in github.bodies[-1]


def test_each_step_and_matrix_leg_keeps_its_own(github, finish):
    places = [
        {},
        {"GITHUB_ACTION": "__your-org_dgcloud_2"},
        {"GITHUB_JOB": "other"},
        {"GITHUB_WORKFLOW_REF": "acme/models/.github/workflows/other.yml@refs/pull/7/merge"},
        {"MATRIX": '{"model": "small"}'},
        {"MATRIX": '{"model": "` @octocat\\n\\n<b>"}'},
        {"DEVICES": "pixel-set"},
        {"WORKING_DIRECTORY": "speech"},
        {"HISTORY_NAME": "large"},
    ]
    for push in ("100", "101"):
        for number, place in enumerate(places):
            finish(f"push {push}, place {number}\n", place | {"GITHUB_RUN_ID": push})
    assert [shown(body).splitlines()[0] for body in github.bodies] == [f"push 101, place {n}" for n in range(9)]
    assert "from `compare / ' @octocat <b> / host`." in github.bodies[5]


def test_a_slow_run_of_an_earlier_push_does_not_replace_a_later_verdict(github, finish):
    finish(RED, {"GITHUB_RUN_ID": "1000"})
    assert "a later run" in finish(GREEN, {"GITHUB_RUN_ID": "999"})
    assert RED in github.bodies[0]
    finish(GREEN, {"GITHUB_RUN_ID": "1000"})  # The same run, tried again.
    assert [GREEN in body for body in github.bodies] == [True]


@pytest.mark.parametrize("token", [stand_in.WORKFLOW_TOKEN, stand_in.PERSONAL_TOKEN])
def test_a_persons_copy_of_the_comment_is_left_alone(github, finish, token):
    finish(GREEN, {"GITHUB_RUN_ID": "999"})
    copy = github.comments.pop()["body"]
    github.add("reviewer", copy)
    assert finish(GREEN, github_token=token) == finish(RED, github_token=token) == ""
    theirs, ours = github.bodies
    assert theirs == copy
    assert RED in ours


def test_a_long_report_is_cut_at_a_line_and_keeps_its_verdict(github, finish):
    row = "| 模型 &lt;b&gt; | 1.00 to 2.00 |\n"
    assert finish(f"{RED}\n<details><summary>All</summary>\n\n{row * 5000}\n</details>\n") == ""
    (body,) = github.bodies
    assert shown(body).startswith(RED)
    assert len(body) > stand_in.MAX_CHARACTERS - 100
    assert f"{row}\n</details>\n\n… cut" in body
    assert HEAD in body


def test_a_forks_token_gives_a_warning_and_fails_nothing(runner, github):
    for step in ("comment-start", "comment-finish"):
        assert runner.run(step, github_token=stand_in.READ_ONLY_TOKEN) == 0
        (warning,) = runner.obeyed_commands()
        assert re.match(r"::warning title=dgcloud::.* 403 .*pull-requests: write", warning)
        assert STEPS[step]["continue-on-error"] is True
    assert github.comments == []


@pytest.mark.parametrize(
    "reply",
    [Response(500), Response(429), Response(200, "<html>"), Response(200, {"a": 1}), Response(mishap="reset")],
    ids=["500", "429", "html", "shape", "reset"],
)
def test_a_failed_listing_warns_and_makes_no_second_comment(github, finish, reply):
    finish(GREEN)
    github.interfere = lambda request, answer: reply if request.method == "GET" else answer()
    assert re.fullmatch(r"::warning title=dgcloud::.*\n", finish(RED))
    assert len(github.comments) == 1


def test_an_edit_is_tried_again_and_a_new_comment_is_not(github, finish):
    def lose_first_reply(request, answer):
        response = answer()
        is_first = [earlier.method for earlier in github.requests].count(request.method) == 1
        return Response(502) if is_first else response

    github.interfere = lose_first_reply
    assert "502 to POST" in finish(GREEN)
    assert finish(RED) == ""
    assert [RED in body for body in github.bodies] == [True]


def test_the_token_goes_nowhere_but_to_the_api(github, finish):
    strays = []
    elsewhere = Server("files", lambda request: strays.append(request) or Response(200, []))
    github.interfere = lambda request, answer: Response(302, headers={"Location": elsewhere.url})
    try:
        assert "302" in finish(GREEN)
    finally:
        elsewhere.stop()
    assert strays == []

    assert "secret" not in finish(GREEN, github_token="ghs_secret\nsecret")
    holders = [step.get("id") for step in ACTION["runs"]["steps"] if "token" in json.dumps(step).lower()]
    assert holders == ["comment-start", "comment-finish"]
    assert not any("token" in STEPS[step]["run"].lower() for step in holders)


def test_nothing_is_asked_without_a_pull_request_or_with_a_mistyped_input(runner, github, finish):
    assert "must be true or false" in finish(GREEN, comment="ture")
    (runner.temp / "event.json").write_text('{"ref": "refs/heads/main"}')
    assert finish(GREEN) == "This event has no pull request to comment on.\n"
    assert github.requests == []
