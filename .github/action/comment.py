"""Keeps one comment on the pull request: `start` withdraws the last verdict, and `finish` gives the new one.

It needs only the standard library, so that it also runs where dgcloud could not be installed. It never fails the job.
"""

from __future__ import annotations

import hashlib
import http.client
import itertools
import json
import os
import re
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_CHARACTERS = 65_536
MAX_LABEL_CHARACTERS = 200
COMMENTS_PER_PAGE = 100
TIMEOUT_SECS = 20
RETRY_PAUSES_SECS = (1, 3)


class NotPosted(Exception):
    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would take the token along to any host."""

    def redirect_request(self, *arguments: object) -> None:
        return None


class GitHub:
    def __init__(self, api_url: str, token: str) -> None:
        if not re.fullmatch(r"[!-~]+", token):  # http.client would quote a bad header in its error.
            raise NotPosted("`github-token` is empty, or is not a token.")
        self._api_url = api_url.rstrip("/")
        self._headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "User-Agent": "dgcloud-action",
            "X-GitHub-Api-Version": "2022-11-28",
        }

    def call(self, method: str, path: str, content: dict[str, str] | None = None) -> Any:
        """A POST is sent once, since one whose reply was lost may have made its comment."""
        for pause_secs in () if method == "POST" else RETRY_PAUSES_SECS:
            try:
                return self._send(method, path, content)
            except NotPosted as error:
                if error.status is not None and error.status < 500:
                    raise
            time.sleep(pause_secs)
        return self._send(method, path, content)

    def _send(self, method: str, path: str, content: dict[str, str] | None) -> Any:
        data = json.dumps(content).encode() if content else None
        request = urllib.request.Request(self._api_url + path, data, self._headers, method=method)
        try:
            with urllib.request.build_opener(NoRedirects).open(request, timeout=TIMEOUT_SECS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            error.close()
            reason = f"GitHub answered {error.code} to {method} {path}."
            if error.code in (403, 404):
                reason += " The job needs `pull-requests: write`, which a fork's pull request does not get."
            raise NotPosted(reason, error.code) from error
        except (OSError, http.client.HTTPException, json.JSONDecodeError) as error:
            raise NotPosted(f"GitHub gave no whole answer to {method} {path} ({type(error).__name__}).") from error

    def comments(self, path: str) -> Iterator[dict[str, Any]]:
        """Pages are asked for by number, so that no address in a reply is given the token."""
        for page in itertools.count(1):
            comments = self.call("GET", f"{path}?per_page={COMMENTS_PER_PAGE}&page={page}")
            yield from comments
            if len(comments) < COMMENTS_PER_PAGE:
                return

    def wrote(self, comment: dict[str, Any]) -> bool:
        """Anyone can paste the marker. A workflow's or an app's token writes as a bot, and may not ask who it is."""
        author = comment["user"] or {}
        if author.get("type") == "Bot":
            return True
        try:
            return bool(self.call("GET", "/user")["login"] == author.get("login"))
        except NotPosted as error:
            if error.status == 403:
                return False
            raise


def keep_comment(stage: str) -> None:
    if os.environ["COMMENT"].lower() != "true":
        raise NotPosted("`comment` must be true or false.")
    pull_request = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
    if not pull_request:
        print("This event has no pull request to comment on.")
        return
    github = GitHub(os.environ["GITHUB_API_URL"], os.environ["COMMENT_TOKEN"].strip())
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    thread = f"{issues}/{pull_request['number']}/comments"
    workflow_run = int(os.environ["GITHUB_RUN_ID"])
    marker = f"<!-- dgcloud {step_hash()} run "
    body = fitted(f"{marker}{workflow_run} -->\n{text_for(stage)}", footer(pull_request["head"]["sha"]))

    for comment in github.comments(thread):
        marked = re.match(rf"{marker}(\d+) -->", comment.get("body") or "")
        if not marked or not github.wrote(comment):
            continue
        if int(marked[1]) > workflow_run:
            print("The comment is left as it is: a later run of this workflow wrote it.")
        else:
            github.call("PATCH", f"{issues}/comments/{comment['id']}", {"body": body})
        return
    github.call("POST", thread, {"body": body})


def step_hash() -> str:
    """The same on every push, and another for each step and matrix leg.

    The inputs tell apart the calls of a reusable workflow, whose job and step have one name.
    """
    workflow_file = os.environ["GITHUB_WORKFLOW_REF"].partition("@")[0]
    place = [workflow_file, os.environ["GITHUB_JOB"], os.environ["GITHUB_ACTION"], json.loads(os.environ["MATRIX"])]
    inputs = [sorted(os.environ["DEVICES"].split()), os.environ["WORKING_DIRECTORY"], os.environ["HISTORY_NAME"]]
    return hashlib.sha256(json.dumps([place, inputs], sort_keys=True).encode()).hexdigest()[:16]


def text_for(stage: str) -> str:
    if stage == "start":
        return "## ⏳ dgcloud: No verdict yet\n\nMeasuring. If the workflow has ended, it was stopped without one.\n"
    report = Path(os.environ["RUNNER_TEMP"], "dgcloud-reports", "report.md")
    # Without a run of this step's own, the folder may hold an earlier step's report.
    if os.environ["RUN_ID"] and report.exists():
        return report.read_text(encoding="utf-8")
    code = os.environ["EXIT_CODE"]
    ending = f"ended with exit code {code}" if code else "failed or was cancelled"
    return f"## ⚠️ dgcloud: No verdict\n\nThe step {ending}, and left no report. Its log says why.\n"


def footer(head_commit: str) -> str:
    matrix = json.loads(os.environ["MATRIX"]) or {}
    names = [os.environ["GITHUB_JOB"], *matrix.values(), os.environ["DEVICES"], os.environ["HISTORY_NAME"]]
    label = " / ".join(str(name).strip() for name in names if name != "")
    folder = os.environ["WORKING_DIRECTORY"]
    where = "" if folder in ("", ".") else f" Run any command in {code_span(folder)}."
    repository_url = f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GITHUB_REPOSITORY']}"
    run_url = f"{repository_url}/actions/runs/{os.environ['GITHUB_RUN_ID']}"
    return f"\nFor the push of {head_commit}, from {code_span(label)}.{where} [Logs and full reports]({run_url})\n"


def code_span(text: str) -> str:
    """Nothing in a code span is markup or a mention, as long as nothing ends the span."""
    one_line = " ".join(text.replace("`", "'").split())
    return f"`{one_line[:MAX_LABEL_CHARACTERS]}`"


def fitted(text: str, ending: str) -> str:
    """Drops whole lines from the end: the verdict comes first, and half a line may be half an escape."""
    if len(text) + len(ending) <= MAX_CHARACTERS:
        return text + ending
    ending = f"\n… cut to fit a comment.\n{ending}"
    closing = "\n</details>\n"
    text = text[: text.rindex("\n", 0, MAX_CHARACTERS - len(ending) - len(closing)) + 1]
    return text + closing * (text.count("<details>") > text.count("</details>")) + ending


def main(stage: str) -> None:
    try:
        keep_comment(stage)
    except NotPosted as error:
        warn(str(error))
    except Exception as error:  # Such as a proxy's reply of another shape. The verdict is the job's, whatever happens.
        warn(f"{type(error).__name__}: {error}")


def warn(reason: str) -> None:
    one_line = " ".join(reason.split()).replace("%", "%25")
    print(f"::warning title=dgcloud::The pull request's comment is not up to date. {one_line}")


if __name__ == "__main__":
    main(sys.argv[1])
