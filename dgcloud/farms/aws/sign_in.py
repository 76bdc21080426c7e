"""How the farm signs in, for its spec. Nothing here uses the network, imports botocore or returns a secret."""

import configparser
import os
from collections.abc import Mapping
from pathlib import Path

from dgcloud.farms.spec import ExternalSignIn, Extra, Login

EXTRA = Extra("aws", package="botocore")
ADVICE = (
    "Run `aws configure sso` or `aws sso login`, and name the profile in AWS_PROFILE; "
    "or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)

_VENDOR = "aws"
_SOURCE_KEYS = ("aws_access_key_id", "role_arn", "sso_session", "sso_start_url", "credential_process", "login_session")
_CONTAINER_VARIABLES = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")


def _find_login(environ: Mapping[str, str]) -> Login:
    """Looks where botocore would, but never asks a metadata server."""
    if environ.get("AWS_ACCESS_KEY_ID"):
        if environ.get("AWS_SECRET_ACCESS_KEY"):
            return Login(_VENDOR, True, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY from the environment")
        return Login(_VENDOR, False, "AWS_ACCESS_KEY_ID is set without its secret", "Set AWS_SECRET_ACCESS_KEY.")
    if token_file := environ.get("AWS_WEB_IDENTITY_TOKEN_FILE"):
        if os.path.isfile(token_file) and environ.get("AWS_ROLE_ARN"):  # noqa: PTH113 - a long name raises there.
            return Login(_VENDOR, True, "a web identity, from AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN")
        remedy = "Set AWS_WEB_IDENTITY_TOKEN_FILE to a file's path, and AWS_ROLE_ARN to the role."
        return Login(_VENDOR, False, "the web identity is incomplete", remedy)
    named_profile = environ.get("AWS_DEFAULT_PROFILE") or environ.get("AWS_PROFILE")
    profile = named_profile or "default"
    for variable, default in (("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")):
        path = os.path.expanduser(environ.get(variable) or f"~/.aws/{default}")  # noqa: PTH111 - never raises.
        if _has_credentials(Path(path), profile):
            return Login(_VENDOR, True, f"the profile '{profile}' in {path}")
    if any(environ.get(name) for name in _CONTAINER_VARIABLES):
        return Login(_VENDOR, True, "the container's own role")
    if named_profile:
        return Login(_VENDOR, False, f"the profile '{profile}' has no credentials", ADVICE)
    if environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        return Login(_VENDOR, False, "no credentials here, and AWS_EC2_METADATA_DISABLED rules out a role", ADVICE)
    detail = "no credentials here; on EC2, the machine's own role would be used"
    return Login(_VENDOR, False, detail, ADVICE, machine_may_have=True)


def _has_credentials(path: Path, profile: str) -> bool:
    profiles = configparser.RawConfigParser()
    try:
        profiles.read(path, encoding="utf-8")
    except (configparser.Error, ValueError):
        return False
    sections = (profile, f"profile {profile}")
    return any(profiles.has_option(section, key) for section in sections for key in _SOURCE_KEYS)


SIGN_IN = ExternalSignIn(_VENDOR, "AWS's profiles, roles and variables", ADVICE, _find_login)
