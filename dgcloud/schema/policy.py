"""What the gate enforces: the `[gate]` table of dgcloud.toml, which a model or a device set overrides key by key."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from pydantic import Field, create_model, model_validator

from dgcloud.schema.base import Document, Section
from dgcloud.schema.metrics import ACHIEVED_FPS, METRICS, MISSED_FRAMES, Metric
from dgcloud.schema.sweeps import plain_name
from dgcloud.schema.work import WorkKind

DEFAULT_MISSED_FRAMES_PERCENT = 10
"""Far more than a few stalls cost, so that only a feature which plainly does not hold its rate is over it."""


def _budget(metric: Metric) -> tuple[object, object]:
    bound = "highest" if metric.better == "lower" else "lowest"
    lowest = None if metric.span else 0
    description = f"A budget: the {bound} {metric.title} that passes, in {metric.unit}. {metric.description}"
    return float | None, Field(None, gt=lowest, description=description.strip())


if TYPE_CHECKING:
    _Budgets = Section
else:
    _Budgets = create_model(
        "Budgets", __base__=Section, **{metric.budget: _budget(metric) for metric in METRICS if metric.budget}
    )


class GateSettings(_Budgets):
    tolerance_percent: float = Field(2, ge=0)
    """A slow-down up to this is never a regression."""
    limit_percent: float = Field(10, gt=0)
    """Against a baseline model, a slow-down this large must be ruled out to pass."""
    detect_percent: float | None = Field(None, gt=0)
    """A smaller slow-down to catch, by paying for more jobs. The default is `limit_percent`."""
    history_limit_percent: float = Field(20, gt=0)
    """The limit against earlier runs and the pin, which are noisier."""
    max_memory_growth_percent: float = Field(10, ge=0)
    """How much peak memory may grow over the baseline's."""
    memory_noise_mb: float = Field(5, ge=0)
    """Growth of peak memory up to this is ignored, as the allocator's noise."""
    max_size_growth_percent: float | None = Field(None, ge=0)
    """How much the model's files may grow. The default is 10%, or 50 kB if that is more."""
    max_output_difference: float | None = Field(None, ge=0)
    """The largest absolute difference allowed between the candidate's outputs and the baseline's."""
    min_snr_db: float | None = None
    """The least signal-to-noise ratio, with the baseline's outputs as the signal."""
    min_cosine: float | None = Field(None, ge=-1, le=1)
    """The least cosine between the candidate's outputs and the baseline's."""
    min_top1_agreement: float | None = Field(None, ge=0, le=1)
    """The least share of samples, from 0 to 1, for which both models choose the same class."""
    max_kl_divergence: float | None = Field(None, ge=0)
    """The most that a language model's next tokens may diverge from the baseline's, in nats a token."""
    max_perplexity_growth_percent: float | None = Field(None, ge=0)
    """How much a language model's perplexity may grow.

    The default is 50% if rounding may be the cause, and else 10%.
    """
    max_top1_drop: float | None = Field(None, ge=0, le=1)
    """How far accuracy on labelled samples may fall, from 0 to 1. The default is 0.01, or what chance explains."""
    allow_collapse: bool = False
    """Pass a model whose outputs no longer depend on its inputs."""
    allow_unsupported: bool = False
    """Pass cells that a device or runtime cannot run."""

    def budgets(self) -> dict[Metric, float]:
        bounds = ((metric, getattr(self, metric.budget)) for metric in METRICS if metric.budget)
        return {metric: bound for metric, bound in bounds if bound is not None}

    def default_budgets(self) -> dict[Metric, float]:
        """Gives those that hold a feature to its `fps`, where no budget says how far it may fall short."""
        if self.budgets().keys() & {MISSED_FRAMES, ACHIEVED_FPS}:
            return {}
        return {MISSED_FRAMES: DEFAULT_MISSED_FRAMES_PERCENT}

    def has_latency_budget(self, kind: WorkKind) -> bool:
        return any(metric.is_latency and kind in metric.kinds for metric in self.budgets())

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


class SetGate(Document):
    """What a device set states in its own `gate`."""

    farm: str | None = None
    devices: list[str] = []
    """Empty where only the farm knows them."""
    keys: dict[str, bool | float | None] = {}


class GatePolicy(Document):
    suite: GateSettings = GateSettings()
    models: dict[str, GateSettings] = {}
    """Complete settings, for the models that override any."""
    own_keys: dict[str, list[str]] = {}
    """For each of `models`, the keys that it states itself."""
    sets: dict[str, SetGate] = {}
    """Every device set, if any of them has a `gate`."""

    def for_model(self, name: str) -> GateSettings:
        """Gives the model's settings on a set that has none of its own."""
        return self.models.get(self._listed_name(name), self.suite)

    def on_set(self, model: str, set_name: str) -> GateSettings:
        """Applies a set's keys. Where the model states one of them too, the stricter value holds."""
        settings = self.for_model(model)
        keys = dict(self.sets[set_name].keys) if set_name in self.sets else {}
        for key in keys.keys() & self.own_keys.get(self._listed_name(model), ()):
            stated = [value for value in (keys[key], getattr(settings, key)) if value is not None]
            stricter = max if key.startswith("min_") else min
            keys[key] = stricter(stated, default=None)
        return settings.model_copy(update=keys) if keys else settings

    def on_sets(self, model: str, set_names: Sequence[str]) -> list[GateSettings]:
        """Lists the distinct settings that the model has on these sets. There is always one."""
        distinct: list[GateSettings] = []
        for name in set_names:
            settings = self.on_set(model, name)
            if not any(vars(settings) == vars(other) for other in distinct):
                distinct.append(settings)
        return distinct or [self.for_model(model)]

    def sets_of(self, device: str | None, ran_for: Sequence[str], farm: str | None = None) -> list[str]:
        """Names the sets that judge a device which was measured for the sets `ran_for`, perhaps under other rules.

        In place of a set that is unknown here or lacks the device, every set that lists the device judges it.
        Failing that, a set with a `gate` on the same farm may hold it without listing it.
        """
        known = [name for name in ran_for if name in self.sets]
        holding = [name for name in known if not self.sets[name].devices or device in self.sets[name].devices]
        if holding and len(holding) == len(ran_for):
            return holding
        on_farm = {name: each for name, each in self.sets.items() if farm in (None, each.farm)}
        listing = [name for name, each in on_farm.items() if device in each.devices]
        unlisting = [name for name, each in on_farm.items() if farm and each.keys and not each.devices]
        return list(dict.fromkeys([*holding, *listing])) or known or unlisting

    def take_model(self, name: str, other: "GatePolicy", name_there: str) -> None:
        """Gives a model the settings that it has in another policy."""
        self.models[name] = other.for_model(name_there)
        self.own_keys[name] = other.own_keys.get(other._listed_name(name_there), [])

    def _listed_name(self, name: str) -> str:
        return name if name in self.models else plain_name(name)
