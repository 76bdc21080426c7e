"""A git repository in a folder, untouched by the user's own settings."""

import itertools
import os
import subprocess

from tests.support import needs


class Repository:
    def __init__(self, folder):
        needs.programs("git")
        self.folder = folder
        self._numbers = itertools.count(1)  # Or two empty commits in one second would be the same commit.
        self("init", "--initial-branch=main")

    def __call__(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        environ = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *identity, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=environ, check=True, capture_output=True, text=True).stdout

    def commit(self):
        """Everything but dgcloud's runs and the tests' own folders. Returns the hash."""
        self("add", "--all", "--", ".", ":!.dgcloud", ":!plans", ":!apks")
        self("commit", "--allow-empty", "-m", f"Change {next(self._numbers)}")
        return self("rev-parse", "HEAD").strip()
