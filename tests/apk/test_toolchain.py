import hashlib
import os

import pytest

from dgcloud import atomic
from dgcloud.apk.toolchain.gradle import Distribution, GradleError, InstalledGradle, gradle_on_path
from dgcloud.apk.toolchain.jdk import find_jdk
from dgcloud.apk.toolchain.projects import Artifact
from dgcloud.apk.toolchain.tools import Toolchain
from dgcloud.cache import cache_folder
from dgcloud.errors import InfrastructureError
from tests.support import needs
from tests.support.apk.files import java_home, serving, zip_file

LAUNCHERS = {"gradle-9.3.1/bin/gradle": "script", "gradle-9.3.1/bin/gradle.bat": "script"}
GRADLE_HOME = cache_folder() / "gradle-home-with-odd-settings"  # Kept, because Gradle is slow to fill a new one.


def test_java_home_comes_first_then_path_then_the_usual_places(tmp_path, monkeypatch):
    chosen, on_path, usual = (java_home(tmp_path / name, "21.0.1") for name in ("chosen", "path", "jvm/usual"))
    monkeypatch.setattr("dgcloud.apk.toolchain.jdk.USUAL_PLACES", (f"{tmp_path}/jvm/*",))
    assert find_jdk({"JAVA_HOME": str(chosen), "PATH": str(on_path / "bin")}).home == chosen
    assert find_jdk({"PATH": str(on_path / "bin")}).home == on_path
    assert find_jdk({}).home == usual


@pytest.mark.parametrize("version", ["1.8.0_392", "11.0.2", "99"])
def test_a_jdk_that_fits_wins_over_an_old_or_very_new_java_home(tmp_path, bare_machine, version):
    other, fitting = java_home(tmp_path / "other", version), java_home(tmp_path / "fitting", "17")
    assert find_jdk({"JAVA_HOME": str(other), "PATH": str(fitting / "bin")}).home == fitting


@pytest.mark.parametrize(
    ("version", "tools", "message"),
    [
        ("1.8.0_392", ("java", "javac"), "is Java 8, which is too old"),
        ("21", ("java",), "is a JRE"),
        ("", (), "is not"),
    ],
)
def test_an_unfit_java_is_named_with_what_to_install(tmp_path, bare_machine, version, tools, message):
    with pytest.raises(InfrastructureError, match=message) as caught:
        find_jdk({"JAVA_HOME": str(java_home(tmp_path / "java", version, tools))})
    assert "install" in caught.value.remedy


def test_the_users_sdk_is_taken_only_where_it_fits(tmp_path, bare_machine, progress):
    toolchain = Toolchain(progress, {"ANDROID_HOME": str(tmp_path)})
    zip_file(tmp_path / "platforms/android-35/android.jar", {})
    assert toolchain.users_sdk() is None
    zip_file(tmp_path / "build-tools/36.0.0/source.properties", {})
    assert toolchain.sdk() == tmp_path


@pytest.mark.parametrize(("version", "suits"), [("9.3.1", True), ("9.10", True), ("9.3", False), ("10.0", False)])
def test_a_suitable_gradle_is_no_older_and_of_the_same_major(version, suits):
    assert Distribution("http://127.0.0.1/gradle-9.3.1-bin.zip", "").accepts(version) is suits


def test_a_failed_download_of_gradle_leaves_a_sound_cache(tmp_path, empty_cache, progress):
    whole = zip_file(tmp_path / "gradle.zip", LAUNCHERS).read_bytes()
    files = {"/gradle-9.3.1-bin.zip": "/moved"}
    with serving(files) as address:
        distribution = Distribution(f"{address}/gradle-9.3.1-bin.zip", hashlib.sha256(whole).hexdigest())
        for answer, message in ((None, "HTTP 404"), ((whole, 50), "Could not download"), (whole + b"!", "checksum")):
            files["/moved"] = answer
            with pytest.raises(InfrastructureError, match=message) as caught:
                distribution.install(progress)
            assert "on PATH" in caught.value.remedy
            assert list((empty_cache / "gradle").iterdir()) == []
        files["/moved"] = whole
        launcher = distribution.install(progress)
    assert os.access(launcher, os.X_OK)
    assert distribution.install(progress) == launcher  # With the server gone.


@pytest.mark.parametrize(
    ("on_path", "can_download", "used"),
    [
        ("9.3.1", True, "on PATH"),
        ("9.7.0", True, "pinned"),
        (None, True, "pinned"),
        ("9.7.0", False, "on PATH"),
        ("10.0", False, None),
    ],
)
def test_another_gradle_than_the_pinned_one_is_the_last_resort(
    tmp_path, empty_cache, progress, monkeypatch, on_path, can_download, used
):
    installed = on_path and InstalledGradle(tmp_path / "gradle", on_path)
    monkeypatch.setattr("dgcloud.apk.toolchain.tools.gradle_on_path", lambda jdk, environ: installed)
    monkeypatch.setattr("dgcloud.apk.toolchain.tools.run_gradle", lambda launcher, *rest: launcher)
    monkeypatch.setattr(Toolchain, "sdk", lambda self: tmp_path)
    toolchain = Toolchain(progress, {"JAVA_HOME": str(java_home(tmp_path / "java", "17"))})
    whole = zip_file(tmp_path / "gradle.zip", LAUNCHERS).read_bytes()
    with serving({"/gradle-9.3.1-bin.zip": whole} if can_download else {}) as address:
        pinned = Distribution(f"{address}/gradle-9.3.1-bin.zip", hashlib.sha256(whole).hexdigest())
        monkeypatch.setattr(Distribution, "pinned", lambda: pinned)
        if used is None:
            with pytest.raises(InfrastructureError, match="HTTP 404"):
                toolchain.gradle(tmp_path)
            return
        assert toolchain.gradle(tmp_path) == {"on PATH": tmp_path / "gradle", "pinned": pinned.launcher}[used]
    assert ["9.7.0" in warning for warning in progress.warnings] == ([] if can_download else [True])


def test_a_distributions_version_is_read_without_starting_it(tmp_path, commands):
    for name, content in LAUNCHERS.items():
        atomic.write(tmp_path / name, content, mode=0o755)
    atomic.write(tmp_path / "gradle-9.3.1/lib/gradle-launcher-9.4.jar", "")
    jdk = find_jdk({"JAVA_HOME": str(java_home(tmp_path / "java", "17"))})
    assert gradle_on_path(jdk, {"PATH": str(tmp_path / "gradle-9.3.1/bin")}).version == "9.4"
    assert commands == []


@pytest.mark.android
def test_gradle_fetches_checked_jars_from_the_mirror_whatever_the_users_settings(tmp_path, empty_cache, progress):
    needs.programs("gradle", "javac")
    settings = "org.gradle.java.home=/nowhere\norg.gradle.jvmargs=-Xmx2m\norg.gradle.configuration-cache=true\n"
    atomic.write(GRADLE_HOME / "gradle.properties", settings)
    jar = zip_file(tmp_path / "tool.jar", {"a": "b"}).read_bytes()
    pom = b"<project><groupId>test</groupId><artifactId>tool</artifactId><version>1</version></project>"
    files = {"/test/tool/1/tool-1.pom": pom, "/test/tool/1/tool-1.jar": jar + b"changed"}
    tool = Artifact("test:tool:1", hashlib.sha256(jar).hexdigest())
    with serving(files) as address:
        environ = {**os.environ, "GRADLE_USER_HOME": str(GRADLE_HOME), "DGCLOUD_MAVEN_MIRROR": address}
        environ["JAVA_TOOL_OPTIONS"] = "-XX:+UseSerialGC"  # A JVM refuses a second collector.
        toolchain = Toolchain(progress, environ)
        with pytest.raises(GradleError, match=r"could not fetch test:absent:1\.\n.*DGCLOUD_MAVEN_MIRROR"):
            toolchain.fetch(Artifact("test:absent:1", "0" * 64))
        with pytest.raises(InfrastructureError, match="pinned checksum"):
            toolchain.fetch(tool)
        files["/test/tool/1/tool-1.jar"] = jar  # Gradle's own cache still holds the bad copy.
        assert toolchain.fetch(tool).read_bytes() == jar
    assert Toolchain(progress, {}).fetch(tool).read_bytes() == jar
