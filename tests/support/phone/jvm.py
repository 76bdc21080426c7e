"""The command line that boots Robolectric, as quickly as it can be booted."""

import tempfile
from pathlib import Path

from tests.support.phone import jars
from tests.support.phone.workshop import cached, run

_HELPERS = ("Phone", "Runner", "Logd", "Kernel", "DexLoader", "Events", "Killer", "OwnLibraries", "AndroidCharsets")
_OPENED = ("java.io", "java.lang", "jdk.internal.access")


def arguments(scratch, app, code, properties, *, class_archive):
    """With these, Java runs tools/Phone.java in `scratch`, as the process of the APK `app`, with the jars in `code`."""
    config = scratch / "config/com/android/tools/test_config.properties"
    config.parent.mkdir(parents=True)
    (scratch / "app.apk").symlink_to(app)
    (scratch / "manifest.xml").write_text("<manifest><application/></manifest>")  # The APK's own is the one used.
    config.write_text("android_resource_apk=app.apk\nandroid_merged_manifest=manifest.xml\n")
    option = f"-XX:SharedArchiveFile={_class_archive()}" if class_archive else "-Xshare:auto"
    return _arguments(option, [scratch / "config", *code], scratch, properties)


def _arguments(archive_option, class_path, scratch, properties):
    properties = {
        "java.io.tmpdir": scratch,
        "phone.abi": "x86_64",
        "robolectric.offline": "true",
        "robolectric.dependency.dir": jars.fetched("framework")[0].parent,
        "robolectric.installFakeMediaProvider": "false",
        **properties,
    }
    return [
        archive_option,
        "-XX:-CreateCoredumpOnCrash",
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED),
        *(f"-D{name}={value}" for name, value in properties.items()),
        *("-cp", jars.class_path([*_tools(), *class_path]), "org.junit.runner.JUnitCore", "Phone"),
    ]


def _tools():
    libraries = jars.fetched("robolectric", "framework")
    services = {"java.nio.charset.spi.CharsetProvider": "AndroidCharsets"}
    return [jars.compiled(_HELPERS, libraries + jars.fetched("runner"), services), *libraries]


def _class_archive():
    """The classes of a boot with no app, parsed and verified once (the JVM's class data sharing)."""

    def make(folder):
        with tempfile.TemporaryDirectory() as scratch:
            option = f"-XX:ArchiveClassesAtExit={folder / 'boot.jsa'}"
            run(
                *jars.JAVA,
                *_arguments(option, [], scratch, {}),
                cwd=scratch,
                env={"PHONE_EVENTS": str(Path(scratch, "events"))},
            )

    return cached("boot", [_tools(), run("java", "--version")], make) / "boot.jsa"
