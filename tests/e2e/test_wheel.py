"""What a user installs: the wheel, put by pip into an environment of its own, with no extras."""

import ast
import json
import os
import subprocess
import sys
import tomllib
import venv
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dgcloud.apk.toolchain.projects import HARNESS_FOLDERS, android_root, read_sources
from dgcloud.farms.registry import FARMS, all_specs
from tests.support import needs
from tests.support.apk.secret_service import secret_service
from tests.support.models import onnx_model
from tests.support.phone.libraries import runtime_tables
from tests.support.phone.scripted import ScriptedPhone
from tests.support.rehearsal import google_logins, google_redirect
from tests.support.rehearsal.clouds import CLOUDS

PROJECT = tomllib.loads((needs.ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
GOOGLE_FILES = {
    "service account": google_logins.service_account,
    "workload identity": google_logins.workload_identity,
    "workload identity with an account": google_logins.workload_identity_with_account,
    "user": google_logins.user_login,
}
# A request for any other host goes to a closed port on loopback.
LOOPBACK_ONLY = {"https_proxy": "http://127.0.0.1:1", "http_proxy": "http://127.0.0.1:1", "no_proxy": "127.0.0.1"}


class Installation:
    def __init__(self, folder):
        self.folder = folder
        self.scripts = folder / ("Scripts" if os.name == "nt" else "bin")

    def run(self, program, *arguments, env=None, **options):
        """Fails the test unless the program succeeds, and gives its output."""
        own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        environ = own | LOOPBACK_ONLY | (env or {})
        command = [self.scripts / program, *arguments]
        done = subprocess.run(command, env=environ, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def python(self, script):
        return self.run("python", "-I", "-c", script).strip()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    needs.modules("build", "hatchling", "pip")
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, needs.ROOT]
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    venv.create(folder / "env", symlinks=os.name != "nt")
    installation = Installation(folder / "env")
    (wheel,) = folder.glob("*.whl")
    pip = [sys.executable, "-m", "pip", "--python", installation.folder]
    done = subprocess.run([*pip, "install", "--no-compile", wheel], capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return installation


@pytest.fixture
def sign_in(installed, project, tmp_path_factory):
    """Sets up one kind of credential for a rehearsal farm, and gives a function that runs dgcloud with it alone."""
    services = ExitStack()

    def with_credential(farm, kind):
        env = dict(farm.environ)
        command = ["dgcloud"]
        if kind == "keyring":
            env |= services.enter_context(secret_service())
            secrets = [env.pop(name) for name in farm.variables() if not name.endswith("_ENDPOINT")]
            installed.run("dgcloud", "auth", "login", farm.farm, env=env, input="\n".join(secrets))
        elif kind in GOOGLE_FILES:
            del env["CLOUDSDK_AUTH_ACCESS_TOKEN"]
            gcloud = tmp_path_factory.mktemp("gcloud")
            path = gcloud / "application_default_credentials.json"
            path.write_text(GOOGLE_FILES[kind](farm))
            if kind == "user":
                env["CLOUDSDK_CONFIG"] = str(gcloud)
            else:
                env["GOOGLE_APPLICATION_CREDENTIALS"] = str(path)
            if kind in ("user", "workload identity with an account"):
                command = ["python", "-I", google_redirect.__file__, farm.url]
        return lambda *arguments: json.loads(installed.run(*command, *arguments, "--json", env=env))

    with services:
        yield with_credential


def test_it_has_the_harness_sources_and_every_file_of_the_package(installed):
    site = Path(installed.python("import dgcloud; print(dgcloud.__path__[0])")).parent
    assert site.is_relative_to(installed.folder)
    packed = read_sources(site / "dgcloud/_android", *HARNESS_FOLDERS)
    assert packed == read_sources(android_root(), *HARNESS_FOLDERS)
    package = [path for path in (needs.ROOT / "dgcloud").rglob("*.*") if "__pycache__" not in path.parts]
    assert [path for path in package if not (site / path.relative_to(needs.ROOT)).exists()] == []


def test_it_finds_its_own_harness(installed):
    found = Path(installed.python("from dgcloud.apk.toolchain.projects import android_root; print(android_root())"))
    assert found.is_relative_to(installed.folder) and found.match("dgcloud/_android")


def test_it_brings_no_extra(installed):
    script = "from importlib import metadata; print(*(found.name for found in metadata.distributions()))"
    present = {canonicalize_name(name) for name in installed.python(script).split()}
    assert "dgcloud" in present
    assert not present & {"pytest", "google-api-python-client", "ai-edge-litert", "torch", "executorch", "botocore"}


def test_it_has_what_google_auth_needs_on_a_google_cloud_machine(installed):
    """google-auth takes a failure of these imports to mean that the machine has no account."""
    script = "import google.auth.transport.requests, google.auth.compute_engine as found; print(found.Credentials)"
    assert "Credentials" in installed.python(script)


@pytest.mark.parametrize(
    ("cloud", "kind"),
    [
        ("appcenter", "environment"),
        ("appcenter", "keyring"),
        ("browserstack", "environment"),
        ("browserstack", "keyring"),
        ("firebase", "environment"),
        *(("firebase", kind) for kind in GOOGLE_FILES),
    ],
)
def test_it_signs_in_with_each_kind_of_credential(sign_in, project, cloud, kind):
    with CLOUDS[cloud]() as farm:
        (project / "dgcloud.toml").write_text(farm.config_toml())
        listing = sign_in(farm, kind)("devices", "--farm", cloud)
    assert set(farm.device_ids()) <= {device["id"] for device in listing["devices"]}


@pytest.mark.android
@pytest.mark.parametrize(
    ("cloud", "kind"),
    [
        ("appcenter", "environment"),
        ("browserstack", "keyring"),
        ("firebase", "user"),
        ("device-run", "workload identity"),
    ],
)
def test_it_builds_and_submits_to_each_farm(sign_in, project, cloud, kind):
    needs.programs("apksigner")
    onnx_model(project / "model.onnx")
    with CLOUDS[cloud](ScriptedPhone(), verify=True, polls=0, abi="x86_64") as farm:
        (project / "dgcloud.toml").write_text(f"{farm.config_toml()}\n{runtime_tables()}")
        results = sign_in(farm, kind)("submit", "model.onnx", "--devices", "pixel-set")["results"]
    assert [(result["device"], result["status"]) for result in results] == [(name, "ok") for name in farm.device_ids()]


def test_the_aws_extra_is_asked_for_and_is_all_that_the_farm_needs(installed, project, tmp_path_factory):
    extra = tmp_path_factory.mktemp("extra")
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", extra]
    subprocess.run([*pip, *PROJECT["optional-dependencies"]["aws"]], check=True, capture_output=True)
    with CLOUDS["aws"]() as farm:
        (project / "dgcloud.toml").write_text(farm.config_toml())
        with pytest.raises(AssertionError, match="pip install botocore"):
            installed.run("dgcloud", "devices", env=farm.environ)
        listing = installed.run("dgcloud", "devices", "--json", env=farm.environ | {"PYTHONPATH": str(extra)})
    assert set(farm.device_ids()) <= {device["id"] for device in json.loads(listing)["devices"]}


def imports_of(path):
    """Absolute imports, wherever they stand. `from a import b` gives `a.b`, as `a` may be a shared namespace."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def names_of(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def packages_of(distribution):
    """What it offers to import: `numpy`, or `google.auth` where `google` is shared with others."""
    packages = set()
    for file in metadata.files(distribution):
        if file.name == "__init__.py":
            packages.add(".".join(file.parent.parts))
        elif file.suffix == ".py" and len(file.parts) == 1:
            packages.add(file.stem)
    return packages


def test_every_import_is_declared():
    """Not merely installed: what another dependency brings today, its next release may drop."""
    offered = {"dgcloud", *sys.stdlib_module_names}
    for distribution in names_of(PROJECT["dependencies"]):
        offered |= packages_of(distribution)
    # An extra need not be installed here, so its package is taken to have its name.
    extras = [texts for extra, texts in PROJECT["optional-dependencies"].items() if extra != "dev"]
    optional = {name.removesuffix("-api").replace("-", "_") for texts in extras for name in names_of(texts)}

    undeclared = set()
    for path in (needs.ROOT / "dgcloud").rglob("*.py"):
        allowed = offered
        if path.is_relative_to(needs.ROOT / "dgcloud/host"):  # Only there does a runtime load, in a child process.
            allowed = offered | optional
        if path.is_relative_to(needs.ROOT / "dgcloud/suite/data"):
            allowed = offered | {name.replace("-", "_") for name in names_of(PROJECT["optional-dependencies"]["media"])}
        if path.name.startswith("litertlm"):
            allowed = offered | names_of(PROJECT["optional-dependencies"]["litert-lm"])
        if path.name == "buckets.py":
            allowed = offered | {"botocore", "google.api_core", "google.cloud.storage", "requests", "urllib3"}
        for farm, spec in all_specs().items():
            if spec.extra and path.is_relative_to(needs.ROOT / FARMS[farm].replace(".", "/")):
                allowed = offered | names_of(PROJECT["optional-dependencies"][spec.extra.name])
        for name in imports_of(path):
            if not any(f"{name}.".startswith(f"{package}.") for package in allowed):
                undeclared.add(f"{path.relative_to(needs.ROOT)}: {name}")
    assert undeclared == set()
