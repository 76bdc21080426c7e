"""The credential files that Google's tools write, each leading to a rehearsal's token service."""

import functools
import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.rehearsal.google import PROJECT

_POOL = "//iam.googleapis.com/projects/123/locations/global/workloadIdentityPools/ci/providers/github"


def service_account(rehearsal, **changes):
    account = {
        "type": "service_account",
        "project_id": PROJECT,
        "client_email": "ci@demo.example",
        "private_key": _private_key(),
        "token_uri": f"{rehearsal.url}/token",
    }
    return json.dumps(account | changes)


def workload_identity(rehearsal, **changes):
    """As in GitHub Actions: the job's own token is fetched from an address, and then exchanged."""
    source = {"url": f"{rehearsal.url}/ci-token", "format": {"type": "json", "subject_token_field_name": "value"}}
    account = {
        "type": "external_account",
        "audience": _POOL,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{rehearsal.url}/token",
        "credential_source": source,
    }
    return json.dumps(account | changes)


def workload_identity_with_account(rehearsal):
    """The exchanged token only buys a service account's. It needs `google_redirect`."""
    url = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/ci@demo.example:generateAccessToken"
    return workload_identity(rehearsal, service_account_impersonation_url=url)


def user_login(rehearsal, **changes):
    """From `gcloud auth application-default login`. It needs `google_redirect`."""
    account = {
        "type": "authorized_user",
        "client_id": "gcloud.apps.example",
        "client_secret": "the-secret-of-gcloud",
        "refresh_token": f"{rehearsal.token}-refresh",
    }
    return json.dumps(account | changes)


@functools.cache
def _private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()
