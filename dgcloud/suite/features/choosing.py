"""Which features a run has: those of the configuration, or those that `--sustain` makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.schema.plan import Scenario
from dgcloud.schema.sweeps import passes_filter
from dgcloud.suite.config.reading import Config
from dgcloud.suite.config.tables import FeatureTable
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.model import Model
from dgcloud.suite.request import SuiteRequest

_FLAGS = {"secs": "--sustain", "fps": "--fps"}


@dataclass(frozen=True)
class Feature:
    """One cell on each device. Its models also run by themselves, which is where their outputs are checked."""

    table: FeatureTable
    """With the flags taken in."""
    scenario: str
    members: list[tuple[str, str]]
    """The model and the scenario of each."""
    written: FeatureTable | None
    """None where it is one model under `--sustain`, whose name, gate and acceptance it shares."""
    needs_rails: bool = False
    """As `Frames.needs_rails`."""

    @property
    def name(self) -> str:
        return self.table.name


def selected_tables(config: Config, request: SuiteRequest) -> list[FeatureTable]:
    """Lists the configuration's features that the arguments and `--filter` select."""
    tables = config.tables.features
    if not request.with_features:
        return []
    if request.models:
        names = set(map(str, request.models))
        tables = [table for table in tables if table.name in names]
    elif request.sweeps or (request.sustain_secs is not None and request.filter is None):
        return []  # These flags are about single models.
    return [table for table in tables if request.filter is None or passes_filter(table.name, request.filter)]


def features_of(
    tables: Sequence[FeatureTable], named: Sequence[Model], models: Sequence[Model], request: SuiteRequest
) -> list[Feature]:
    """`models` are all that the suite has, and `named` those that were selected for their own sake."""
    if request.fps is not None and request.sustain_secs is None:
        raise UsageError("--fps works only with --sustain.", "Add the time in seconds, as in --sustain 600.")
    features = []
    for written in tables:
        members = [_member(name, written, models) for name in written.models]
        for scenarios in _scenario_choices(written, members, request):
            features.append(_feature(written, written, members, scenarios, request))
    for model in named if request.sustain_secs is not None else ():
        table = FeatureTable.model_construct(name=model.name, models=[model.name], secs=1)
        features += [_feature(table, None, [model], [scenario], request) for scenario in model.scenarios]
    return features


def scenario_in(table: FeatureTable, name: str, listed: Sequence[Scenario]) -> Scenario:
    """Chooses a member's scenario among those that its model lists."""
    if name not in table.scenarios:
        return listed[0]
    by_name = {scenario.name: scenario for scenario in listed}
    if known := spelled(table.scenarios[name], by_name):
        return by_name[known]
    raise UsageError(
        f"The feature '{table.name}' runs {name} under '{table.scenarios[name]}', which the model does not list.",
        f"Add it to the model's `scenarios`, so that its outputs are checked there, or use {' or '.join(by_name)}.",
    )


def _member(name: str, table: FeatureTable, models: Sequence[Model]) -> Model:
    for model in models:
        if model.name == name:
            return model
    names = [model.name for model in models]
    raise UsageError(
        f"The feature '{table.name}' runs '{name}', and this run has no model or size of exactly that name.",
        f"{did_you_mean(name, names)} A model with a sweep is named with one of its sizes.",
    )


def _scenario_choices(table: FeatureTable, members: Sequence[Model], request: SuiteRequest) -> Iterator[list[Scenario]]:
    if request.scenarios:  # Every model has just those.
        yield from ([scenario] * len(members) for scenario in members[0].scenarios)
    else:
        yield [scenario_in(table, model.name, model.scenarios) for model in members]


def _feature(
    table: FeatureTable,
    written: FeatureTable | None,
    members: Sequence[Model],
    scenarios: Sequence[Scenario],
    request: SuiteRequest,
) -> Feature:
    names = [scenario.name for scenario in scenarios]
    label = names[0] if len(set(names)) == 1 else "+".join(names)
    if request.sustain_secs is not None:  # Each length and rate has a history of its own.
        table = _with_flags(table, request)
        label += f" {table.secs:g}s {table.fps:g}fps" if table.fps else f" {table.secs:g}s"
    return Feature(table, label, [(model.name, name) for model, name in zip(members, names, strict=True)], written)


def _with_flags(table: FeatureTable, request: SuiteRequest) -> FeatureTable:
    flags = {"secs": request.sustain_secs, "fps": table.fps if request.fps is None else request.fps}
    try:
        checked = FeatureTable.model_validate({"name": "flags", "models": ["any"], **flags})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{_FLAGS[str(first['loc'][0])]} cannot be {first['input']}.", f"{first['msg']}.") from None
    return table.model_copy(update={"secs": checked.secs, "fps": checked.fps})
