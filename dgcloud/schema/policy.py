"""What the gate enforces: the `[gate]` table of dgcloud.toml, which a model's own `gate` overrides key by key."""

from typing import TYPE_CHECKING, Self

from pydantic import Field, create_model, model_validator

from dgcloud.schema.base import Document, Section
from dgcloud.schema.metrics import METRICS, Metric
from dgcloud.schema.sweeps import plain_name


def _budget(metric: Metric) -> tuple[object, object]:
    bound = "most" if metric.better == "lower" else "least"
    lowest = None if metric.span else 0
    return float | None, Field(None, gt=lowest, description=f"The {bound} {metric.title} allowed, in {metric.unit}.")


if TYPE_CHECKING:
    _Budgets = Section
else:
    _Budgets = create_model(
        "Budgets", __base__=Section, **{metric.budget: _budget(metric) for metric in METRICS if metric.budget}
    )


class GateSettings(_Budgets):
    tolerance_percent: float = Field(2, ge=0)
    """A slow-down that is never a regression."""
    limit_percent: float = Field(10, gt=0)
    """A slow-down that never passes."""
    detect_percent: float | None = Field(None, gt=0)
    """The slow-down to rule out against a baseline model. The default is `limit_percent`; less takes more jobs."""
    history_limit_percent: float = Field(20, gt=0)
    """The limit where the comparison is with other runs, which are noisier than an interleaved baseline."""
    max_memory_growth_percent: float = Field(10, ge=0)
    memory_noise_mb: float = Field(5, ge=0)
    """Growth up to this is the allocator's doing, however large a share of a small model it is."""
    max_size_growth_percent: float | None = Field(None, ge=0)
    """By default a model may grow by 10%, or by 50 kB if that is more."""
    max_output_difference: float | None = Field(None, ge=0)
    """The largest absolute difference allowed between the candidate's outputs and the baseline's."""
    min_snr_db: float | None = None
    """The least signal-to-noise ratio, with the baseline's outputs as the signal."""
    min_cosine: float | None = Field(None, ge=-1, le=1)
    """The least cosine between the candidate's outputs and the baseline's."""
    min_top1_agreement: float | None = Field(None, ge=0, le=1)
    """The least share of samples for which both models choose the same class."""
    max_kl_divergence: float | None = Field(None, ge=0)
    """The most that a language model's next tokens may diverge from the baseline's, in nats a token."""
    max_perplexity_growth_percent: float | None = Field(None, ge=0)
    """By default a language model's perplexity may grow by 50% if rounding may be the cause, and else by 10%."""
    max_top1_drop: float | None = Field(None, ge=0, le=1)
    """How far accuracy on labelled samples may fall below the baseline's. By default 0.01, or what chance explains."""
    allow_collapse: bool = False
    """Pass a model whose outputs no longer depend on its inputs."""
    allow_unsupported: bool = False

    def budgets(self) -> dict[Metric, float]:
        bounds = {metric: getattr(self, metric.budget) for metric in METRICS if metric.budget}
        return {metric: bound for metric, bound in bounds.items() if bound is not None}

    @property
    def has_latency_budget(self) -> bool:
        return any(metric.is_latency for metric in self.budgets())

    @model_validator(mode="after")
    def _tolerance_is_within_limits(self) -> Self:
        for name in ("limit_percent", "history_limit_percent"):
            if self.tolerance_percent > getattr(self, name):
                raise ValueError(
                    f"tolerance_percent ({self.tolerance_percent:g}) must not exceed {name} ({getattr(self, name):g})"
                )
        return self

    @model_validator(mode="after")
    def _detect_is_between_tolerance_and_limit(self) -> Self:
        if self.detect_percent is None:
            return self
        if self.detect_percent <= self.tolerance_percent:
            raise ValueError(
                f"detect_percent ({self.detect_percent:g}) must exceed tolerance_percent "
                f"({self.tolerance_percent:g}), which is always allowed; raise the one or lower the other"
            )
        if self.detect_percent > self.limit_percent:
            raise ValueError(
                f"detect_percent ({self.detect_percent:g}) must not exceed limit_percent "
                f"({self.limit_percent:g}), which never passes; lower the one or raise the other"
            )
        return self


class GatePolicy(Document):
    suite: GateSettings = GateSettings()
    models: dict[str, GateSettings] = {}
    """Complete settings, for the models that override any."""

    def for_model(self, name: str) -> GateSettings:
        return self.models.get(name) or self.models.get(plain_name(name), self.suite)
