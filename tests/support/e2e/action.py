"""A stand-in for GitHub's runner. It executes the Action's own `run` steps, with their variables."""

import os
import re
import subprocess
import sys

import yaml

from tests.support import needs

ACTION = yaml.safe_load((needs.ROOT / "action.yml").read_text(encoding="utf-8"))
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}
QUICK = "--num-runs 10 --min-secs 0"


class Runner:
    def __init__(self, folder):
        self.workspace, self.temp = folder / "workspace", folder / "temp"
        self.workspace.mkdir()
        self.temp.mkdir()
        self.event = "push"
        self.variables = {}
        self.context = {f"inputs.{name}": given["default"] for name, given in ACTION["inputs"].items()} | {
            "steps.install.outputs.python": sys.executable,
            "steps.install.outputs.library-path": os.environ.get("LD_LIBRARY_PATH", ""),
            "steps.java.outputs.path": "",
            "runner.temp": str(self.temp),
            "toJSON(matrix)": "null",
            "strategy.job-index": "0",
        }

    def environ(self, step, **inputs):
        context = self.context | {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
        for name in ("output", "summary"):
            (self.temp / name).write_text("")
        environ = {
            "CI": "true",
            "RUNNER_OS": "Linux",
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTION_PATH": str(needs.ROOT),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_EVENT_NAME": self.event,
            "GITHUB_RUN_ID": "20123456789",
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
        } | self.variables
        for name, value in STEPS[step]["env"].items():
            environ[name] = re.sub(r"\$\{\{ (.*?) }}", lambda expression: context[expression[1]], value)
        return environ

    def start(self, step, **inputs):
        script = self.temp / "step.sh"
        script.write_text(STEPS[step]["run"])
        environ = os.environ | self.environ(step, **inputs)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(["bash", "-e", script], cwd=self.workspace, env=environ, text=True, **pipes)

    def run(self, step, **inputs):
        with self.start(step, **inputs) as process:
            self.log, errors = process.communicate()
        assert errors == ""
        return process.returncode

    @property
    def outputs(self):
        blocks = re.findall(r"^([\w-]+)<<(\w+)\n(.*?)\n\2$", (self.temp / "output").read_text(), re.M | re.S)
        return {name: value for name, _, value in blocks}

    @property
    def summary(self):
        return (self.temp / "summary").read_text(encoding="utf-8")

    def obeyed_commands(self):
        """As the runner reads them: `::` begins a line, `##[` may stand anywhere, and a stop ends at its token."""
        obeyed = re.sub(r"^::stop-commands::(\w+)$.*?^::\1::$", "", self.log, flags=re.M | re.S)
        return re.findall(r"^[ \t]*::.*|##\[.*", obeyed, re.M)
