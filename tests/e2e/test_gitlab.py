"""The GitLab template's own scripts, in checkouts made as GitLab's runner makes them. GitLab itself is not here."""

import json
import os
import re
import shutil
import subprocess
import sys
from string import Template
from urllib.parse import parse_qs

import pytest
import yaml

from tests.support import needs
from tests.support.models import onnx_model
from tests.support.rehearsal.server import Response, Server
from tests.support.repository import Repository

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="bash may be WSL's")

TEXT = (needs.ROOT / "examples/gitlab/dgcloud.gitlab-ci.yml").read_text(encoding="utf-8")
JOBS = yaml.safe_load(TEXT)
# From GitLab's list of predefined variables.
PREDEFINED = {
    *("CI_API_V4_URL", "CI_COMMIT_REF_SLUG", "CI_COMMIT_SHA", "CI_JOB_STATUS", "CI_PIPELINE_SOURCE", "CI_PIPELINE_URL"),
    *("CI_PROJECT_DIR", "CI_PROJECT_ID", "CI_MERGE_REQUEST_DIFF_BASE_SHA", "CI_MERGE_REQUEST_TARGET_BRANCH_SHA"),
}
CONFIG = '[[models]]\nfile = "net.onnx"\n[timing]\nnum_runs = 3\nmin_secs = 0\nwarmup_min_secs = 0\npaired_blocks = 6\n'


class GitLab:
    """A project whose main has one model. A broken one has constant outputs, so no verdict rests on a clock."""

    def __init__(self, folder):
        self.checkout, self._cached = folder / "checkout", folder / "cached"
        (folder / "origin").mkdir()
        self.git = Repository(folder / "origin")
        self.git("config", "uploadpack.allowReachableSHA1InWant", "true")
        (self.git.folder / "dgcloud.toml").write_text(CONFIG)
        onnx_model(self.git.folder / "net.onnx")
        self.first = self.commit = self.git.commit()

    def break_model(self):
        onnx_model(self.git.folder / "net.onnx", scale=0)
        self.git.commit()

    def clone(self):
        """One commit deep, on no branch, and without the default branch."""
        shutil.rmtree(self.checkout, ignore_errors=True)
        self.checkout.mkdir()
        git, self.commit = Repository(self.checkout), self.git("rev-parse", "HEAD").strip()
        git("remote", "add", "origin", self.git.folder.as_uri())
        git("fetch", "--depth=1", "origin", f"+{self.commit}:refs/pipelines/1")
        git("checkout", "--force", self.commit)

    def run(self, name, *, with_reports=False, **given):
        """Returns the job's exit code. `before_script` only installs, so it is left out."""
        shared = JOBS.get(JOBS[name].get("extends"), {})
        job = shared | JOBS[name]
        environ = os.environ | {"CI": "true", "GITLAB_CI": "true", "CI_JOB_NAME": name} | given
        environ |= {"CI_PROJECT_DIR": str(self.checkout), "CI_COMMIT_SHA": self.commit}
        variables = shared.get("variables", {}) | JOBS[name].get("variables", {}) | {"DEVICES": "host"}
        environ |= {key: Template(value).substitute(environ) for key, value in variables.items()}
        keeps_runs = any(".dgcloud/" in cache["paths"] for cache in job.get("cache", []))
        if keeps_runs and self._cached.exists():
            shutil.move(self._cached, self.checkout / ".dgcloud")
        self.done = self._shell(job["script"], environ)
        if with_reports:
            self._shell(
                job["after_script"], environ | {"CI_JOB_STATUS": "failed" if self.done.returncode else "success"}
            )
        if keeps_runs:
            shutil.copytree(self.checkout / ".dgcloud", self._cached)
        return self.done.returncode

    def _shell(self, lines, environ):
        script = "\n".join(["set -eo pipefail", f'dgcloud() {{ "{sys.executable}" -P -m dgcloud "$@"; }}', *lines])
        environ = environ | {"PYTHONPATH": str(needs.ROOT), "GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.run(["bash", "-c", script], cwd=self.checkout, env=environ, capture_output=True, text=True)

    @property
    def results(self):
        return json.loads((self.checkout / "dgcloud-reports/results.json").read_bytes())


@pytest.fixture
def gitlab(tmp_path):
    return GitLab(tmp_path)


def merge_request(diff_base, target=""):
    return {
        "CI_PIPELINE_SOURCE": "merge_request_event",
        "CI_MERGE_REQUEST_IID": "7",
        "CI_COMMIT_REF_NAME": "change",
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": diff_base,
        "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": target,
    }


def test_it_uses_only_variables_that_gitlab_sets():
    assert set(re.findall(r"\$\{?(CI_\w+)", TEXT)) == PREDEFINED


def test_a_merge_request_is_held_to_a_base_that_the_checkout_lacks(gitlab):
    gitlab.git("switch", "-c", "change")
    gitlab.break_model()
    gitlab.git.commit()
    gitlab.clone()
    assert gitlab.run("model-comparison", with_reports=True, **merge_request(gitlab.first)) == 1, gitlab.done.stderr
    assert gitlab.results["results"][0]["pairs"] and gitlab.results["selection"]["branch"] == "change"
    assert "<failure" in (gitlab.checkout / JOBS[".dgcloud"]["artifacts"]["reports"]["junit"]).read_text()
    assert (gitlab.checkout / "dgcloud-reports/report.html").exists()


@pytest.mark.long
def test_merged_results_are_not_held_for_what_main_gained(gitlab):
    gitlab.git("switch", "-c", "change")
    gitlab.git.commit()
    gitlab.git("switch", "main")
    onnx_model(gitlab.git.folder / "net.onnx", width=64)
    target = gitlab.git.commit()
    gitlab.git("switch", "--detach")
    gitlab.git("merge", "--no-ff", "-m", "Merge", "change")
    gitlab.clone()
    assert gitlab.run("model-comparison", **merge_request(gitlab.first, target)) == 0, gitlab.done.stderr


def test_a_merge_request_cannot_name_the_runners_files(gitlab):
    keys = 'file = "../outside.onnx"\nbaseline = ".dgcloud-cache/keys/throwaway/key"'
    (gitlab.git.folder / "dgcloud.toml").write_text(f"[[models]]\n{keys}")
    gitlab.git.commit()
    gitlab.clone()
    assert gitlab.run("model-comparison", **merge_request(gitlab.first)) == 2
    assert gitlab.done.stderr.count("DGCLOUD_CONFINE_TO") == 2


@pytest.mark.long
def test_nights_pair_with_a_commit_that_the_checkout_lacks_and_alert_once(gitlab, cli, monkeypatch):
    needs.programs("curl")
    issues = []
    server = Server("api", lambda request: issues.append(request) or Response(201, {}))
    nightly = {"CI_PIPELINE_SOURCE": "schedule", "CI_COMMIT_REF_NAME": "main"}
    alerting = {"ALERT_TOKEN": "secret", "CI_API_V4_URL": server.url, "CI_PROJECT_ID": "5", "CI_PIPELINE_URL": "URL"}

    def night():
        gitlab.clone()
        code = gitlab.run("nightly-benchmark", **nightly)
        assert gitlab.run("nightly-alert", **alerting) == 0, gitlab.done.stderr
        return code, len(issues)

    monkeypatch.chdir(gitlab.git.folder)
    assert cli("accept", "--reason", "First version").returncode == 0
    gitlab.git.commit()
    assert night() == (0, 0)
    gitlab.break_model()
    assert night() == (1, 1)
    assert gitlab.results["results"][0]["pairs"]
    assert night() == (1, 1)
    (gitlab.checkout / "dgcloud-reports/results.json").write_text("")
    gitlab.run("nightly-alert", **alerting)
    server.stop()
    assert [(each.path, each.headers["PRIVATE-TOKEN"]) for each in issues] == [("/projects/5/issues", "secret")] * 2
    assert "URL" in parse_qs(issues[0].body.decode())["description"][0]
