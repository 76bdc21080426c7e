"""What planning knows about a case, beyond what the harness needs to execute it."""

from pydantic import Field

from dgcloud.runtimes import Runtime
from dgcloud.schema.base import Document
from dgcloud.schema.contrast import BaselineMatch, ModelFacts
from dgcloud.schema.results import Amounts


class CaseFacts(Document):
    model: str
    scenario: str
    model_sha256: str
    model_facts: ModelFacts | None = None
    baseline: BaselineMatch | None = None
    host_obstacle: str | None = None
    """Why the host leaves out the baseline that phones run."""
    runtime: Runtime | None = None
    library: str | None = None
    """With `runtime`, in place of the plan's own."""
    profile: bool = False
    paired: bool = False
    per_inference: Amounts | None = None
    caveats: list[str] = []
    host_ms: float | None = Field(None, exclude=True)
    """The pre-flight's time for one inference, of the slower side. It serves the estimates, and is not stored."""
    member_ms: list[float | None] = Field([], exclude=True)
    """For a feature, each model's `host_ms`."""
