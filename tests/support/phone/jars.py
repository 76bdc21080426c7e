"""The Java tools: fetched once through Gradle, and our helpers compiled against them."""

import os
import shutil
import zipfile

from tests.support.phone.workshop import SOURCES, cached, run

# These JVMs live for seconds, so the optimising compiler and a parallel collector cost more than they save.
JAVA = ("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn256m", "-XX:-UsePerfData")


def fetched(*groups):
    """The jars of some groups of tools/build.gradle."""
    libs = cached("jars", [SOURCES / "build.gradle"], _fetch) / "libs"
    return [jar for group in groups for jar in sorted((libs / group).glob("*.jar"))]


def _fetch(folder):
    for name in ("build.gradle", "settings.gradle"):
        shutil.copy(SOURCES / name, folder)
    run("gradle", "--no-daemon", "--quiet", "libs", cwd=folder)
    for aar in folder.glob("libs/*/*.aar"):
        with zipfile.ZipFile(aar) as archive:
            aar.with_suffix(".jar").write_bytes(archive.read("classes.jar"))


def compiled(classes, against, services=None):
    """A jar of helpers from tools/. `services` maps an interface to the helper that provides it."""
    sources = [SOURCES / f"{name}.java" for name in classes]

    def make(folder):
        run("javac", "--release", "17", "-proc:none", "-cp", class_path(against), "-d", folder / "classes", *sources)
        with zipfile.ZipFile(folder / "helpers.jar", "w") as jar:
            for path in (folder / "classes").iterdir():
                jar.write(path, path.name)
            for interface, provider in (services or {}).items():
                jar.writestr(f"META-INF/services/{interface}", provider)

    return cached("helpers", [*sources, against, services], make) / "helpers.jar"


def class_path(entries):
    return os.pathsep.join(map(str, entries))
