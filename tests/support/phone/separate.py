"""Prepares the libraries that an APK carries as assets, for tools/OwnLibraries.java."""

import re
import shutil
import zipfile
from pathlib import Path

from tests.support.phone import native

UNPACKED_FOLDER = "/dgcloud/libraries/"
"""A part of the path of every native file that the harness unpacks."""


def prepare(apk, hardware, folder):
    """Makes `folder` one to search for libraries in, with a subfolder for each asset. False if the APK has none.

    The APK's own libraries, if it also has such, go in `folder` itself. Its path should end in `UNPACKED_FOLDER`.
    """
    with zipfile.ZipFile(apk) as archive:
        names = [name for name in archive.namelist() if re.fullmatch(r"assets/dgcloud/libraries/\d+\.apk", name)]
        installed = []
        own_names = [name for name in archive.namelist() if name.startswith(f"lib/{hardware.abi}/")]
        for name in names:
            place = int(Path(name).stem)
            own = folder / str(place)
            own.mkdir(parents=True)
            (own / "asset.apk").write_bytes(archive.read(name))
            installed.append(native.libraries(own / "asset.apk", hardware, namespace=place))
            (own / "lib").symlink_to(installed[-1])
    if installed and own_names:
        installed.append(native.libraries(apk, hardware))
        for name in own_names:
            shutil.copy(installed[-1] / Path(name).name, folder)
    if installed:
        native.link_system_libraries(folder, installed, hardware)
    return bool(installed)
