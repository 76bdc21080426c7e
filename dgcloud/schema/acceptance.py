"""A person's word that a model is meant to be as it is: one small file for each model, under version control."""

from typing import Self

from pydantic import Field

from dgcloud.schema.base import Document
from dgcloud.schema.contrast import ModelFacts
from dgcloud.schema.frames import Outline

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
    outline: Outline | None = None
    """A feature's, which stays accepted when its models are retrained."""
    with_pin: bool = False
    """`baseline accept` wrote it. It then says nothing of this same version's figures on other devices."""

    @classmethod
    def of(cls, facts: ModelFacts, signature: Signature, *, with_pin: bool = False) -> Self:
        assert facts.fingerprint
        return cls(
            **signature.model_dump(),
            model=facts.argument,
            fingerprint=facts.fingerprint,
            outline=facts.outline,
            with_pin=with_pin,
        )

    @property
    def id(self) -> str:
        """Differs each time that a model is accepted, and begins with when."""
        return f"{self.accepted_at} {self.fingerprint[:12]}"

    def is_news_to(self, known_id: str | None) -> bool:
        """Whether it came after the acceptance that a baseline knew. A revert may bring back one from before."""
        return known_id is None or (self.id != known_id and self.accepted_at >= known_id.rpartition(" ")[0])


class Accepted(Document):
    """What `accept --json` prints."""

    format: int = 1
    acceptances: list[Acceptance]
    files: list[str]
    """Those to commit."""
