"""`python -m tests.support.android.lint`: javac's warnings as errors, and the API check, for every flavour."""

import os
import sys
from typing import get_args

from filelock import FileLock

from dgcloud.apk.harness import Library
from dgcloud.apk.toolchain.cache import recipe_name
from dgcloud.apk.toolchain.gradle import GradleError
from dgcloud.apk.toolchain.projects import HARNESS_FOLDERS, android_root, copy_sources, read_sources
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.cache import cache_folder
from dgcloud.progress import Progress
from dgcloud.runtimes import Runtime
from tests.support.android.libraries import android_settings


def harness_sources():
    return read_sources(android_root(), *HARNESS_FOLDERS)


def lint(sources, runtime, task=":bench:apiCheck"):
    """Raises GradleError. Sources that have passed are remembered, so Gradle starts only after a change."""
    library, work = Library(runtime, android_settings(runtime)), cache_folder() / "lint"
    passed = work / "passed" / recipe_name(sources, task, *library.identity())
    passed.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(work / "lock"):
        if not passed.exists():
            copy_sources(sources, work / "sources")
            properties = ["-Pdgcloud.lint=true", *library.properties(work / "libraries")]
            Toolchain(Progress(), os.environ).gradle(work / "sources" / HARNESS_FOLDERS[0], *properties, task)
            passed.touch()


def main():
    for runtime in get_args(Runtime):
        try:
            lint(harness_sources(), runtime)
        except GradleError as error:
            sys.exit(f"{runtime}:\n{error.output}")
        print(f"{runtime}: no warnings, and no call that Android 8 lacks", flush=True)


if __name__ == "__main__":
    main()
