"""All that botocore does for the adapter: find credentials, and sign a request.

Its client is not used, because it would repeat `ScheduleRun` by itself.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import httpx

from dgcloud.errors import InfrastructureError
from dgcloud.farms.aws.sign_in import ADVICE, EXTRA
from dgcloud.farms.http.credentials import Authorisation, Redactor, library_logs_muted, make_mutable
from dgcloud.farms.http.retries import HttpError

REGION = "us-west-2"
"""Device Farm's only one, whatever the user's profile says."""

_SIGNED_HEADERS = ("content-type", "x-amz-target")

# They log the text that is signed, and the requests and replies that carry a role's keys.
make_mutable(*(f"botocore.{name}" for name in ("auth", "credentials", "endpoint", "hooks", "parsers", "regions")))


class AwsCredentials:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._lock = threading.Lock()
        self._source: Any = None

    def current(self) -> Authorisation:
        if not EXTRA.is_installed:
            raise InfrastructureError("AWS Device Farm needs botocore, which is not installed.", EXTRA.advice)
        with self._lock, _translating():
            self._source = self._source or self._find()
            if self._source is None:
                raise InfrastructureError("No AWS credentials were found.", ADVICE)
            keys = self._source.get_frozen_credentials()  # Renews a role's keys shortly before they expire.
        secrets = tuple(filter(None, (keys.access_key, keys.secret_key, keys.token)))
        return Authorisation({}, secrets, sign=partial(_sign, keys))

    def renew(self, refused: Authorisation) -> bool:
        return self.current().secrets != refused.secrets

    def _find(self) -> Any:
        from botocore.credentials import EnvProvider
        from botocore.session import Session

        return EnvProvider(self._environ).load() or Session().get_credentials()


def _sign(keys: Any, request: httpx.Request) -> Authorisation:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    headers = {name: request.headers[name] for name in _SIGNED_HEADERS if name in request.headers}
    signed = AWSRequest(request.method, str(request.url), headers=headers, data=request.content)
    with _translating():
        SigV4Auth(keys, "devicefarm", REGION).add_auth(signed)
    signature = signed.headers["Authorization"].rpartition("Signature=")[2]
    return Authorisation(dict(signed.headers.items()), (signature,))


@contextmanager
def _translating() -> Iterator[None]:
    from botocore import exceptions
    from botocore.parsers import ResponseParserError

    problem = "The AWS credentials cannot be loaded"
    try:
        with library_logs_muted():
            yield
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        # botocore has tried again already.
        cause = Redactor()(f"{problem}: {error}")
        raise HttpError(cause, "Check the network and HTTPS_PROXY.", transient=False, sent=False) from None
    except (exceptions.BotoCoreError, exceptions.ClientError, OSError, RuntimeError) as error:
        raise InfrastructureError(Redactor()(f"{problem}: {error}"), ADVICE) from None
    except (ResponseParserError, ValueError, KeyError, TypeError, AttributeError) as error:
        # botocore trusts the shape of files and replies, and these messages may quote them.
        raise InfrastructureError(f"{problem}: their source is malformed ({type(error).__name__}).", ADVICE) from None
