"""Builds ART's boot class path: libcore from its source, a part of Android's framework, and our stand-ins."""

import re
import shutil
import zipfile
from pathlib import Path

from tests.support.phone import jars
from tests.support.phone.art import sources
from tests.support.phone.workshop import SOURCES, cached, run

_OWN = SOURCES / "art"
_SHARED_WITH_ROBOLECTRIC = [SOURCES / f"{name}.java" for name in ("Events", "Killer", "OwnLibraries")]
# All 25,000 classes would take minutes. These are the packages that the APKs' classes extend or execute.
_FRAMEWORK = re.compile(
    r"android/(app|content|content/pm|content/res|os|util|view|view/autofill|view/contentcapture)/[\w$]+\.class"
    r"|android/(net/Uri|text/TextUtils)[\w$]*\.class"
)
_REMOTE_INTERFACES = re.compile(r".*\$(Stub|Default)\b.*|.*Proto[\w$]*\.class")
# As much of ICU4J as libcore needs to format a number in English.
_ICU = re.compile(
    r"android/icu/(impl|impl/locale|util)/[\w$]+\.class|android/icu/text/NumberingSystem.*|android/icu/\w+\.properties"
    r"|android/icu/impl/data/\w+/(root|en|en_US|pool|res_index|numberingSystems|keyTypeData)\.res"
)


def class_path():
    """The jars that every execution boots with."""
    return [_built(_libcore) / "dex.jar", _built(_framework) / "dex.jar"]


def stand_ins():
    """Jars of the phone's own program, and of the classes that take the place of some of the framework's."""
    files = [*sorted(_OWN.rglob("*.java")), *_SHARED_WITH_ROBOLECTRIC]

    def make(folder):
        _javac(files, folder / "classes", _libcore_classes())
        replacing = [path for path in folder.glob("classes/**/*.class") if path.parent.name != "classes"]
        _dex(replacing, folder / "replacing.jar")
        _dex(list(folder.glob("classes/*.class")), folder / "program.jar")
        with zipfile.ZipFile(folder / "program.jar", "a") as jar:
            jar.writestr("java/security/security.properties", "security.provider.1=Digests\n")
            logging = "java/util/logging/logging.properties"
            jar.write(sources.libcore() / "luni/src/main/java" / logging, logging)

    folder = cached("art-stand-ins", [*files, str(_built(_libcore))], make)
    return folder / "program.jar", folder / "replacing.jar"


def system_folder():
    """Android's /system, with the data files that libcore will not start without."""
    return _built(_data_files)


def _built(make):
    return cached("art-boot", [make.__name__, Path(__file__), str(sources.libcore())], make)


def _libcore_classes():
    return _built(_libcore) / "classes.jar"


def _libcore(folder):
    libcore = sources.libcore()
    recipes = "".join(path.read_text() for path in libcore.glob("*openjdk_java_files.bp"))
    names = set(re.findall(r'"([\w/-]+\.java)"', recipes))
    # The annotations' folders hold second copies, and javac needs only two of the stubs for lambdas.
    unwanted = re.compile(r"annotations/|Java9LanguageFeatures|lambda/java/.*/(CallSite|Method|LambdaConversion)")
    files = [libcore / name for name in sorted(names) if not unwanted.search(name)]
    _javac(files, folder / "classes", boot_classes=folder)
    shutil.move(shutil.make_archive(folder / "classes", "zip", folder / "classes"), folder / "classes.jar")
    shutil.rmtree(folder / "classes")
    _dex([folder / "classes.jar"], folder / "dex.jar", folder / "classes.jar")


def _framework(folder):
    with zipfile.ZipFile(sources.framework_jar()) as whole:
        names = [name for name in whole.namelist() if _FRAMEWORK.fullmatch(name) or _ICU.fullmatch(name)]
        with zipfile.ZipFile(folder / "part.jar", "w") as part:
            for name in names:
                if name.endswith(".class") and not _REMOTE_INTERFACES.fullmatch(name):
                    part.writestr(name, whole.read(name))
        _dex([folder / "part.jar"], folder / "dex.jar")
        with zipfile.ZipFile(folder / "dex.jar", "a") as jar:
            for name in names:
                if not name.endswith(".class"):
                    jar.writestr(name, whole.read(name))
    (folder / "part.jar").unlink()


def _data_files(folder):
    (folder / "etc/tz").mkdir(parents=True)
    with zipfile.ZipFile(sources.framework_jar()) as jar:
        (folder / "etc/tz/tzdata").write_bytes(jar.read("usr/share/zoneinfo/tzdata"))
    # Android maps ICU's data from a file. Debian has the same bytes inside a library.
    library = (sources.system_root() / "usr/lib/x86_64-linux-gnu/libicudata.so.67").read_bytes()
    header = re.search(rb"..\xda\x27.{8}CmnD", library, re.S)
    (folder / "etc/icu").mkdir()
    (folder / "etc/icu/icudt67l.dat").write_bytes(library[header.start() :])


def _javac(files, target, boot_classes):
    target.mkdir()
    listing = target.with_name("sources.txt")
    listing.write_text("".join(f'"{file}"\n' for file in files))
    run(
        *("javac", *(f"-J{option}" for option in jars.JAVA[1:]), "-nowarn", "-proc:none", "-encoding", "UTF-8"),
        *("-source", "8", "-target", "8", "-bootclasspath", boot_classes, "-cp", sources.framework_jar()),
        *("-d", target, f"@{listing}"),
    )


def _dex(inputs, target, libcore_classes=None):
    """The dex is stored without compression, so that no start of the VM has to inflate it."""
    loose = target.with_suffix("")
    loose.mkdir()
    run(
        *(*jars.JAVA, "-cp", sources.d8_jar(), "com.android.tools.r8.D8", "--release", "--android-platform-build"),
        *("--min-api", "29", "--lib", libcore_classes or _libcore_classes(), "--classpath", sources.framework_jar()),
        *("--output", loose, *inputs),
    )
    with zipfile.ZipFile(target, "w") as jar:
        for dex in sorted(loose.iterdir()):
            jar.write(dex, dex.name)
    shutil.rmtree(loose)
