"""An earlier commit of dgcloud, to measure against."""

import compileall
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def unpacked(commit, folder):
    """Gives a checkout in `folder`. Both it and this one are compiled, as pip does when it installs a wheel."""
    archive, checkout = Path(folder, f"{commit}.zip"), Path(folder, commit)
    subprocess.run(["git", "archive", "-o", archive, commit], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, checkout)
    for root in (checkout, ROOT):
        compileall.compile_dir(root / "dgcloud", quiet=1)
    return checkout
