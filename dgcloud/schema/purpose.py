"""What a run is for, and so how it differs from a plain `submit`."""

from dataclasses import dataclass
from typing import Literal

Command = Literal["compare", "bisect"]


@dataclass(frozen=True)
class RunPurpose:
    command: Command | None
    chooses_sides: bool
    """The command put its cells together in one plan. They are judged by their own pairs, and are in no history."""
    ranks_sides: bool = False
    """It is after the figures themselves, so it pairs even equal sides, takes every block, and shares inputs."""
    searches: bool = False
    """It is one round of several, which share a budget, and only its earliest slow-downs matter."""


SUBMIT = RunPurpose(None, chooses_sides=False)
COMPARE = RunPurpose("compare", chooses_sides=True, ranks_sides=True)
BISECT = RunPurpose("bisect", chooses_sides=True, searches=True)


def purpose_of(command: Command | None) -> RunPurpose:
    return next(purpose for purpose in (SUBMIT, COMPARE, BISECT) if purpose.command == command)
