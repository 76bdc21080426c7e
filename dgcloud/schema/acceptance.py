"""A person's word that a model is meant to be as it is: one small file for each model, under version control."""

import hashlib

from pydantic import Field

from dgcloud.schema.base import Document

ACCEPTANCE_FORMAT = 1


class Signature(Document):
    accepted_at: str
    accepted_by: str | None = None
    reason: str | None = None


class Acceptance(Signature):
    format: int = ACCEPTANCE_FORMAT
    model: str
    fingerprint: str = Field(min_length=1)
    """Stands for the model's files, work and library."""
    with_pin: bool = False
    """`baseline accept` wrote it. It then says nothing of this same version's figures on other devices."""

    @property
    def id(self) -> str:
        """Differs each time that a model is accepted. A baseline that does not know it is older."""
        return hashlib.sha256(f"{self.fingerprint} {self.accepted_at}".encode()).hexdigest()[:12]


class Accepted(Document):
    """What `accept --json` prints."""

    format: int = 1
    acceptances: list[Acceptance]
    files: list[str]
    """Those to commit."""
