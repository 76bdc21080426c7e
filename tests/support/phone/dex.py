"""An APK's own dex, converted back to classes that a JVM can verify and run."""

import re
import zipfile
from pathlib import Path

from filelock import FileLock

from tests.support.phone import jars
from tests.support.phone.workshop import cached, run


def classes(apk):
    """A jar, made once for each distinct dex."""
    with zipfile.ZipFile(apk) as archive:
        names = sorted(name for name in archive.namelist() if re.fullmatch(r"classes\d*\.dex", name))
        dexes = {name: archive.read(name) for name in names}
    if not dexes:
        raise ValueError(f"{apk} has no code.")
    converter = jars.compiled(["Undex", "Mender"], jars.fetched("dex2jar"))
    return cached("dex", [str(converter), *dexes.values()], lambda out: _convert(dexes, converter, out)) / "classes.jar"


def _convert(dexes, converter, folder):
    for name, content in dexes.items():
        (folder / name).write_bytes(content)
    packages = cached("dex-packages", [str(converter)], lambda empty: None)
    path = jars.class_path([converter, *jars.fetched("dex2jar", "robolectric", "framework")])
    with FileLock(packages / "converting.lock"):  # The second process then finds most of its work done.
        converted = run(*jars.JAVA, "-cp", path, "Undex", packages, *dexes, cwd=folder)
    with zipfile.ZipFile(folder / "classes.jar", "w") as jar:
        for package in map(Path, converted.splitlines()):
            for file in package.rglob("*.class"):
                jar.write(file, file.relative_to(package))


def junit_classes(jar):
    """The runner cannot scan dex files on a JVM, so it is told the classes that it would have found."""
    with zipfile.ZipFile(jar) as archive:
        names = [name for name in archive.namelist() if not name.startswith(("androidx/", "kotlin"))]
        found = [name for name in names if b"Lorg/junit/Test;" in archive.read(name)]
    return [name.removesuffix(".class").replace("/", ".") for name in found]
