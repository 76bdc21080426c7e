import zipfile

import pytest

from dgcloud.apk import native
from dgcloud.errors import UsageError
from dgcloud.schema.devices import Device
from dgcloud.schema.settings import RuntimeSettings
from tests.support.apk.files import elf, zip_file

ALL = {"arm64-v8a", "armeabi-v7a", "x86_64", "x86"}
PIXEL = Device(id="shiba:35", name="Pixel 8", sdk=35, abis=["arm64-v8a", "armeabi-v7a"])
OLD = Device(id="old:26", name="Old", sdk=26, abis=["armeabi-v7a"])
EMULATOR = Device(id="emulator", name="Emulator", sdk=34, abis=["x86_64", "arm64-v8a"])
SILENT = Device(id="silent", name="Silent")


@pytest.mark.parametrize(
    ("available", "devices", "chosen", "packed", "warning"),
    [
        (ALL, [PIXEL], [], ["arm64-v8a"], None),
        (ALL, [PIXEL, OLD], [], ["arm64-v8a", "armeabi-v7a"], None),
        (ALL, [EMULATOR], [], ["x86_64"], None),
        (ALL, [], [], ["arm64-v8a", "armeabi-v7a", "x86_64"], None),
        (ALL, [PIXEL, SILENT], [], ["arm64-v8a", "armeabi-v7a", "x86_64"], None),
        ({"arm64-v8a"}, [], [], ["arm64-v8a"], None),
        (
            {"arm64-v8a"},
            [PIXEL, OLD],
            [],
            ["arm64-v8a"],
            "has no armeabi-v7a, so the benchmark will not load on old:26.",
        ),
        (
            {"armeabi-v7a"},
            [PIXEL],
            [],
            ["armeabi-v7a"],
            "has no arm64-v8a, so the benchmark will not load on shiba:35.",
        ),
        ({"x86"}, [], [], ["x86"], "has no arm64-v8a, so the benchmark will not load on nearly every phone"),
        (set(), [PIXEL], [], [], "The APK has none"),
        (ALL, [PIXEL], ["x86_64"], ["x86_64"], "The chosen ABIs leave out arm64-v8a"),
    ],
)
def test_only_the_needed_abis_are_packed_and_a_missing_one_is_named(
    progress, available, devices, chosen, packed, warning
):
    settings = RuntimeSettings(abis=chosen)
    assert native.choose_abis("onnx", settings, available, devices) == packed
    native.warn_of_missing_abis("onnx", settings, packed, devices, progress)
    assert [warning in text for text in progress.warnings] == ([True] if warning else [])


def test_a_chosen_abi_that_the_library_lacks_is_refused():
    with pytest.raises(UsageError, match="no x86 build: it has arm64-v8a"):
        native.choose_abis("litert", RuntimeSettings(abis=["x86"]), {"arm64-v8a"}, [])


@pytest.mark.parametrize(("devices", "warned"), [([PIXEL, OLD], True), ([SILENT], True), ([], True), ([OLD], False)])
def test_libraries_that_are_not_16_kb_aligned_are_named(tmp_path, progress, devices, warned):
    libraries = {
        "lib/arm64-v8a/libsmall.so": elf(16384, 4096),
        "lib/arm64-v8a/liblarge.so": elf(16384, 65536),
        "lib/arm64-v8a/libcut.so": elf(4096)[:70],
        "lib/armeabi-v7a/lib32.so": elf(4096, bits=32),
        "lib/x86_64/libunpacked.so": elf(4096),
    }
    apk = zip_file(tmp_path / "a.apk", libraries)
    native.warn_of_small_pages("tflite", apk, ["arm64-v8a", "armeabi-v7a"], devices, progress)
    assert [text.split(". ")[0] for text in progress.warnings] == (["Not 16 KB aligned: libsmall.so"] if warned else [])


def test_helper_libraries_do_not_make_a_runtime_fit_for_their_abis(tmp_path):
    with zipfile.ZipFile(tmp_path / "harness.apk", "w") as apk:
        for name in ("arm64-v8a/libexecutorch.so", "armeabi-v7a/libfbjni.so", "armeabi-v7a/libc++_shared.so"):
            apk.writestr(f"lib/{name}", "")
        apk.writestr("lib/mips/libjnidispatch.so", "")
    assert native.abis_in(tmp_path / "harness.apk") == {"arm64-v8a"}
