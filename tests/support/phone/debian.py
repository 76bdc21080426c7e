"""Unpacks Debian packages of any release or architecture into a folder of the test cache. Nothing is installed."""

import getpass
import os
import shutil
from pathlib import Path

from tests.support import needs
from tests.support.phone.workshop import cached, run

REQUIREMENT = "Debian, or apt with debian-archive-keyring and a mirror in DGCLOUD_TEST_DEBIAN_MIRROR"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class NotServedError(RuntimeError):
    """The mirror did not deliver a release, or some of its files."""


def unpacked(release, architecture, *packages):
    """A folder laid out as the root of a system that has `packages` and all that they depend on."""
    needs.programs("apt-get", "dpkg-deb")
    folder = cached(
        "debian", [release, architecture, packages], lambda out: _fill(out, release, architecture, packages)
    )
    return folder / "root"


def source(release, package):
    """A folder with a package's source, as Debian patches it."""
    needs.programs("apt-get", "dpkg-source")

    def fill(folder):
        _download(folder / "apt", release, "amd64", ["source", "--download-only", package])
        (description,) = (folder / "apt").glob("*.dsc")
        # apt has checked the signatures.
        run("dpkg-source", "--no-check", "--no-copy", "--extract", description, folder / "source")
        shutil.rmtree(folder / "apt")

    return cached("debian", [release, "source", package], fill) / "source"


def find_mirror():
    """The one that this computer's own Debian packages come from, unless a variable names another. None without apt."""
    if not (shutil.which("apt-get") and Path(_KEYRING).exists()):
        return None
    if named := os.environ.get("DGCLOUD_TEST_DEBIAN_MIRROR"):
        return named
    own = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "--no-release-info").split()
    return next((uri for uri in own if uri.endswith("/debian/")), None)


def _fill(folder, release, architecture, packages):
    state, root = folder / "apt", folder / "root"
    _download(state, release, architecture, ["install", "--download-only", "--no-install-recommends", *packages])
    for package in (state / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)
    shutil.rmtree(state)
    _keep_links_inside(root)


def _download(state, release, architecture, command):
    """Runs an apt-get command that knows only this release, and writes only to the folder `state`."""
    for path in (state / "lists/partial", state / "archives/partial", state / "empty"):
        path.mkdir(parents=True)
    (state / "status").touch()
    kind = "deb-src" if command[0] == "source" else "deb"
    mirror = find_mirror()
    if mirror is None:
        needs.lacking(REQUIREMENT)
    (state / "sources.list").write_text(f"{kind} [arch={architecture} signed-by={_KEYRING}] {mirror} {release} main\n")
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
    apt = ["apt-get", "--quiet", "--yes", *(f"--option={name}={value}" for name, value in settings.items())]
    try:
        run(*apt, "update")
        run(*apt, *command, cwd=state)
    except RuntimeError as error:
        raise NotServedError(f"{mirror} does not serve Debian {release}. {error}") from error


def _keep_links_inside(root):
    for link in filter(Path.is_symlink, list(root.rglob("*"))):
        target = link.readlink()
        if target.is_absolute():
            link.unlink()
            link.symlink_to(root / target.relative_to("/"))
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
