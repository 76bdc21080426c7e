"""The example workflows, and the releases of the actions that they and the Action use."""

import os
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.support import needs

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="bash may be WSL's")

# From `runs.using` in each one's action.yml.
FIRST_ON_NODE_24 = {
    "actions/cache": 5,
    "actions/checkout": 5,
    "actions/setup-java": 5,
    "actions/setup-python": 6,
    "actions/upload-artifact": 6,
    "aws-actions/configure-aws-credentials": 6,
    "google-github-actions/auth": 3,
    "mamba-org/setup-micromamba": 3,
    "reactivecircus/android-emulator-runner": 2,
}


def test_no_example_lets_an_inconclusive_run_pass():
    for workflow in (needs.ROOT / "examples/workflows").glob("*.yml"):
        assert not re.search("allow-inconclusive|continue-on-error", workflow.read_text(encoding="utf-8"))


def test_no_action_runs_on_node_20():
    paths = [
        needs.ROOT / "action.yml",
        *needs.ROOT.glob(".github/workflows/*"),
        *needs.ROOT.glob("examples/workflows/*.yml"),
    ]
    for path in paths:
        uses = re.findall(r"uses: ([\w-]+/[\w-]+)\S*@v(\d+)", path.read_text(encoding="utf-8"))
        assert uses, path.name
        for action, major in uses:
            assert int(major) >= FIRST_ON_NODE_24[action], (path.name, action)


def test_a_release_with_no_earlier_tag_stops_before_the_gate(git, project):
    workflow = yaml.safe_load((needs.ROOT / "examples/workflows/release.yml").read_text(encoding="utf-8"))
    (script,) = [step["run"] for job in workflow["jobs"].values() for step in job["steps"] if step.get("id") == "last"]
    git.commit()
    git.commit()

    def find_tag():
        return subprocess.run(
            ["bash", "-ec", script], env=os.environ | {"GITHUB_OUTPUT": "out"}, cwd=project
        ).returncode

    assert find_tag() != 0
    git("tag", "v1", "HEAD^")
    assert (find_tag(), (project / "out").read_text()) == (0, "tag=v1\n")


def test_every_example_signs_in_to_the_farm_of_the_set_that_init_writes(cli, project):
    sign_ins = {"firebase": "google-github-actions/auth", "aws": "aws-actions/configure-aws-credentials"}
    workflows = list((needs.ROOT / "examples/workflows").glob("*.yml"))
    assert len(workflows) >= 3
    for path in workflows:
        text = path.read_text(encoding="utf-8")
        (project / "dgcloud.toml").unlink(missing_ok=True)
        flags = ["--farm", "aws"] if "`dgcloud init --farm aws`" in text else []
        assert cli("init", *flags).returncode == 0
        device_sets = tomllib.loads((project / "dgcloud.toml").read_text(encoding="utf-8"))["devices"]
        workflow = yaml.safe_load(text)
        job = next(iter(workflow["jobs"].values()))
        steps = {step.get("uses", "").partition("@")[0]: step for step in job["steps"]}
        farm = device_sets[steps["your-org/dgcloud"]["with"]["devices"]]["farm"]
        assert sign_ins[farm] in steps, path.name
        assert job.get("permissions", workflow["permissions"])["id-token"] == "write", path.name
