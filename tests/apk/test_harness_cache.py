"""When Gradle runs, and what its failures say. A recording stands in for it; test_build.py runs the real one."""

import os
import re
import shutil
import zipfile

import pytest

from dgcloud.apk.harness import Harnesses, Library
from dgcloud.apk.toolchain.gradle import GradleError
from dgcloud.apk.toolchain.jdk import Jdk
from dgcloud.apk.toolchain.projects import HARNESS_FOLDERS, android_root, copy_sources, read_sources
from dgcloud.errors import InfrastructureError, UsageError
from dgcloud.schema.settings import RuntimeSettings
from tests.support.apk.files import zip_file

UNFETCHED = """* What went wrong:
Execution failed for task ':device:compileOnnxReleaseJavaWithJavac'.
> Could not resolve all files for configuration ':device:onnxReleaseCompileClasspath'.
   > Could not {verb} com.microsoft.onnxruntime:onnxruntime-android:1.29.0.
* Try:
"""


class RecordingToolchain:
    def __init__(self, progress):
        self.progress, self.builds, self.failure = progress, [], None

    def sdk(self):
        pass

    def gradle(self, project, *arguments, watch=None):
        self.builds.append(arguments)
        if self.failure:
            raise GradleError(self.failure, project / "gradle.log", Jdk(project, "17"))
        for module, flavour in re.findall(r":(\w+):assemble(\w*)Release", " ".join(arguments)):
            outputs = project / module / "build/outputs/apk" / (flavour[:1].lower() + flavour[1:]) / "release"
            zip_file(outputs / "built.apk", {"arguments": str(arguments)})


@pytest.fixture
def toolchain(empty_cache, progress):
    return RecordingToolchain(progress)


def build(toolchain, runtime="onnx", **settings):
    return Harnesses(toolchain).unsigned(Library(runtime, RuntimeSettings(**settings)), ["app", "bench"])


def test_each_runtime_and_version_is_built_once_and_all_share_the_app(toolchain):
    first = build(toolchain)
    assert build(toolchain) == build(toolchain, abis=["x86"]) == first
    assert build(toolchain, "pytorch-lite", version="1.12.2")[0] == first[0]
    assert toolchain.builds == [
        ("-Pdgcloud.runtime=onnx", ":app:assembleRelease", ":bench:assembleOnnxRelease"),
        ("-Pdgcloud.runtime=pytorchLite", "-Pdgcloud.version=1.12.2", ":bench:assemblePytorchLiteRelease"),
    ]


def test_an_aar_counts_by_its_content_and_not_its_path(toolchain, tmp_path):
    aar = zip_file(tmp_path / "mine.aar", {"classes.jar": "1"})
    first = build(toolchain, aar=aar)
    assert build(toolchain, aar=shutil.copy(aar, tmp_path / "moved & renamed.aar")) == first
    assert build(toolchain, libraries=[aar]) != first
    assert build(toolchain, aar=zip_file(aar, {"classes.jar": "2"})) != first
    assert len(toolchain.builds) == 3


def test_changed_sources_are_built_again_but_gradles_leavings_are_not(toolchain, tmp_path, monkeypatch):
    copy_sources(read_sources(android_root(), *HARNESS_FOLDERS), tmp_path / "wheel")
    first = build(toolchain)
    monkeypatch.setattr("dgcloud.apk.harness.android_root", lambda: tmp_path / "wheel")
    zip_file(tmp_path / "wheel/android-harness/app/build/stale.apk", {})
    assert build(toolchain) == first
    (tmp_path / "wheel/gradle/libs.versions.toml").write_text("changed")
    assert set(build(toolchain)).isdisjoint(first)


@pytest.mark.parametrize("verb", ["find", "resolve"])
def test_a_library_that_cannot_be_fetched_is_named_with_the_settings_to_use(toolchain, verb):
    toolchain.failure = UNFETCHED.format(verb=verb)
    with pytest.raises(InfrastructureError, match=r"onnxruntime-android:1\.29\.0, the Android library") as caught:
        build(toolchain)
    assert all(word in caught.value.remedy for word in ("[runtimes.onnx]", "aar", "version", "DGCLOUD_MAVEN_MIRROR"))
    toolchain.failure = None
    assert all(path.is_file() for path in build(toolchain))


def test_a_library_with_another_api_is_the_users_to_change(toolchain):
    toolchain.failure = "/work/OnnxEngine.java:7: error: cannot find symbol\n"
    with pytest.raises(UsageError, match=r"does not compile against onnx 1\.4\.0: OnnxEngine"):
        build(toolchain, version="1.4.0")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "Cannot read"),
        (lambda path: path.write_text("version 1\noid sha256:0\nsize 9\n"), "git lfs pull"),
        (lambda path: zip_file(path, {"A.class": ""}), "no classes.jar"),
    ],
)
def test_a_bad_aar_is_refused_before_gradle_starts(toolchain, tmp_path, make, message):
    make(tmp_path / "bad.aar")
    with pytest.raises(UsageError, match=message):
        build(toolchain, aar=tmp_path / "bad.aar")
    assert toolchain.builds == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda apk: apk.write_bytes(apk.read_bytes()[:60]),
        lambda apk: apk.write_bytes(apk.read_bytes().replace(b"arguments", b"argumentz")),
        lambda apk: apk.unlink(),
        lambda apk: apk.with_name(".seal.json").write_text("[1"),
        lambda apk: (apk.with_name(".seal.json").unlink(), apk.write_bytes(b"PK")),
    ],
    ids=["cut", "altered", "lost", "seal damaged", "cut and unsealed"],
)
def test_a_damaged_harness_is_built_again(toolchain, damage):
    app, bench = build(toolchain)
    os.utime(app, (1, 1))  # As after a restore from a CI cache.
    damage(bench)
    assert build(toolchain) == build(toolchain) == [app, bench]
    assert [arguments[1:] for arguments in toolchain.builds[1:]] == [(":bench:assembleOnnxRelease",)]
    assert zipfile.ZipFile(bench).namelist() == ["arguments"]
