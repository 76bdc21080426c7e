"""Starts a job exactly once, whatever happens to the request or to this process."""

from collections.abc import Callable
from typing import TypeVar

from dgcloud.errors import InfrastructureError
from dgcloud.farms.http.client import Client
from dgcloud.farms.http.retries import HttpError
from dgcloud.farms.port import Refused, Ticket

T = TypeVar("T")


def start_once(client: Client, ticket: Ticket, send: Callable[[], T], find: Callable[[], T | None] | None) -> T:
    """Starts a job at most once.

    `send` makes one request. `find` looks for the job of an earlier one, and raises if it cannot tell.

    Without `find`, the request is simply repeated, and so must carry an idempotency key.
    """

    def attempt() -> T:
        in_doubt = may_have_started(ticket)
        if in_doubt and find:
            try:
                earlier_job = find()
            except HttpError as error:  # It has been retried already, and says nothing about the start.
                raise InfrastructureError(f"The job may have started. {error.cause}", error.remedy) from error
            if earlier_job is not None:
                return earlier_job
            in_doubt = False
        ticket.save(start="sent")
        try:
            return send()
        except HttpError as error:
            # If the request itself is at fault, every earlier attempt was refused too.
            if error.faults_request or not (error.ambiguous or in_doubt):
                ticket.save(start="declined")
            elif error.refused:  # Such as expired credentials, which say nothing about the earlier request.
                raise InfrastructureError(f"The job may have started. {error.cause}", error.remedy) from error
            raise

    return client.retry(attempt)


def may_have_started(ticket: Ticket) -> bool:
    return ticket.get("start") == "sent"


def as_refusal(error: HttpError, remedy: str | None = None) -> InfrastructureError:
    """Turns the error into `Refused` if asking again cannot help. `remedy` is used if the request was at fault."""
    if not error.refused:
        return error
    if remedy and error.faults_request:
        return Refused(error.cause, remedy)
    return Refused(error.cause, error.remedy)
