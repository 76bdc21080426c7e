"""Why a model did not run."""

from dgcloud.errors import UsageError
from dgcloud.schema.records import Backend


class ModelError(UsageError):
    """The cause does not name the model: the caller knows what the user calls it."""

    def __init__(
        self, cause: str, remedy: str | None = None, *, host_only: bool = False, unknown_operator: bool = False
    ) -> None:
        super().__init__(cause, remedy)
        self.host_only = host_only
        """Only this computer's build of the runtime is at fault, so a phone may well run the model."""
        self.unknown_operator = unknown_operator
        """A user's own build of the runtime may have the operator."""

    def name_baseline(self) -> None:
        self.cause = f"The baseline: {self.cause}"
        self.args = (self.cause, self.remedy)


class MissingMethod(ModelError):
    """The model has no method or signature of the name asked for."""


class Unsupported(ModelError):
    """This computer cannot run the scenario; `backend` is what it would have run on instead."""

    def __init__(self, cause: str, remedy: str | None = None, backend: Backend | None = None) -> None:
        super().__init__(cause, remedy, host_only=True)
        self.backend = backend
