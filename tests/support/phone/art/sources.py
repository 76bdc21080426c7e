"""What ART is built from: Debian 11's packages and sources, and two jars from Maven."""

from tests.support.phone import debian, jars

RELEASE = "bullseye"
_PACKAGES = (
    *("android-libart", "clang-11", "libicu-dev", "libexpat1-dev", "liblz4-dev", "zlib1g-dev"),
    *(f"android-lib{name}-dev" for name in ("backtrace", "base", "boringssl", "cutils", "log")),
    *(f"android-lib{name}-dev" for name in ("nativebridge", "nativehelper", "nativeloader", "ziparchive")),
)


def system_root():
    """Has libart, the headers that go with it, and the compiler that made it."""
    return debian.unpacked(RELEASE, "amd64", *_PACKAGES)


def art():
    return debian.source(RELEASE, "android-platform-art")


def libcore():
    return debian.source(RELEASE, "android-platform-libcore")


def framework_jar():
    (jar,) = jars.fetched("artFramework")
    return jar


def d8_jar():
    (jar,) = jars.fetched("d8")
    return jar
