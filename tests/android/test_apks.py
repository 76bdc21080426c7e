"""Android's own tools on the APKs. Robolectric would not notice what they look for."""

import hashlib
import re
import subprocess
import zipfile
import zlib
from functools import cache

import pytest

from dgcloud.schema.bundle import Bundle
from dgcloud.schema.plan import Plan
from tests.support.android import bench, checks
from tests.support.phone.art import verifier
from tests.support.phone.libraries import USERS_VENDOR_LIBRARY

pytestmark = pytest.mark.android

LIBRARIES = {
    "onnx": "libonnxruntime.so",
    "litert": "libLiteRt.so",
    "tflite": "libtensorflowlite_jni.so",
    "pytorch": "libpytorch_jni.so",
    "pytorch-lite": "libpytorch_jni_lite.so",
    "executorch": None,  # Built against signatures.
}
RETURN_A_NUMBER = 0x0F


@pytest.fixture(scope="module")
def apks(tmp_path_factory):
    @cache
    def build(runtime, game_loop=False):
        bundle = Bundle.save(tmp_path_factory.mktemp(runtime), Plan(runtime=runtime, workloads=[], cases=[]))
        return bench.package(bundle, game_loop=game_loop)

    return build


def xml_tree(apk):
    command = ["aapt2", "dump", "xmltree", "--file", "AndroidManifest.xml", apk.path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def manifest(apk):
    return re.sub(r"http://schemas\S+?android:|\(0x\w+\)| \(Raw: .*\)", "", xml_tree(apk))


@pytest.mark.parametrize("runtime", LIBRARIES)
def test_each_benchmark_passes_androids_checks_and_holds_one_runtime(apks, runtime):
    test = apks(runtime).test
    badging = checks.accepted_by_android_tools(test)
    assert "package: name='dev.dgcloud.bench'" in badging
    assert "dkVersion:'26'" in badging and "targetSdkVersion:'35'" in badging
    assert "debuggable" not in badging
    with zipfile.ZipFile(test.path) as archive:
        packed = {name.rpartition("/")[2] for name in archive.namelist()}
    assert packed & set(LIBRARIES.values()) == {LIBRARIES[runtime]} - {None}


@pytest.mark.parametrize("runtime", LIBRARIES)
def test_arts_verifier_accepts_each_benchmark(apks, runtime):
    checks.accepted_by_art(apks(runtime).test.path, "dev.dgcloud.device.RuntimeAdapter")


def test_arts_verifier_accepts_the_dummy_app_and_the_game_loop(apks):
    checks.accepted_by_art(apks("onnx").app.path, "dev.dgcloud.host.MainActivity")
    checks.accepted_by_art(apks("onnx", True).app.path, "dev.dgcloud.loop.LoopActivity")


def test_arts_verifier_rejects_one_wrong_instruction(apks, tmp_path):
    checks.needs_art()
    app = apks("onnx").app.path
    listing = subprocess.run(["dexdump", "-d", app], capture_output=True, text=True, check=True).stdout
    place = re.search(r"host\.MainActivity\.<init>.*?^(\w+): 0e00 .*?return-void", listing, re.M | re.S)[1]
    with zipfile.ZipFile(app) as archive:
        dex = bytearray(archive.read("classes.dex"))
    dex[int(place, 16)] = RETURN_A_NUMBER
    dex[12:32] = hashlib.sha1(dex[32:]).digest()
    dex[8:12] = zlib.adler32(dex[12:]).to_bytes(4, "little")
    with zipfile.ZipFile(tmp_path / "broken.apk", "w") as archive:
        archive.writestr("classes.dex", dex)
    assert verifier.outcomes(tmp_path / "broken.apk")["rejected"] == ["dev.dgcloud.host.MainActivity"]


def test_the_benchmark_targets_the_dummy_app_with_androids_runner(apks):
    text = manifest(apks("onnx").test)
    assert 'name="androidx.test.runner.AndroidJUnitRunner"' in text
    assert 'targetPackage="dev.dgcloud.host"' in text
    assert "extractNativeLibs=true" in text


@pytest.mark.parametrize("game_loop", [False, True])
def test_the_app_that_hosts_the_process_declares_what_the_benchmark_needs(apks, game_loop):
    app = apks("onnx", game_loop).app
    badging, text = checks.accepted_by_android_tools(app), manifest(app)
    assert "launchable-activity" in badging and "debuggable" not in badging
    assert "android.permission.WAKE_LOCK" in badging
    for attribute in ("showWhenLocked", "turnScreenOn", "largeHeap"):
        assert f"{attribute}=true" in text
    assert {"libOpenCL.so", "libOpenCL-pixel.so", "libcdsprpc.so", "libenn_public_api_cpp.so"} <= native_libraries(text)
    assert "pageSizeCompat(0x010106ab)=32" in xml_tree(app).partition("E: application")[2].partition("E: ")[0]
    assert "required=true" not in text
    assert 'name="dev.dgcloud.stage.LaunchService"' in text and 'process=":launch"' in text


def test_the_dummy_app_lists_every_vendor_library_that_litert_does(apks):
    litert = apks("litert")
    wanted = native_libraries(manifest(litert.test))
    assert "libedgetpu_litert.so" in wanted
    assert wanted <= native_libraries(manifest(litert.app))


@pytest.mark.parametrize("game_loop", [False, True])
def test_a_vendor_library_that_the_users_aar_requires_is_optional_in_the_dummy_app(apks, game_loop):
    built = apks("onnx", game_loop)
    assert USERS_VENDOR_LIBRARY in native_libraries(manifest(built.app))
    assert manifest(built.app).count(USERS_VENDOR_LIBRARY) == 1
    if not game_loop:
        assert re.search(rf'name="{USERS_VENDOR_LIBRARY}"\s+A: required=false', manifest(built.app))


def test_the_game_loop_app_declares_its_loops(apks):
    text = manifest(apks("onnx", True).app)
    assert re.search(r'name="com.google.test.loops"\s+A: value=64', text)
    assert 'name="com.google.intent.action.TEST_LOOP"' in text
    assert 'mimeType="application/javascript"' in text


def native_libraries(text):
    return set(re.findall(r'uses-native-library.*\s+A: name="(.+)"', text))


@pytest.mark.parametrize("game_loop", [False, True])
def test_onnx_runtimes_telemetry_is_left_out(apks, game_loop):
    built = apks("onnx", game_loop)
    text = manifest(built.test or built.app)
    assert "INTERNET" not in text
    assert "Telemetry" not in text
