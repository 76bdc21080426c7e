"""The steps of action.yml: `prepare`, `measure` and `cancel`. Inputs arrive as variables, so none is read as code."""

import contextlib
import hashlib
import importlib
import io
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from dgcloud import atomic
from dgcloud.apk.signing.signer import signer_folder
from dgcloud.apk.toolchain.jdk import NEWEST_KNOWN_MAJOR, find_jdk
from dgcloud.apk.toolchain.projects import HARNESS_FOLDERS
from dgcloud.ci import is_pull_request
from dgcloud.errors import DgcloudError, ExitCode, UsageError
from dgcloud.farms.registry import spec_of
from dgcloud.progress import Progress
from dgcloud.runs import shared_store, sharing
from dgcloud.runtimes import RUNTIMES
from dgcloud.schema.settings import SharedStore
from dgcloud.store.project import Project
from dgcloud.store.runs import LOGS_FOLDER, RESULTS_FILE, Store
from dgcloud.version import VERSION

if TYPE_CHECKING:
    from dgcloud.suite.request import SuiteRequest

ACTION_FOLDER = Path(__file__).resolve().parents[2]
REPORTS = ("report.html", "report.md", "junit.xml", "results.csv")
BUCKET_EXTRAS = {"s3": "s3", "gs": "gcs"}
# With one of these, `submit` exits 0 and has measured nothing.
IDLE_FLAGS = ("--dry-run", "--detach", "--help")


def prepare() -> int:
    """Installs the host runtimes that the models need and the extras of the farms, and names the caches."""
    runtimes, farms = suite_needs()
    install_extras(runtimes)
    farm_extras = {extra.name for farm in farms if (extra := spec_of(farm).extra)}
    if farm_extras:
        pip_install(farm_extras, check=True)
    shared = history_store()
    if shared and (extra_name := BUCKET_EXTRAS.get(shared.address.partition("://")[0])):
        pip_install({extra_name}, check=True)

    set_output("has-jdk", json.dumps(has_jdk()))
    set_output("harness-prefix", f"dgcloud-harness-{os.environ['RUNNER_OS']}-{harness_hash()}-")
    set_output("runtimes", "+".join(runtimes))
    history_prefix = f"dgcloud-runs-{history_hash()}-"
    set_output("history-prefix", history_prefix)
    # A cache is never overwritten, so each use of the Action needs a key of its own.
    set_output("history-key", f"{history_prefix}{os.environ['GITHUB_RUN_ID']}-{secrets.token_hex(4)}")

    artifact = os.environ["ARTIFACT"]
    if artifact == "dgcloud-report" and json.loads(os.environ["MATRIX"]):
        artifact += f"-{os.environ['JOB_INDEX']}"  # A workflow run takes each name once.
    set_output("artifact", artifact)
    return ExitCode.OK


def measure() -> int:
    if own_jdk := os.environ["OWN_JDK"]:
        os.environ["JAVA_HOME"] = own_jdk  # For this step alone.
    store = Store.at()
    earlier_runs_file().write_text(json.dumps(store.own_run_ids()), encoding="utf-8")
    reports = Path(os.environ["RUNNER_TEMP"], "dgcloud-reports")
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir()
    try:
        arguments = submit_arguments()
    except UsageError as error:
        print(f"error: {error}")
        code: int = error.exit_code
    else:
        share_cached_runs(store)
        with (reports / RESULTS_FILE).open("wb") as printed:
            code = dgcloud("submit", "--json", *arguments, stdout=printed)

    # Not "the latest": after bad input that would be a run restored from the cache.
    measured = [run_id for run_id in own_runs(store) if (store.folder(run_id) / RESULTS_FILE).exists()]
    if not measured:
        code = code or ExitCode.INCOMPLETE
    set_output("exit-code", str(int(code)))
    if code in (ExitCode.INTERRUPTED, ExitCode.TERMINATED) or not measured:
        set_output("failure", "new")
        add_to_summary(f"## dgcloud measured nothing (exit code {int(code)}); the step's log says why\n")
        return code
    set_output("run-id", measured[-1])
    report_code = write_reports(store, measured[-1], reports)
    if os.environ["DASHBOARD"] == "true":
        report_code = max(report_code, write_dashboard())
    set_output("failure", "new" if report_code else novelty(code, reports / RESULTS_FILE))
    if code == ExitCode.INCONCLUSIVE and report_code:
        return report_code  # `allow-inconclusive` would hide it.
    return code or report_code


def novelty(code: int, results: Path) -> str:
    """Gives `none`, `new` or `known`. Whatever ended without a verdict is new."""
    if code == ExitCode.OK:
        return "none"
    with contextlib.suppress(ValueError, OSError, KeyError, TypeError):
        if json.loads(results.read_bytes())["gate"]["failure"] == "known":
            return "known"
    return "new"


def cancel() -> int:
    """Harmless for a run that has finished."""
    codes = [dgcloud("cancel", run_id) for run_id in own_runs(Store.at())]
    return max(codes, default=ExitCode.OK)


def submit_arguments() -> list[str]:
    if os.environ["HISTORY"] not in ("save", "read", "none"):
        raise UsageError(f"`history` cannot be '{os.environ['HISTORY']}'.", "Choose from: save, read, none.")
    if os.environ["DASHBOARD"] not in ("true", "false"):
        raise UsageError(f"`dashboard` cannot be '{os.environ['DASHBOARD']}'.", "Choose from: true, false.")
    device_sets = os.environ["DEVICES"].split()
    if not device_sets:
        raise UsageError("`devices` is empty.", "Name a device set of dgcloud.toml, or host.")
    arguments = [f"--devices={name}" for name in device_sets]
    if os.environ["GATE"] != "false":
        arguments.append("--gate")
    if against := os.environ["AGAINST"].strip():
        arguments.append(f"--against={against}")
    if os.environ["CHANGED_ONLY"] == "true":
        arguments.append("--changed-only")
    for line in os.environ["ARGUMENTS"].splitlines():
        arguments += arguments_in(line.strip())
    for flag in IDLE_FLAGS:
        if flag in arguments:
            raise UsageError(f"With {flag} the step would pass unmeasured.", "Remove it from `arguments`.")
    return arguments


def arguments_in(line: str) -> list[str]:
    """A line is one argument, spaces and all, unless it has a flag followed by its value, or a further flag."""
    if not line:
        return []
    first, *rest = line.split()
    has_flag_and_value = first.startswith("-") and "=" not in first
    if not has_flag_and_value and not any(word.startswith("--") for word in rest):
        return [line]
    words = shlex.shlex(line, posix=True)
    words.whitespace_split = True
    words.commenters = ""
    words.escape = ""  # A backslash belongs to a regular expression or a Windows path.
    try:
        return list(words)
    except ValueError as error:
        raise UsageError(f"`arguments` has an open quote in: {line}", "Close it.") from error


def submit_flags() -> dict[str, Any]:
    import typer

    from dgcloud.cli.commands.submit import app

    return typer.main.get_command(app).make_context("submit", submit_arguments(), resilient_parsing=True).params


def history_store() -> SharedStore | None:
    """None for bad input too, which `submit` then reports."""
    from dgcloud.suite.config.paths import config_path

    try:
        flags = submit_flags()
        project = Project.of(Store.at(), config_path(flags.get("config"), Path.cwd()))
        return shared_store.shared_store(project, os.environ, Progress(), flags.get("against"))
    except DgcloudError:
        return None


def share_cached_runs(store: Store) -> None:
    """Sends the runs from before there was a shared history. Only once, so that a run deleted there stays deleted."""
    done, shared = store.shared_folder / "cached-runs-sent", history_store()
    if done.exists() or shared is None or shared.access != "write":
        return
    config = submit_flags().get("config")
    if not store.own_run_ids() or dgcloud("share", *([f"--config={config}"] if config else [])) == ExitCode.OK:
        atomic.write(done, "")


def suite_needs() -> tuple[list[str], list[str]]:
    """The runtimes and the farms. Empty for bad input, which `measure` then reports."""
    from dgcloud.suite.loading import load_suite
    from dgcloud.suite.request import SuiteRequest

    try:
        flags = submit_flags()
        request = SuiteRequest(
            cwd=Path.cwd(),
            models=flags.get("models") or (),
            config=Path(flags["config"]) if flags.get("config") else None,
            filter=flags.get("filter"),
            runtime=flags.get("runtime"),
        )
        install_bucket_extras(request, flags.get("baseline"))
        suite = load_suite(request)
        farms = [suite.config.device_set(name).farm for name in flags["devices"]]
        return sorted(suite.runtimes), farms
    except DgcloudError:
        return [], []


def install_bucket_extras(request: "SuiteRequest", baseline: str | None) -> None:
    """They come first, because a model must be fetched to tell its runtime."""
    from dgcloud.suite.config.reading import load_config

    remotes = load_config(request.config, request.cwd).remotes.values()
    schemes = {source.address.scheme for each in remotes for source in (each.source, *each.companions.values())}
    schemes |= {str(argument).partition("://")[0] for argument in (*request.models, baseline)}
    if extras := {extra for scheme, extra in BUCKET_EXTRAS.items() if scheme in schemes}:
        pip_install(extras, check=True)
        importlib.invalidate_caches()


def install_extras(runtimes: list[str]) -> None:
    given = set(os.environ["EXTRAS"].replace(",", " ").split())
    if given == {"none"}:
        return
    if given:
        pip_install(given, check=True)
    needed = {spec.extra for runtime, spec in RUNTIMES.items() if spec.extra and runtime in runtimes} - given
    # Not every runtime has a wheel for every runner, and a run on phones can do without its pre-flight.
    if needed and not pip_install(needed, check=False):
        print(f"warning: {', '.join(sorted(needed))} could not be installed.")


def pip_install(extras: set[str], check: bool) -> bool:
    requirement = f".[{','.join(sorted(extras))}]"
    print(f"Installing {requirement}")
    command = [sys.executable, "-m", "pip", "install", "--quiet", requirement]
    return subprocess.run(command, cwd=ACTION_FOLDER, stderr=subprocess.STDOUT, check=check).returncode == 0


def has_jdk() -> bool:
    try:
        return find_jdk(os.environ).major <= NEWEST_KNOWN_MAJOR
    except DgcloudError:
        return False


def harness_hash() -> str:
    """Without git, whose paths are a repository's and not the Action's."""
    digest = hashlib.sha256(f"{VERSION} {signer_folder().name}".encode())
    for folder in HARNESS_FOLDERS:
        for path in sorted((ACTION_FOLDER / folder).rglob("*")):
            if path.is_file():
                digest.update(path.relative_to(ACTION_FOLDER).as_posix().encode())
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def history_hash() -> str:
    """Caches are found by prefix, so a name would also find every name that begins with it."""
    device_sets = sorted(os.environ["DEVICES"].split())
    identity = [device_sets, json.loads(os.environ["MATRIX"]), os.environ["HISTORY_NAME"]]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def write_reports(store: Store, run_id: str, reports: Path) -> int:
    codes = [dgcloud("report", run_id)]
    codes += [dgcloud("report", run_id, "--out", str(reports / name)) for name in REPORTS]
    if (reports / "report.md").exists():
        add_to_summary((reports / "report.md").read_text(encoding="utf-8"))
    logs = store.folder(run_id) / LOGS_FOLDER
    if logs.is_dir():
        shutil.copytree(logs, reports / LOGS_FOLDER)
    codes.append(dgcloud("prune"))
    return max(codes)


def write_dashboard() -> int:
    folder = Path(os.environ["RUNNER_TEMP"], "dgcloud-dashboard")
    code = dgcloud("history", "--out", str(folder))
    if code == ExitCode.OK:
        set_output("dashboard", str(folder))
    return code


def dgcloud(*arguments: str, stdout: IO[bytes] | None = None) -> int:
    """Runs a command, and passes on the runner's signal.

    A step's time-out also ends every later step of the Action, so that signal is the one chance to cancel paid jobs.
    """
    # -P keeps a pull request's files off the import path.
    process = subprocess.Popen([sys.executable, "-P", "-m", "dgcloud", *arguments], stdout=stdout, stderr=sys.stdout)
    signals_seen: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        # A second signal would cut the cancelling short. On Windows, Ctrl-C reaches the whole console by itself.
        if not signals_seen and sys.platform != "win32":
            process.terminate()
        signals_seen.append(number)

    signal.signal(signal.SIGINT, pass_on)
    signal.signal(signal.SIGTERM, pass_on)
    code = process.wait()
    return code if code >= 0 else 128 - code  # As a shell reports death by a signal.


def earlier_runs_file() -> Path:
    return Path(os.environ["RUNNER_TEMP"], "dgcloud-earlier-runs.json")


def own_runs(store: Store) -> list[str]:
    if not earlier_runs_file().exists():
        return []
    earlier = set(json.loads(earlier_runs_file().read_bytes()))
    return [run_id for run_id in store.own_run_ids() if run_id not in earlier]


def set_output(name: str, value: str) -> None:
    end = secrets.token_hex(16)
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as file:
        file.write(f"{name}<<{end}\n{value}\n{end}\n")


def add_to_summary(markdown: str) -> None:
    with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as file:
        file.write(markdown)


@contextlib.contextmanager
def workflow_commands_stopped() -> Iterator[None]:
    """The runner would obey a model called `::error::x`. It reads stderr apart, so all output goes to stdout."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}")
    try:
        yield
    finally:
        print(f"\n::{token}::")


def main(step: str) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    if is_pull_request(os.environ):
        os.environ["DGCLOUD_CONFINE_TO"] = os.environ.get("DGCLOUD_CONFINE_TO") or os.environ["GITHUB_WORKSPACE"]
    if os.environ.get("HISTORY") == "none":
        os.environ[shared_store.VARIABLE] = "none"
    if os.environ.get("HISTORY") == "read":
        os.environ[shared_store.READ_ONLY_VARIABLE] = "1"
    with workflow_commands_stopped():
        code = {"prepare": prepare, "measure": measure, "cancel": cancel}[step]()
    if step == "measure" and any(sharing.is_unsent(Store.at(), run_id) for run_id in own_runs(Store.at())):
        print("::warning title=dgcloud::The run was not sent to the shared history. The next run will try again.")
    if code == ExitCode.INCONCLUSIVE and os.environ["ALLOW_INCONCLUSIVE"] == "true":
        print("::warning title=dgcloud::The gate is inconclusive.")
        return ExitCode.OK
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
