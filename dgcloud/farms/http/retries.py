"""Which failures are worth another try, and how long to wait for it."""

import logging
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

import tenacity

from dgcloud.clock import Clock
from dgcloud.errors import InfrastructureError

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_RETRY_AFTER_SECS = 120.0


class HttpError(InfrastructureError):
    """A request that failed. Its text is already redacted."""

    def __init__(
        self,
        cause: str,
        remedy: str | None = None,
        *,
        status: int | None = None,
        complaint: str = "",
        transient: bool = True,
        sent: bool = True,
        retry_after_secs: float = 0,
    ) -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.complaint = complaint
        self.transient = transient
        self.sent = sent
        self.retry_after_secs = retry_after_secs

    @property
    def refused(self) -> bool:
        """The server understood the request and turned it down for good."""
        return self.status is not None and 400 <= self.status < 500 and not self.transient

    @property
    def faults_request(self) -> bool:
        """It was refused for what it asked, and not for who asked."""
        return self.refused and self.status not in (401, 403)

    @property
    def ambiguous(self) -> bool:
        """The request may have taken effect."""
        return self.sent and not self.refused and self.status not in (401, 429)


# How many attempts a request gets.
ONCE = 1
BRIEF = 4
STEADY = 6


def backoff(first_secs: float, max_secs: float) -> Callable[[tenacity.RetryCallState], float]:
    """A wait that doubles after each `HttpError`, or the server's Retry-After if that is longer.

    Each wait is spread from 75% to 125%, so that many devices' requests do not return together.
    """
    fixed_part = tenacity.wait_exponential(multiplier=0.75 * first_secs, max=0.75 * max_secs)
    random_part = tenacity.wait_random_exponential(multiplier=0.5 * first_secs, max=0.5 * max_secs)
    doubling = fixed_part + random_part

    def wait_secs(state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, HttpError)
        return max(doubling(state), error.retry_after_secs)

    return wait_secs


def retry(attempt: Callable[[], T], clock: Clock, attempts: int = STEADY) -> T:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, HttpError) and error.transient),
        stop=tenacity.stop_after_attempt(attempts),
        wait=backoff(first_secs=0.5, max_secs=30),
        sleep=clock.sleep,
        before_sleep=lambda state: log.debug("trying again in %.1f s", state.upcoming_sleep),
        reraise=True,
    )(attempt)


def is_transient(status: int) -> bool:
    # 501 says that the route does not exist.
    return status in (408, 429) or (status >= 500 and status != 501)


def retry_after_secs(header: str, now_secs: float) -> float:
    """Parses Retry-After, which holds seconds or a date."""
    try:
        date = parsedate_tz(header)
        secs = mktime_tz(date) - now_secs if date else float(header)
    except (ValueError, OverflowError):
        return 0
    return min(secs, MAX_RETRY_AFTER_SECS) if secs > 0 else 0
