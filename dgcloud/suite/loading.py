"""Joins the configuration with the command line: which models run, with which runtime, under which scenarios."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.progress import Progress
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.comparison import SideName
from dgcloud.schema.marks import CHECK, JUDGING, WORK, Mark, paths_in
from dgcloud.schema.plan import Scenario
from dgcloud.schema.policy import GatePolicy, GateSettings
from dgcloud.schema.purpose import SUBMIT, RunPurpose
from dgcloud.schema.results import LeftOut
from dgcloud.schema.sweeps import passes_filter, plain_name, sized_name
from dgcloud.suite import sweeps
from dgcloud.suite.addresses.address import is_address
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.addresses.remote import Remote, remote_of
from dgcloud.suite.arrays import Arrays
from dgcloud.suite.config.paths import locate, same_file, shown
from dgcloud.suite.config.reading import FILE_NAME, Config, Entry, default_names, load_config
from dgcloud.suite.config.scenarios import Scenarios, scenarios_of
from dgcloud.suite.config.tables import NOT_FOR_GENERATION, FeatureTable, GenerateTable, ModelTable, TimingTable
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.data.shapes import ShapeFlag, parse_shape_flag
from dgcloud.suite.features.choosing import Feature, features_of, selected_tables
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.formats.port import ModelFormat
from dgcloud.suite.models.libraries import ChosenLibrary, chosen_library

_Chosen = list[tuple[Entry, list[sweeps.Sizes]]]
"""Each entry, with the sizes at which it runs."""


@dataclass(frozen=True)
class SuiteRequest:
    cwd: Path
    models: Sequence[Path | str] = ()
    """Files, names or addresses. An address is text, because a path would lose its double slashes."""
    config: Path | None = None
    scenarios: Sequence[str] = ()
    filter: str | None = None
    shapes: Sequence[str] = ()
    against: str | None = None
    """A git revision that holds the baselines."""
    baseline: Path | str | None = None
    aa: bool = False
    """Every model is its own baseline."""
    profile: bool = False
    runtime: str | None = None
    timing: Mapping[str, float] = field(default_factory=dict)
    """Keys of `[timing]`."""
    loaded: Config | None = None
    """A configuration that was made in memory, in place of a file."""
    arrays: Arrays = field(default_factory=Arrays)
    sweeps: Sequence[str] = ()
    sustain_secs: float | None = None
    fps: float | None = None
    """With `sustain_secs`, runs each selected model as a feature of its own."""
    with_features: bool = True
    """False for a command that measures only models."""
    fetcher: Fetcher = field(default_factory=Fetcher, compare=False)

    def showing(self, progress: Progress) -> "SuiteRequest":
        """Has its downloads show their progress."""
        return replace(self, fetcher=Fetcher(progress))

    @property
    def narrows(self) -> bool:
        """Whether its cases may be other than the configuration's."""
        return bool(self.models or self.filter or self.scenarios or self.sweeps or self.sustain_secs)


@dataclass(frozen=True)
class Model:
    """An entry whose table has taken in the flags and the suite-wide settings."""

    entry: Entry
    format: ModelFormat
    runtime: Runtime
    scenarios: list[Scenario]
    library: ChosenLibrary
    written: Entry
    """As the configuration or the command line has it, before any flag."""
    sizes: sweeps.Sizes = field(default_factory=dict)
    """Where it is one size of a sweep."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def plain_name(self) -> str:
        return plain_name(self.name) if self.sizes else self.name

    @property
    def table(self) -> ModelTable:
        return self.entry.table

    def at(self, sizes: sweeps.Sizes) -> "Model":
        return replace(self, entry=sweeps.entry_at(replace(self.entry, name=self.plain_name), sizes), sizes=sizes)

    def with_keys(self, **keys: object) -> "Model":
        return replace(self, entry=self.entry.with_keys(**keys))

    def with_table(self, table: ModelTable) -> "Model":
        return replace(self, entry=replace(self.entry, table=table))

    def named(self, name: str) -> "Model":
        return replace(self, entry=replace(self.entry, name=name))


@dataclass(frozen=True)
class Origin:
    """A git revision that holds a baseline, or the copy of one that git lacks."""

    ref: str
    title: str
    known_acceptance: str | None = None
    """As in `ModelFacts`, for the version that it holds."""
    is_accepted: bool = False
    copy: Path | None = None
    """Takes the place of `ref`."""


@dataclass(frozen=True)
class Counterpart:
    """What a model is held against. With neither `model` nor `obstacles`, it has no baseline."""

    origin: str
    """A git revision, a file, or the name of a comparison's first side."""
    model: Model | None = None
    scenarios: dict[str, Scenario] = field(default_factory=dict)
    """The baseline's, by the name of the candidate's."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why the two cannot be compared, by the name of the candidate's scenario."""
    naming_origin: Callable[[], AbstractContextManager[None]] = nullcontext
    """Makes an error about the baseline say where that came from."""
    may_not_fit: bool = False
    """The baseline was never meant for these sizes, so if it cannot take them, that is no one's mistake."""
    is_file: bool = False
    """It has no inputs of its own, so it takes the candidate's. It is measured even if it is the same file."""
    chosen: Origin | None = None
    """Set where nobody named it. A case that it does not fit then goes without."""
    is_untracked: bool = False
    """The revision lists the model, but git does not hold its file."""
    library_not_in_git: bool = False
    labels_not_in_git: bool = False


@dataclass(frozen=True)
class Experiment:
    """Sides that a command chose. They share one plan, whatever their runtimes."""

    purpose: RunPurpose
    counterparts: Mapping[str, Counterpart]
    reference: Sequence[tuple[str, str]]
    """The models and scenarios that are only measured, because the others are held against them."""
    names: Mapping[str, SideName] = field(default_factory=dict)
    """By each model's name in the suite, which must be unique."""


@dataclass(frozen=True)
class Suite:
    config: Config
    models: list[Model]
    scenarios: Scenarios
    shapes: list[ShapeFlag]
    request: SuiteRequest
    experiment: Experiment | None = None
    left_out: LeftOut | None = None
    """What `--changed-only` took from `models`."""
    device_sets: Sequence[str] = ()
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """By a model's plain name: the baseline that was chosen for it, in place of any from `--against`."""
    acceptances: Mapping[str, str] = field(default_factory=dict)
    base_acceptances: Mapping[str, str] = field(default_factory=dict)
    """With `acceptances`, their ids by model: at the revision of `--against`, and today."""
    features: Sequence[Feature] = ()

    @property
    def runtimes(self) -> list[Runtime]:
        return list(dict.fromkeys(model.runtime for model in self.models))

    @property
    def purpose(self) -> RunPurpose:
        return self.experiment.purpose if self.experiment else SUBMIT

    def gates_of(self, model: Model) -> list[GateSettings]:
        """Lists the settings that judge the model on the run's device sets."""
        return self._policy.on_sets(model.name, self.config.sets_with(model.entry, self.device_sets))

    def sets_of_feature(self, feature: Feature, set_names: Sequence[str]) -> list[str]:
        """Lists those of the sets on which all its models run."""
        entries = {model.name: model.entry for model in self.models}
        sets = self.config.set_names(set_names)
        for name, _ in feature.members:
            sets = self.config.sets_with(entries[name], sets) if name in entries else []
        return sets

    def gates_of_feature(self, feature: Feature) -> list[GateSettings]:
        return self._policy.on_sets(feature.name, self.sets_of_feature(feature, self.device_sets))

    @cached_property
    def _policy(self) -> GatePolicy:
        return self.config.gate_policy()

    def with_experiment(self, experiment: Experiment, models: list[Model]) -> "Suite":
        """The configuration lists the sides too, so that each keeps its own `gate` under its new name."""
        config = replace(self.config, entries=[model.entry for model in models])
        return replace(self, config=config, models=models, experiment=experiment, features=())


def load_suite(request: SuiteRequest) -> Suite:
    config = request.loaded or load_config(request.config, request.cwd)
    scenarios = scenarios_of(config)
    shapes = [parse_shape_flag(flag) for flag in request.shapes]
    flag_sweep = sweeps.parse_sweep_flags(request.sweeps)

    def with_sizes(entries: Sequence[Entry]) -> _Chosen:
        return [(entry, sweeps.points_of(sweeps.sweep_of(entry, flag_sweep))) for entry in entries]

    chosen = with_sizes(chosen_entries(config, request))
    _check_names(chosen)
    _check_filter(request.filter)
    tables = selected_tables(config, request)
    if request.filter is not None:
        chosen = _filtered(chosen, request.filter, may_be_none=bool(tables))
    named = {sized_name(entry.name, sizes) for entry, points in chosen for sizes in points}
    chosen += _lacking_members(tables, named, config, with_sizes)
    entries = [entry for entry, _ in chosen]
    _check_baseline_flags(request, entries)
    forced = _forced_runtime(request.runtime)
    flag_scenarios = scenarios.pick([name for flag in request.scenarios for name in flag.split(",")], "--scenario")
    has_other_baseline = request.against is not None or request.baseline or request.aa
    fetch_files(entries, (WORK, CHECK) if has_other_baseline else (WORK, CHECK, JUDGING), request.fetcher)
    if is_address(request.baseline):
        request.fetcher.fetch(remote_of(str(request.baseline)))
    models: list[Model] = []
    for entry, points in chosen:
        models += map(model_of(entry, config, request, flag_scenarios or None).at, points)
    if forced and all(model.runtime != forced for model in models):
        raise _wrong_runtime("--runtime", models[0].entry, models[0].format, forced)
    features = features_of(tables, [model for model in models if model.name in named], models, request)
    return Suite(config, models, scenarios, shapes, request, features=features)


def _lacking_members(
    tables: Sequence[FeatureTable], named: set[str], config: Config, with_sizes: Callable[[list[Entry]], _Chosen]
) -> _Chosen:
    """Selects the features' models that were not selected for their own sake."""
    lacking: _Chosen = []
    for name in dict.fromkeys(name for table in tables for name in table.models if name not in named):
        ((entry, points),) = with_sizes([config.entry_named(name)])
        lacking.append((entry, [sizes for sizes in points if sized_name(entry.name, sizes) == name] or points))
    return lacking


def fetch_files(entries: Sequence[Entry], marks: Collection[Mark], fetcher: Fetcher) -> None:
    """Fetches what the entries name by address, in the keys that have one of `marks`."""
    for entry in entries:
        for path in paths_in(entry.table, marks):
            if path in entry.remotes:
                fetcher.fetch(entry.remotes[path])


def model_of(entry: Entry, config: Config, request: SuiteRequest, scenarios: list[Scenario] | None) -> Model:
    """With no `scenarios`, it has those that the entry lists."""
    file_format = detect(entry.table.file, _file_label(entry))
    runtime = _runtime(entry, file_format, _forced_runtime(request.runtime))
    library = chosen_library(runtime, config.runtimes.get(runtime))
    if scenarios is None:
        scenarios = scenarios_of(config).listed(entry, runtime)
    completed = _completed(entry, config, request)
    if RUNTIMES[runtime].only_generates:
        completed = _generating(completed)
    if RUNTIMES[runtime].always_maps:
        completed = _mapped(completed)
    return Model(completed, file_format, runtime, scenarios, library, entry)


def chosen_entries(config: Config, request: SuiteRequest) -> list[Entry]:
    if not request.models:
        if config.entries:
            return config.entries
        lack = f"{shown(config.path)} has no [[models]]" if config.path else f"there is no {FILE_NAME} here"
        raise UsageError(
            f"No model is named, and {lack}.",
            "Name one, as in `dgcloud submit model.onnx`, or write a configuration with `dgcloud init model.onnx`.",
        )
    features = {table.name for table in config.tables.features if request.with_features}
    files = {_located(model, request): str(model) for model in request.models if str(model) not in features}
    chosen: dict[str, Entry] = {}
    for (file, written), name in zip(files.items(), default_names(list(files)), strict=True):
        unlisted = _unlisted(file, name, config, alone=len(files) == 1)
        if is_address(written):
            remote = remote_of(written)
            entries = _entries_at(remote, config) or [replace(unlisted, remotes={file: remote})]
            other_name = f"{file.stem}-{remote.source.identity[:8]}"
        else:
            entries = _entries_for(file, written, config) or [unlisted]
            other_name = f"{file.parent.name}/{file.name}"
        for entry in entries:
            if chosen.setdefault(entry.name, entry) is not entry:
                chosen[other_name] = replace(entry, name=other_name)
    return list(chosen.values())


def _located(argument: Path | str, request: SuiteRequest) -> Path:
    written = str(argument)
    return remote_of(written).path if is_address(written) else locate(written, request.cwd.absolute())


def _entries_at(remote: Remote, config: Config) -> list[Entry]:
    """Finds those of the same address and hash. Their companions serve where the command line names none."""
    listed = [(entry, entry.remotes.get(entry.table.file)) for entry in config.entries]
    return [entry for entry, own in listed if own and remote.path in (own.path, replace(own, companions={}).path)]


def _entries_for(file: Path, written: str, config: Config) -> list[Entry]:
    if file.is_file():
        return [entry for entry in config.entries if same_file(entry.table.file, file)]
    return [entry for entry in config.entries if entry.name == written]


def _unlisted(file: Path, name: str, config: Config, *, alone: bool) -> Entry:
    if config.entries and config.entries[0].serves_any_file:
        entry = config.entries[0]
        return replace(entry.with_keys(file=file), name=entry.name if alone else name)
    return Entry(name, ModelTable(file=file))


def _check_names(chosen: _Chosen) -> None:
    entries = {entry.name: entry for entry, points in chosen if points == [{}]}
    for entry, points in chosen:
        for name in (sized_name(entry.name, sizes) for sizes in points if sizes):
            if name in entries:
                where = entries[name].where("name")
                raise UsageError(f"{where}: '{name}' is also a size of '{entry.name}'.", "Give it another `name`.")


def _check_filter(pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise UsageError(
            f"--filter '{pattern}' is not a regular expression: {error}.", "Write .* for any text."
        ) from error


def _filtered(chosen: _Chosen, pattern: str, *, may_be_none: bool) -> _Chosen:
    kept: _Chosen = []
    for entry, points in chosen:
        if matching := [sizes for sizes in points if passes_filter(sized_name(entry.name, sizes), pattern)]:
            kept.append((entry, matching))
    if not (kept or may_be_none):
        raise UsageError(
            f"--filter '{pattern}' matches no model's whole name.",
            f"{did_you_mean(pattern, [entry.name for entry, _ in chosen])} Write .* for any text.",
        )
    return kept


def _check_baseline_flags(request: SuiteRequest, entries: list[Entry]) -> None:
    flags = {"--against": request.against is not None, "--baseline": request.baseline, "--aa": request.aa}
    if len(given := [flag for flag, value in flags.items() if value]) > 1:
        raise UsageError(f"{' and '.join(given)} each choose the baseline.", "Give one of them.")
    if request.baseline and len({entry.table.file for entry in entries}) > 1:
        raise UsageError(
            f"--baseline is one file, but the suite has {len(entries)} models.",
            f"Name one model, use --against, or give each its `baseline` in {FILE_NAME}.",
        )


def _completed(entry: Entry, config: Config, request: SuiteRequest) -> Entry:
    table = entry.table
    baseline = table.baseline if request.against is None else None
    if request.baseline:
        baseline = _located(request.baseline, request)
    timing = table.timing.model_dump(exclude_unset=True) | _flag_timing(request.timing).model_dump(exclude_unset=True)
    changes = {
        "baseline": table.file if request.aa else baseline,
        "timing": config.tables.timing.model_copy(update=timing),
        "profile": table.profile or request.profile,
        "seed": config.tables.seed if table.seed is None else table.seed,
    }
    return replace(entry, table=request.arrays.applied_to(table).model_copy(update=changes))


def _generating(entry: Entry) -> Entry:
    """Completes the entry of a model that can only generate."""
    table = entry.table
    for key in sorted(NOT_FOR_GENERATION):
        if getattr(table, key) != ModelTable.model_fields[key].default:
            raise UsageError(f"{entry.where(key)}: {shown(table.file)} can only generate.", f"Remove `{key}`.")
    return entry.with_keys(generate=table.generate or GenerateTable())


def _mapped(entry: Entry) -> Entry:
    table = entry.table
    if "mmap" in table.model_fields_set and not table.mmap:
        raise UsageError(f"{entry.where('mmap')}: its engine always maps {shown(table.file)}.", "Remove `mmap`.")
    return entry.with_keys(mmap=True)


def _flag_timing(flags: Mapping[str, float]) -> TimingTable:
    try:
        return TimingTable.model_validate(dict(flags))
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0]).replace("_", "-")
        raise UsageError(f"--{flag} cannot be {first['input']}.", f"{first['msg']}.") from None


def _file_label(entry: Entry) -> str:
    path = shown(entry.table.file)
    return f"{entry.where('file')}: {path}" if entry.place else path


def _forced_runtime(word: str | None) -> Runtime | None:
    if word is None:
        return None
    runtimes: tuple[Runtime, ...] = get_args(Runtime)
    if known := spelled(word, runtimes):
        return known
    raise UsageError(f"--runtime: there is no runtime '{word}'.", did_you_mean(word, runtimes))


def _runtime(entry: Entry, file_format: ModelFormat, forced: Runtime | None) -> Runtime:
    """`--runtime` applies to the models that it can read, so that it serves a mixed suite."""
    table, able, limit = entry.table, file_format.readers, entry.runtime_limit
    if limit and able[0] not in limit.runtimes:
        raise UsageError(
            f"{entry.where()}: `{limit.key}` is {limit.value}, but {shown(table.file)} is a model for {able[0]}.",
            f"Correct `{limit.key}`, or name another model.",
        )
    if forced and forced in able:
        return forced
    if table.runtime and table.runtime not in able:
        raise _wrong_runtime(entry.where("runtime"), entry, file_format, table.runtime)
    return table.runtime or able[0]


def _wrong_runtime(where: str, entry: Entry, file_format: ModelFormat, runtime: Runtime) -> UsageError:
    error = file_format.unreadable_by(runtime, shown(entry.table.file))
    return UsageError(f"{where}: {error.cause}", error.remedy)
