"""Real harnesses, really signed, and checked by Android's own tools."""

import base64
import hashlib
import os
import shutil
import subprocess
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dgcloud.apk import injection
from dgcloud.apk.beside import Capacity
from dgcloud.apk.packager import Order, Packager
from dgcloud.apk.signing.keystore import Keystore, SigningKey
from dgcloud.apk.signing.signer import Signer
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.progress import Progress
from dgcloud.schema.devices import Device
from dgcloud.schema.settings import RuntimeSettings
from tests.support import needs
from tests.support.apk import keyrings
from tests.support.apk.files import bundle_of, zip_file

PIXEL = Device(id="shiba:35", name="Pixel 8", sdk=35, abis=["arm64-v8a"])
android = pytest.mark.android


def order(folder, model=b"weights", runtime="litert", max_apk_bytes=None, **options):
    capacity = Capacity(max_apk_bytes=max_apk_bytes, beside=None)
    return Order(bundle_of(folder, model, runtime), RuntimeSettings(), [PIXEL], capacity=capacity, **options)


def package(*orders, progress=None, environ=None):
    with Packager(progress or Progress(), {**os.environ, **(environ or {})}) as packager:
        return packager.package(orders)


def key_variables(key):
    content = base64.b64encode(Keystore.holding(key, "hunter2").content).decode()
    return {"DGCLOUD_KEYSTORE_BASE64": content, "DGCLOUD_KEYSTORE_PASSWORD": "hunter2"}


def tool(*command):
    needs.programs(command[0])
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def warm_parts(tmp_path_factory):
    needs.programs("javac")
    package(order(tmp_path_factory.mktemp("a")), order(tmp_path_factory.mktemp("b"), runtime="tflite"))
    return [cache_folder() / name for name in ("harness", "signer", "keys")]


@pytest.fixture
def warm_cache(warm_parts, empty_cache, monkeypatch):
    """Built harnesses and no signed APK, on a machine with a JDK but no Gradle."""
    empty_cache.mkdir()
    for part in warm_parts:
        (empty_cache / part.name).symlink_to(part)
    monkeypatch.setattr(Toolchain, "_launcher", property(lambda self: pytest.fail("Gradle was needed")))
    return empty_cache


@android
def test_one_jvm_signs_every_apk_with_a_key_that_reaches_no_argument_or_file(warm_cache, tmp_path, commands, progress):
    key = SigningKey.generate("test")
    orders = order(tmp_path / "a"), order(tmp_path / "b", runtime="tflite")
    litert, tflite = package(*orders, progress=progress, environ=key_variables(key))

    ((argv, environ),) = commands
    assert Path(argv[0]).stem == "java"
    assert "hunter2" not in str((argv, environ))
    assert {path.suffix for path in (warm_cache / "apks").glob("*/*") if path.stat().st_size} == {".apk"}
    assert litert.app == tflite.app
    for apk in (litert.app, litert.test, tflite.test):
        report = tool("apksigner", "verify", "-v", "--print-certs", "--min-sdk-version", "23", apk.path)
        assert "v1 scheme (JAR signing): true" in report
        assert "(APK Signature Scheme v2): true" in report
        assert f"certificate SHA-256 digest: {key.certificate_sha256}" in report
        assert apk.sha256 == hashlib.sha256(apk.path.read_bytes()).hexdigest()
    assert progress.notices == []
    assert [text.split(". ")[0] for text in progress.warnings] == [
        "Not 16 KB aligned: libtensorflowlite_gpu_jni.so, libtensorflowlite_jni.so"
    ]


@android
def test_assets_are_stored_and_aligned_beside_the_needed_abi_alone(warm_cache, tmp_path, progress):
    wanted = order(tmp_path / "a", b"odd length")
    (apks,) = package(wanted, progress=progress)
    content = apks.test.path.read_bytes()
    with zipfile.ZipFile(apks.test.path) as apk:
        assert apk.testzip() is None
        assert {name.split("/")[1] for name in apk.namelist() if name.startswith("lib/")} == {"arm64-v8a"}
        for name, path in injection.assets_of(wanted.bundle).items():
            assert apk.read(name) == path.read_bytes()
            assert content.index(path.read_bytes(), apk.getinfo(name).header_offset) % 64 == 0
    assert apks.test.path.name.endswith("androidTest.apk")
    assert "throwaway" in progress.notices[0]


@android
def test_the_same_suite_and_key_start_no_jvm_and_give_the_same_bytes(warm_cache, tmp_path, commands):
    (tmp_path / "model").write_bytes(b"weights")
    (first,) = package(order(tmp_path / "a", tmp_path / "model"))
    with Packager(Progress(), os.environ) as packager:
        packager.anticipate([tmp_path / "model"])
        assert packager.package([order(tmp_path / "b")]) == [first]
    assert len(commands) == 1

    shutil.rmtree(first.app.path.parent)
    first.test.path.write_bytes(first.test.path.read_bytes()[:-1] + b"!")
    assert package(order(tmp_path / "c")) == [first]
    assert first.test.sha256 == hashlib.sha256(first.test.path.read_bytes()).hexdigest()


@android
def test_a_changed_model_is_signed_by_the_jvm_that_was_started_early(warm_cache, tmp_path, commands):
    (first,) = package(order(tmp_path / "a"))
    signed_at = first.app.path.stat().st_mtime_ns
    (tmp_path / "model").write_bytes(b"retrained")
    os.utime(warm_cache / "apks", (1, 1))
    with Packager(Progress(), os.environ) as packager:
        packager.anticipate([tmp_path / "model"])
        assert len(commands) == 2
        (second,) = packager.package([order(tmp_path / "b", tmp_path / "model")])
    assert len(commands) == 2
    assert second.test.sha256 != first.test.sha256
    assert (second.app, second.app.path.stat().st_mtime_ns) == (first.app, signed_at)


@android
def test_a_new_key_signs_both_apks_again_and_old_ones_are_pruned(warm_cache, tmp_path):
    (first,) = package(order(tmp_path / "a"))
    os.utime(first.test.path.parent, (1, 1))
    (second,) = package(order(tmp_path / "a"), environ=key_variables(SigningKey.generate("other")))
    assert first.app.sha256 != second.app.sha256
    assert first.test.sha256 != second.test.sha256
    assert (first.app.path.exists(), first.test.path.exists()) == (True, False)


@android
def test_two_packagers_at_once_agree(warm_cache, tmp_path, commands):
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(package, [order(tmp_path / "a"), order(tmp_path / "b")])
    assert (one, len(commands)) == (other, 1)


@android
def test_an_apk_that_does_not_verify_is_refused_and_not_cached(warm_cache, tmp_path, monkeypatch):
    key, other = SigningKey.generate("one"), SigningKey.generate("other")
    load = Signer.load
    mismatched = SigningKey("x", key.private_key, other.certificate)
    monkeypatch.setattr(Signer, "load", lambda self, key: load(self, mismatched))
    with pytest.raises(InfrastructureError, match="could not be signed and verified"):
        package(order(tmp_path / "a"))
    assert list((warm_cache / "apks").iterdir()) == []


@android
def test_a_model_that_changed_since_it_was_hashed_is_refused(warm_cache, tmp_path):
    changed = order(tmp_path / "a", b"weights")
    changed.bundle.blobs.path(changed.bundle.plan.blobs()[0]).write_bytes(b"weighty")
    with pytest.raises(InfrastructureError, match=r"does not verify.*assets/dgcloud/blobs"):
        package(changed)


@android
def test_the_harness_counts_towards_the_farms_limit(warm_cache, tmp_path, commands):
    size_bytes = package(order(tmp_path / "a"))[0].test.size_bytes
    assert package(order(tmp_path / "a", max_apk_bytes=size_bytes + 100_000))
    with pytest.raises(UsageError, match="the farm's limit"):
        package(order(tmp_path / "a", max_apk_bytes=size_bytes - 1))


def test_an_apk_over_a_limit_is_refused_before_any_tool_is_looked_for(tmp_path, empty_cache, bare_machine):
    with pytest.raises(UsageError, match=r"the farm's limit is 1\.0 MB"):
        package(order(tmp_path / "a", bytes(1_000_000), max_apk_bytes=1_000_000))
    huge = order(tmp_path / "b")
    os.truncate(huge.bundle.blobs.path(huge.bundle.plan.blobs()[0]), 1 << 32)
    with pytest.raises(UsageError, match=r"an APK's limit is 4,295\.0 MB"):
        package(huge)


def test_a_locked_keyring_fails_in_package_and_not_on_entry(tmp_path, empty_cache, use_keyring):
    use_keyring(keyrings.Locked())
    with Packager(Progress(), {}) as packager, pytest.raises(InfrastructureError, match="locked"):
        packager.package([order(tmp_path / "a")])


def test_injecting_streams(tmp_path):
    with (tmp_path / "model").open("wb") as model:
        model.truncate(64 << 20)
    harness = zip_file(tmp_path / "harness.apk", {"classes.dex": "code"})
    tracemalloc.start()
    try:
        injection.inject(harness, [], {"assets/model": tmp_path / "model"}, tmp_path / "out.apk")
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    with zipfile.ZipFile(tmp_path / "out.apk") as apk:
        assert (apk.testzip(), apk.read("classes.dex")) == (None, b"code")
