"""Prepares the libraries that an APK carries as assets, for tools/DexLoader.java."""

import re
import zipfile

from tests.phone import dex, native

UNPACKED_FOLDER = "/dgcloud/libraries/"
"""A part of the path of every native file that the harness unpacks."""


def prepare(apk, hardware, folder):
    """Makes `folder` one to search for libraries in, with a subfolder for each asset. False if the APK has none."""
    with zipfile.ZipFile(apk) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"assets/dgcloud/libraries/\d+\.apk", name)]
        installed = []
        for place, name in enumerate(names):
            own = folder / str(place)
            own.mkdir(parents=True)
            (own / "asset.apk").write_bytes(archive.read(name))
            (own / "classes.jar").symlink_to(dex.classes(own / "asset.apk"))
            installed.append(native.libraries(own / "asset.apk", hardware, namespace=place))
            (own / "lib").symlink_to(installed[-1])
    if installed:
        native.link_system_libraries(folder, installed, hardware)
    return bool(installed)
