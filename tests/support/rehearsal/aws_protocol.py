"""AWS's rules for a request: its signature, worked out here without botocore, and its shape in the service model."""

import functools
import hashlib
import hmac
import re
from datetime import UTC, datetime

_AUTHORISATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key_id>\w+)/(?P<scope>\S+), "
    r"SignedHeaders=(?P<headers>\S+), Signature=(?P<signature>[0-9a-f]{64})"
)
_TYPES = {
    "structure": dict,
    "map": dict,
    "list": list,
    "string": str,
    "boolean": bool,
    "integer": int,
    "long": int,
    "double": int | float,
    "timestamp": int | float,
}


def signing_error(request, keys):
    """The type of the error that AWS would give, or None. `keys` maps a key's id to its secret and session token."""
    claim = _AUTHORISATION.fullmatch(request.headers["Authorization"] or "")
    if not claim:
        return "MissingAuthenticationTokenException"
    secret, session_token = keys.get(claim["key_id"], (None, None))
    if secret is None or request.headers["X-Amz-Security-Token"] != session_token:
        return "UnrecognizedClientException"
    moment, names = request.headers["X-Amz-Date"], claim["headers"].split(";")
    age = datetime.now(UTC) - datetime.strptime(moment, "%Y%m%dT%H%M%S%z")
    assert {"host", "x-amz-date", "x-amz-target"} <= set(names), names
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names)
    canonical = "\n".join([request.method, request.path, "", headers, claim["headers"], _sha256(request.body)])
    scope = [moment[:8], "us-west-2", "devicefarm", "aws4_request"]
    signed = "\n".join(["AWS4-HMAC-SHA256", moment, "/".join(scope), _sha256(canonical.encode())])
    digest = f"AWS4{secret}".encode()
    for text in (*scope, signed):
        digest = hmac.digest(digest, text.encode(), "sha256")
    is_valid = (claim["scope"], claim["signature"]) == ("/".join(scope), digest.hex())
    return None if is_valid and abs(age.total_seconds()) < 300 else "InvalidSignatureException"


def check_request(operation, body):
    _check_value(body, service_model().operation_model(operation).input_shape, operation)


def check_reply(operation, body):
    _check_value(body, service_model().operation_model(operation).output_shape, f"{operation}'s reply")


@functools.cache
def service_model():
    from botocore.session import Session

    return Session().get_service_model("devicefarm")


def _check_value(value, shape, where):
    """Stricter than botocore's own check, which leaves out maxima, patterns and enumerations."""
    rules = shape.metadata
    assert isinstance(value, _TYPES[shape.type_name]), f"{where} is not of type {shape.type_name}"
    assert value in rules.get("enum", [value]), f"{where} cannot be {value}"
    if shape.type_name in ("string", "list", "integer", "long"):
        size = value if isinstance(value, int) else len(value)
        assert rules.get("min", size) <= size <= rules.get("max", size), f"{where} is out of range"
    if "pattern" in rules:
        assert re.fullmatch(rules["pattern"], value), f"{where} does not fit its pattern"
    if shape.type_name == "list":
        for item in value:
            _check_value(item, shape.member, f"{where}[]")
    if shape.type_name == "structure":
        assert set(shape.required_members) <= set(value), f"{where} lacks one of {shape.required_members}"
        for key, item in value.items():
            assert key in shape.members, f"{where} has no field {key}"
            _check_value(item, shape.members[key], f"{where}.{key}")


def _sha256(content):
    return hashlib.sha256(content).hexdigest()
