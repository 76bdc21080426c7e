"""The plan inside an APK, and the cases of it that an execution is asked for."""

import hashlib
import zipfile

from dgcloud import atomic
from dgcloud.schema.apks import Apk, ApkSet
from dgcloud.schema.plan import Plan

PLAN_ASSET = "assets/dgcloud/plan.json"


def read_plan(apk):
    """The plan and its hash."""
    with zipfile.ZipFile(apk) as archive:
        content = archive.read(PLAN_ASSET)
    return Plan.model_validate_json(content), hashlib.sha256(content).hexdigest()[:16]


def chosen_cases(plan, ranges):
    """`ranges` is the `cases` argument, such as `0-3_7`; without it, every case runs."""
    if not ranges:
        return plan.cases
    bounds = [[int(end) for end in part.split("-")] for part in ranges.split("_")]
    return [case for case in plan.cases if any(ends[0] <= case.index <= ends[-1] for ends in bounds)]


def plain_arguments(arguments):
    """As the harness reads them: `nameHex` is `name` in hex."""
    plain = {}
    for name, value in arguments.items():
        if name.endswith("Hex"):
            name, value = name.removesuffix("Hex"), bytes.fromhex(value).decode()
        plain[name] = value
    return plain


def sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plain_apks(bundle, folder, game_loop=False):
    """Zips with the assets and no code, which only a ScriptedPhone can run. The same plan gives the same bytes."""
    assets = {PLAN_ASSET: bundle.plan_path.read_bytes()}
    for blob in bundle.plan.blobs():
        assets[f"assets/dgcloud/blobs/{blob.sha256}"] = bundle.blobs.path(blob).read_bytes()
    folder.mkdir(parents=True, exist_ok=True)
    if game_loop:
        return ApkSet(app=_zip(folder / f"loop-{bundle.plan_hash}.apk", assets), test=None)
    return ApkSet(
        app=_zip(folder / "app.apk", {"assets/empty": b""}),
        test=_zip(folder / f"bench-{bundle.plan_hash}.apk", assets),
    )


def _zip(path, files):
    with atomic.replacing(path, durable=False) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return Apk(path=path, size_bytes=path.stat().st_size, sha256=sha256(path))
