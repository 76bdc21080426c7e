"""How both of Google's farms sign in, for their specs. Nothing here uses the network or returns a secret."""

import os
from collections.abc import Mapping
from pathlib import Path

from dgcloud.farms.spec import ExternalSignIn, Login, NextStep

_VENDOR = "google"
ADVICE = (
    "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS or CLOUDSDK_AUTH_ACCESS_TOKEN."
)


def _find_login(environ: Mapping[str, str]) -> Login:
    """Searches in the same order as google-auth, but never asks a metadata server."""
    if environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN", "").strip():
        return Login(_VENDOR, True, "CLOUDSDK_AUTH_ACCESS_TOKEN from the environment")
    if key_file := environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        if os.path.isfile(key_file):  # noqa: PTH113 - the method raises for a name that is too long.
            return Login(_VENDOR, True, f"{key_file}, from GOOGLE_APPLICATION_CREDENTIALS")
        # Not shown, because people put the key itself there.
        return Login(_VENDOR, False, "GOOGLE_APPLICATION_CREDENTIALS does not name a file", "Set it to a file's path.")
    default_file = _gcloud_folder(environ) / "application_default_credentials.json"
    if default_file.is_file():
        return Login(_VENDOR, True, f"gcloud's default credentials in {default_file}")
    if environ.get("NO_GCE_CHECK") == "true":
        return Login(_VENDOR, False, "no credentials here, and NO_GCE_CHECK rules out the machine's own", ADVICE)
    detail = "no credentials here; on Google Cloud, the machine's own would be used"
    return Login(_VENDOR, False, detail, ADVICE, machine_may_have=True)


def _gcloud_folder(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("CLOUDSDK_CONFIG"):
        return Path(chosen)
    if os.name == "nt":
        return Path(environ.get("APPDATA", ""), "gcloud")
    return Path("~/.config/gcloud").expanduser()


SIGN_IN = ExternalSignIn(_VENDOR, "Google's default credentials", ADVICE, _find_login)
SIGN_IN_STEP = NextStep("gcloud auth application-default login", "sign in to Google, once")
SECRET_PREFIXES = ("CLOUDSDK_AUTH_",)
CREDENTIAL_FILES = ("GOOGLE_APPLICATION_CREDENTIALS",)  # google-github-actions/auth writes its file into the checkout.
