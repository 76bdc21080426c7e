"""What the revision of `--against` holds beside its configuration: a pin and acceptances."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from dgcloud.errors import UsageError
from dgcloud.gate import wording
from dgcloud.schema.acceptance import Acceptance
from dgcloud.schema.base_rules import BaseRules
from dgcloud.schema.pin import Pin, PinnedCell
from dgcloud.schema.policy import GatePolicy
from dgcloud.schema.verdict import RuleChange
from dgcloud.store.acceptances import acceptances_folder, read_acceptances
from dgcloud.store.pin import PIN_FILE, pin_paths, read_pin
from dgcloud.store.project import Project
from dgcloud.suite.models.revisions import Revision
from dgcloud.suite.planned import Planned


@dataclass(frozen=True)
class Base:
    ref: str
    acceptances: dict[str, Acceptance]
    pin: Pin
    own_pin: Pin
    own_policy: GatePolicy
    is_this_commit: bool
    """It is HEAD, under any name but a tag's, and its configuration and pin are today's."""

    @classmethod
    def at(cls, revision: Revision, project: Project, policy: GatePolicy) -> Self:
        """Where the revision's files are damaged, today's stand in, because this branch may be what mends them."""
        folder = acceptances_folder(project)
        acceptances, own_pin = read_acceptances(folder), read_pin(project)
        pin = own_pin
        with contextlib.suppress(UsageError):
            copy = revision.data(folder)
            acceptances = read_acceptances(copy) if copy else {}
        with contextlib.suppress(UsageError):
            pin = read_pin(project, revision.file)
        is_this_commit = revision.is_head(project.config)
        is_this_commit = is_this_commit and all(map(revision.holds_text, [project.config, *pin_paths(project)]))
        return cls(revision.ref, acceptances, pin, own_pin, policy, is_this_commit)

    def apply_to(self, planned: Planned) -> None:
        """Adds its pin to the plans' rules, and refuses a run that would compare a commit with itself."""
        if self.is_this_commit and not planned.changed_models:
            raise UsageError(
                f"--against {self.ref} is this very commit and no model has changed, so nothing would be compared.",
                "Name an earlier revision, such as HEAD^ or the last release's tag, or leave --against out.",
            )
        if self.pin.acceptances and self.pin != self.own_pin:
            rules = planned.base_rules or BaseRules(revision=self.ref, policy=self.own_policy)
            rules.pin = self.pin
            rules.changes += _pin_changes(self.pin, self.own_pin)
            planned.base_rules = rules


def _pin_changes(before: Pin, after: Pin) -> Iterator[RuleChange]:
    today = {line.label: line for pinned in after.acceptances for line in pinned.cells}
    for pinned in before.acceptances:
        key = f"{PIN_FILE}, {pinned.device_set}" if pinned.device_set else PIN_FILE
        kept = [line for line in pinned.cells if line.label in today]
        if len(kept) < len(pinned.cells):
            left = wording.count(len(kept), "cell") if kept else None
            yield RuleChange(key=key, before=wording.count(len(pinned.cells), "cell"), after=left)
        if replaced := [line.label for line in kept if _differs(line, today[line.label])]:
            yield RuleChange(key=key, before=f"the figures of {wording.some(replaced)}", after="new figures")


def _differs(before: PinnedCell, after: PinnedCell) -> bool:
    return before.model_dump(exclude={"known_acceptance"}) != after.model_dump(exclude={"known_acceptance"})
