"""What `dgcloud build` does: a suite's APKs in a folder, and the commands that run them by hand."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar, get_args

from dgcloud import atomic
from dgcloud.apk.beside import Capacity, wanted_bytes
from dgcloud.apk.packager import Order, Packager
from dgcloud.cli.documents import require_writable
from dgcloud.errors import UsageError, did_you_mean
from dgcloud.progress import Progress
from dgcloud.runtimes import Runtime
from dgcloud.schema import apks as android
from dgcloud.schema.apks import Apk, ApkSet, BesideFile, LocalFile
from dgcloud.schema.bundle import Bundle
from dgcloud.schema.settings import Abi, RuntimeSettings
from dgcloud.scratch import scratch_folder
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest

_File = TypeVar("_File", bound=LocalFile)


class Build(ApkSet):
    runtime: Runtime
    plan_hash: str
    commands: list[str]


def build_apks(
    request: SuiteRequest,
    out: Path,
    abis: Sequence[str],
    game_loop: bool,
    progress: Progress,
    environ: Mapping[str, str],
) -> list[Build]:
    _check(out, abis)
    capacity = Capacity(wanted_bytes=wanted_bytes(environ))
    suite = load_suite(request.showing(progress))
    with Packager(progress, environ) as packager, scratch_folder() as folder:
        packager.anticipate(model.table.file for model in suite.models)
        planned = make_plans(suite, folder, for_phones=True, progress=progress, capacities=[capacity])
        left_out = [f"{case.model} under {case.scenario} is left out: {case.reason}" for case in planned.unsupported]
        if not planned.bundles:
            raise UsageError("\n".join(["There is nothing to build.", *left_out]), "Choose another --scenario.")
        for line in left_out:
            progress.warning(line)
        orders = []
        for bundle in planned.bundles:
            settings = suite.config.runtimes.get(bundle.plan.runtime, RuntimeSettings())
            settings = settings.model_copy(update={"abis": [*abis] or settings.abis})
            orders.append(Order(bundle, settings, (), game_loop, capacity))
        sets = packager.package(orders)
        return [_deliver(bundle, apks, out) for bundle, apks in zip(planned.bundles, sets, strict=True)]


def _check(out: Path, abis: Sequence[str]) -> None:
    require_writable(out)
    for abi in abis:
        if abi not in get_args(Abi):
            raise UsageError(f"Unknown ABI '{abi}'.", did_you_mean(abi, get_args(Abi)))


def _deliver(bundle: Bundle, apks: ApkSet, out: Path) -> Build:
    app = _copy(apks.app, out / apks.app.path.name)
    test = apks.test and _copy(apks.test, out / apks.test.path.name)
    beside = [_copy(file, out / "models" / file.place) for file in apks.beside]
    commands = _push_commands(beside, out / "models")
    commands += _instrument_commands(app, test) if test else _loop_commands(app, bundle)
    log = _quoted(out / f"{bundle.plan.runtime}.log")
    commands[-1] += f" > {log}"
    commands.append(f"dgcloud extract {log}")
    return Build(
        app=app, test=test, beside=beside, runtime=bundle.plan.runtime, plan_hash=bundle.plan_hash, commands=commands
    )


def _copy(file: _File, path: Path) -> _File:
    with file.path.open("rb") as source, atomic.replacing(path, durable=False) as target:
        shutil.copyfileobj(source, target)
    return file.model_copy(update={"path": path})


def _push_commands(files: Sequence[BesideFile], models: Path) -> list[str]:
    """Whole folders, whose names are hashes, so that no name of the user's reaches the phone's shell."""
    identities = dict.fromkeys(file.identity for file in files)
    if not identities:
        return []
    pushes = [f"adb push {_quoted(models / identity)} {android.BESIDE_FOLDER}/" for identity in identities]
    return [f"adb shell mkdir -p {android.BESIDE_FOLDER}", *pushes, f"adb shell chmod -R a+rX {android.BESIDE_FOLDER}"]


def _instrument_commands(app: Apk, test: Apk) -> list[str]:
    return [
        f"adb install -r {_quoted(app.path)}",
        f"adb install -r {_quoted(test.path)}",
        f"adb shell am instrument -r -w -e class {android.TEST_CLASS} {android.TEST_PACKAGE}/{android.TEST_RUNNER}",
    ]


def _loop_commands(app: Apk, bundle: Bundle) -> list[str]:
    """`am start` returns at once, so each loop is followed by a wait for its activity to go."""
    activity = f"{android.LOOP_PACKAGE}/.LoopActivity"
    commands = [f"adb install -r {_quoted(app.path)}", "adb logcat -G 16M", "adb logcat -c"]
    for loop in sorted({case.loop for case in bundle.plan.cases}):
        commands += [
            f"adb shell am start -W -S -n {activity} --ei scenario {loop}",
            f'adb shell "while dumpsys activity activities | grep -q Hist.*{activity}; do sleep 2; done"',
        ]
    return [*commands, "adb logcat -d"]


def _quoted(path: Path) -> str:
    text = str(path) if not str(path).startswith("-") else f".{os.sep}{path}"
    return subprocess.list2cmdline([text]) if os.name == "nt" else shlex.quote(text)
