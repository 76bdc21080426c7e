"""Unpacks Debian packages of any release or architecture into a folder of the test cache. Nothing is installed."""

import getpass
import os
import shutil
from pathlib import Path

from tests import needs
from tests.phone.workshop import cached, run

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def unpacked(release, architecture, *packages):
    """A folder laid out as the root of a system that has `packages` and all that they depend on."""
    needs.programs("apt-get", "dpkg-deb")
    folder = cached(
        "debian", [release, architecture, packages], lambda out: _fill(out, release, architecture, packages)
    )
    return folder / "root"


def _fill(folder, release, architecture, packages):
    state, root = folder / "apt", folder / "root"
    for path in (state / "lists/partial", state / "archives/partial", state / "empty", root):
        path.mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [arch={architecture} signed-by={_KEYRING}] {_mirror()} {release} main\n")
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": getpass.getuser(),
        "Acquire::Languages": "none",
        "Debug::NoLocking": "true",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "empty",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
    }
    apt = ["apt-get", "--quiet", *(f"--option={name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *packages)
    for package in (state / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)
    shutil.rmtree(state)
    _keep_links_inside(root)


def _mirror():
    """The one that this computer's own Debian packages come from, unless a variable names another."""
    own = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "--no-release-info").split()
    mirror = os.environ.get("DGCLOUD_TEST_DEBIAN_MIRROR") or next(
        (uri for uri in own if uri.endswith("/debian/")), None
    )
    if not (mirror and Path(_KEYRING).exists()):
        needs.lacking("Debian, or debian-archive-keyring and a mirror in DGCLOUD_TEST_DEBIAN_MIRROR")
    return mirror


def _keep_links_inside(root):
    for link in filter(Path.is_symlink, list(root.rglob("*"))):
        target = link.readlink()
        if target.is_absolute():
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
