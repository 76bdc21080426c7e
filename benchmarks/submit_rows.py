"""The measurements of submit.py. Each yields lines of the table.

The stand-in farm is served by this process, which otherwise only waits; every client is a process of its own.
The clients take turns within a round, and the first round only warms caches.
"""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median

from benchmarks.submit_clients import AppCenterCli, Dgcloud, Gcloud, Gradle
from tests.support.models import onnx_model
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal.clouds import CLOUDS

MAX_RSS_MIB = 100
MAX_POLL_SECS = 15
LATENCY_SECS = 0.2


@dataclass(frozen=True)
class Line:
    work: str
    ours: str
    against: str
    target: str
    met: bool
    ratio: str = ""


def compared(work, our_secs, whom, their_secs, limit):
    ours, theirs = median(our_secs), median(their_secs)
    ratio = ours / theirs
    return Line(work, f"{ours:.2f} s", f"{whom}: {theirs:.2f} s", f"at most {limit:g}", ratio <= limit, f"{ratio:.2f}")


def in_turn(rounds, one_round):
    """A list of figures for each position in the tuples that `one_round(number)` returns."""
    return list(zip(*[one_round(number) for number in range(rounds + 1)][1:], strict=True))


def write_model(dgcloud, size_mb, seed=None):
    """A layer of this width is 1 MB. Without a seed, the model is one that no cache has seen."""
    onnx_model(dgcloud.model, layers=max(1, size_mb), width=500, seed=time.time_ns() if seed is None else seed)


def start_up(options, scratch):
    dgcloud, peer = Dgcloud(scratch), AppCenterCli(options.appcenter_cli, scratch)
    version, usage, theirs = in_turn(
        options.rounds,
        lambda _: (dgcloud.run("--version").secs, dgcloud.run("--help").secs, peer.run("--version").secs),
    )
    yield compared("`dgcloud --version`", version, "`appcenter --version`", theirs, 0.2)
    yield compared("`dgcloud --help`", usage, "`appcenter --version`", theirs, 0.3)


def changed_model(options, scratch):
    dgcloud, peer = Dgcloud(scratch / "project"), AppCenterCli(options.appcenter_cli, scratch)
    gradle = None if options.no_gradle else Gradle(scratch)
    with CLOUDS["appcenter"](tls=True) as farm:

        def one_round(_):
            write_model(dgcloud, options.model_mb)
            changed_secs = dgcloud.submit(farm, "--detach").secs
            uploads = len(farm.uploads)
            again_secs = dgcloud.submit(farm, "--detach").secs
            again_bytes = sum(path.stat().st_size for path in farm.uploads[uploads:])
            upload_secs = peer.submit(farm, *_take_apks(farm, scratch)).secs
            build_secs = gradle.build_secs(dgcloud.model) if gradle else 0
            return changed_secs, again_secs, again_bytes, upload_secs, build_secs + upload_secs

        changed, again, again_bytes, upload, build_and_upload = in_turn(options.rounds, one_round)
    work = f"Changed {options.model_mb} MB model: check, pack, sign, upload, job accepted"
    yield compared(work, changed, "appcenter-cli's upload alone", upload, 1)
    if gradle:
        yield compared("The same", changed, "warm clean Gradle build, and that upload", build_and_upload, 0.3)
    ours = f"{median(again):.2f} s, {max(again_bytes):,} bytes uploaded"
    yield Line("The same model again", ours, "", "0 bytes", not any(again_bytes))


def upload_appcenter(options, scratch):
    with CLOUDS["appcenter"](tls=True) as farm:
        yield from _upload(options, scratch, farm, AppCenterCli(options.appcenter_cli, scratch))


def upload_firebase(options, scratch):
    with CLOUDS["firebase"](abi="x86_64") as farm:
        yield from _upload(options, scratch, farm, Gcloud(options.gcloud, scratch))


def _upload(options, scratch, farm, peer):
    """The whole of `submit --detach`, with the APK already signed, to a farm that does not have it."""
    dgcloud, our_peaks_mib = _project_of_size(scratch, options.apk_mb), []

    def one_round(_):
        _forget_uploads(farm)
        ours = dgcloud.submit(farm, "--detach")
        our_peaks_mib.append(ours.peak_mib)
        theirs = peer.submit(farm, *_take_apks(farm, scratch))
        return ours.secs, theirs.secs, theirs.peak_mib

    ours, theirs, their_peaks_mib = in_turn(options.rounds, one_round)
    yield compared(f"Upload of a {options.apk_mb} MB APK to {farm.farm}", ours, peer.name, theirs, 1)
    against = f"{peer.name}: {max(their_peaks_mib):.0f} MiB"
    yield _memory("Its peak memory, with the first check and signing", max(our_peaks_mib), against)


def huge_upload(options, scratch):
    dgcloud = _project_of_size(scratch, options.huge_mb)
    with CLOUDS["firebase"](abi="x86_64") as farm:
        took = dgcloud.submit(farm, "--detach")
    yield _memory(f"Peak memory to check, sign and upload a {options.huge_mb} MB APK to firebase", took.peak_mib, "")


def many_devices(options, scratch):
    dgcloud = Dgcloud(scratch)
    write_model(dgcloud, 1, seed=0)
    for name in options.farms:

        def collect_secs(devices, name=name):
            with CLOUDS[name](
                ScriptedPhone(), devices=options.devices, latency_secs=LATENCY_SECS, polls=0, abi="x86_64"
            ) as farm:
                endings, publish = [], farm.publish
                farm.publish = lambda job: (publish(job), endings.append(time.monotonic()))
                return dgcloud.submit(farm, devices=devices).ended - min(endings)

        one, many = in_turn(options.rounds, lambda _: (collect_secs(1), collect_secs(options.devices)))
        work = f"Logs of {options.devices} devices from {name}, {LATENCY_SECS * 1000:.0f} ms a request"
        yield compared(work, many, "one device", one, 3)


def after_the_job(options, scratch):
    """The worst case, once for each farm: a long job ends just after a poll. The farms wait side by side."""

    def measure(name):
        dgcloud = Dgcloud(scratch / name)
        write_model(dgcloud, 1, seed=0)
        with CLOUDS[name](ScriptedPhone(), polls=0, abi="x86_64") as farm:
            farm.stuck, polls, advance = True, [], farm.advance

            def advance_then_end(job):
                phase = advance(job)
                if farm.stuck:
                    polls.append(time.monotonic())
                    farm.stuck = polls[-1] - polls[0] < options.job_secs
                return phase

            farm.advance = advance_then_end
            secs = dgcloud.submit(farm).ended - polls[-1]
        against = f"last poll interval: {polls[-1] - polls[-2]:.1f} s"
        work = f"Job ended until results printed, {name}"
        return Line(work, f"{secs:.1f} s", against, f"at most {MAX_POLL_SECS} s", secs <= MAX_POLL_SECS)

    with ThreadPoolExecutor() as pool:
        yield from pool.map(measure, options.farms)


def _memory(work, peak_mib, against):
    return Line(work, f"{peak_mib:.0f} MiB", against, f"under {MAX_RSS_MIB} MiB", peak_mib < MAX_RSS_MIB)


def _project_of_size(scratch, apk_mb):
    dgcloud = Dgcloud(scratch / "project")
    write_model(dgcloud, 1, seed=0)
    write_model(dgcloud, apk_mb + 1 - round(dgcloud.build() / 1e6))
    return dgcloud


def _take_apks(farm, scratch):
    """The very APKs of dgcloud's last job, for a peer to upload to a farm that no longer has them."""
    job = farm.jobs[-1]
    apks = shutil.copy(job.app, scratch / "app.apk"), shutil.copy(job.test, scratch / "bench-androidTest.apk")
    _forget_uploads(farm)
    return apks


def _forget_uploads(farm):
    for path in farm.uploads:
        path.unlink(missing_ok=True)
    getattr(farm, "objects", {}).clear()
