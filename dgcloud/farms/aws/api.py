"""Calls Device Farm's operations, and tells its errors apart by their type: most of them come as HTTP 400."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.farms.aws.credentials import REGION, AwsCredentials
from dgcloud.farms.aws.settings import AwsSettings
from dgcloud.farms.aws.sign_in import ADVICE
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.credentials import Vendor
from dgcloud.farms.http.replies import Json, Reply
from dgcloud.farms.http.retries import STEADY, HttpError
from dgcloud.farms.port import FarmContext

CONSOLE = f"https://{REGION}.console.aws.amazon.com/devicefarm/"
NOT_FOUND = 404
NAME_TAKEN = 409

_HOST = f"devicefarm.{REGION}.amazonaws.com"
_VENDOR = Vendor(
    name="Device Farm",
    hosts=(_HOST,),
    endpoint_variable="DGCLOUD_AWS_ENDPOINT",
    sign_in_advice=f"Check this computer's clock, and the credentials. {ADVICE}",
    access_advice="Allow that action in the IAM policy of the role or user; docs/farms/aws.md has the whole policy.",
)
# The status that another service would have given.
_MEANINGS = {
    "ThrottlingException": 429,
    "Throttling": 429,
    "TooManyRequestsException": 429,
    "RequestLimitExceeded": 429,
    "LimitExceededException": 429,  # Also for too many jobs under way, which passes too.
    "ExpiredTokenException": 401,
    "IncompleteSignatureException": 401,
    "InvalidClientTokenId": 401,
    "InvalidSignatureException": 401,
    "MissingAuthenticationTokenException": 401,
    "UnrecognizedClientException": 401,
    "AccessDeniedException": 403,
    "NotFoundException": NOT_FOUND,
    "IdempotencyException": NAME_TAKEN,
    "InternalFailure": 500,
    "InternalServiceException": 500,
    "ServiceUnavailableException": 503,
}


class Api(Client):
    def __init__(self, context: FarmContext, settings: AwsSettings) -> None:
        super().__init__(_VENDOR, context, AwsCredentials(context.environ))
        self._settings = settings

    def call(self, operation: str, *, attempts: int = STEADY, **request: Any) -> Json:
        headers = {"Content-Type": "application/x-amz-json-1.1", "X-Amz-Target": f"DeviceFarm_20150623.{operation}"}
        content = json.dumps(request)
        return self.json(
            "POST", f"https://{_HOST}/", label=operation, headers=headers, content=content, attempts=attempts
        )

    def pages(self, operation: str, key: str, **request: Any) -> Iterator[Json]:
        """Every item, or an error: a list that is cut short would hide a run that is being paid for."""
        seen: set[str] = set()
        while True:
            page = self.call(operation, **request)
            if not isinstance(page[key].value, list):
                raise self.failure(f"answered {operation} without a list of {key}")
            yield from page[key]
            token = page["nextToken"].text
            if not token:
                return
            if token in seen:
                raise self.failure(f"answered {operation} with the same page twice")
            seen.add(token)
            request["nextToken"] = token

    def meaning(self, reply: Reply) -> tuple[int, str]:
        # Written as `namespace#Type` in the body, or as `Type:URL` in the header.
        error_type = reply.json["__type"].prose or reply.headers.get("x-amzn-errortype", "")
        name = re.sub(r".*#|:.*", "", error_type)
        complaint = reply.complaint or reply.json["Message"].prose
        return _MEANINGS.get(name, reply.status), ": ".join(filter(None, (name, complaint)))

    @cached_property
    def project_arn(self) -> str:
        wanted = self._settings.project
        if wanted.startswith("arn:"):
            self._check_project(wanted)
            return wanted
        projects = list(self.pages("ListProjects", "projects"))
        arns = [project["arn"].text for project in projects if project["name"].text == wanted]
        if len(arns) > 1:
            raise UsageError(
                f"farms.aws.project: {len(arns)} Device Farm projects are named '{wanted}'.",
                f"Give one's ARN instead: {', '.join(arns)}.",
            )
        if not arns:
            others = did_you_mean(wanted, [project["name"].prose for project in projects])
            raise UsageError(
                f"farms.aws.project: the account has no Device Farm project named '{wanted}'.",
                f"{others} `aws devicefarm create-project --region {REGION} --name NAME` makes one.",
            )
        return arns[0]

    def _check_project(self, arn: str) -> None:
        try:
            self.call("GetProject", arn=arn)
        except HttpError as error:
            if not error.faults_request:
                raise
            raise UsageError(
                f"farms.aws.project: the account has no such project. {error.cause}",
                f"`aws devicefarm list-projects --region {REGION}` lists them.",
            ) from error
