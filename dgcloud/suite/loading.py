"""Joins the configuration with the command line: which models run, with which runtime, under which scenarios."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.marks import CHECK, JUDGING, WORK, Mark, paths_in
from dgcloud.schema.plan import Scenario
from dgcloud.schema.sweeps import passes_filter, plain_name, sized_name
from dgcloud.suite import sweeps
from dgcloud.suite.addresses.address import is_address
from dgcloud.suite.addresses.fetching import Fetcher
from dgcloud.suite.addresses.remote import Remote, remote_of
from dgcloud.suite.config.paths import FILE_NAME, locate, same_file, shown
from dgcloud.suite.config.reading import Config, Entry, default_names, load_config
from dgcloud.suite.config.scenarios import scenarios_of
from dgcloud.suite.config.tables import NOT_FOR_GENERATION, FeatureTable, GenerateTable, ModelTable, TimingTable
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.data.shapes import parse_shape_flag
from dgcloud.suite.features.choosing import features_of, selected_tables
from dgcloud.suite.model import Model
from dgcloud.suite.models.formats import detect
from dgcloud.suite.models.formats.port import ModelFormat
from dgcloud.suite.models.libraries import chosen_library
from dgcloud.suite.request import SuiteRequest
from dgcloud.suite.suite import Suite

_Chosen = list[tuple[Entry, list[sweeps.Sizes]]]
"""Each entry, with the sizes at which it runs."""


def load_suite(request: SuiteRequest, set_names: Sequence[str] | None = None) -> Suite:
    """With `set_names`, a model that is for none of those sets is neither fetched nor read."""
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
    _check_baseline_flags(request, [entry for entry, _ in chosen])
    elsewhere = _limited_to_other_sets(chosen, tables, config, set_names) if set_names else []
    chosen = [(entry, points) for entry, points in chosen if entry not in elsewhere]
    entries = [entry for entry, _ in chosen]
    forced = _forced_runtime(request.runtime)
    flag_scenarios = scenarios.pick([name for flag in request.scenarios for name in flag.split(",")], "--scenario")
    has_other_baseline = request.against is not None or request.baseline or request.aa
    fetch_files(entries, (WORK, CHECK) if has_other_baseline else (WORK, CHECK, JUDGING), request.fetcher)
    if is_address(request.baseline):
        request.fetcher.fetch(remote_of(str(request.baseline)))
    models: list[Model] = []
    for entry, points in chosen:
        models += map(model_of(entry, config, request, flag_scenarios or None).at, points)
    if forced and models and all(model.runtime != forced for model in models):
        raise _wrong_runtime("--runtime", models[0].entry, models[0].format, forced)
    features = features_of(tables, [model for model in models if model.name in named], models, request)
    if request.energy and request.with_features and not features:
        raise UsageError("--energy measures a feature, and this run has none.", "Add one, as with --sustain 60.")
    return Suite(config, models, scenarios, shapes, request, features=features, elsewhere=elsewhere)


def _limited_to_other_sets(
    chosen: _Chosen, tables: Sequence[FeatureTable], config: Config, set_names: Sequence[str]
) -> list[Entry]:
    """Lists the entries that are for none of the sets. It leaves out a feature's models, which the feature needs."""
    members = {plain_name(name) for table in tables for name in table.models}
    return [entry for entry, _ in chosen if entry.name not in members and not config.sets_with(entry, set_names)]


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
    """Completes an entry with its format, runtime and flags. With no `scenarios`, it has those that the entry lists."""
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
            config.elsewhere
            or "Name one, as in `dgcloud submit model.onnx`, or write a configuration with `dgcloud init model.onnx`.",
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
                raise UsageError(
                    f"{where}: '{name}' is also the name of one size in the sweep of '{entry.name}'.",
                    "Give it another `name`.",
                )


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
        matching = [sizes for sizes in points if passes_filter(sized_name(entry.name, sizes), pattern)]
        if matching:
            kept.append((entry, matching))
    if not (kept or may_be_none):
        raise UsageError(
            f"--filter '{pattern}' matches no model's whole name.",
            f"{did_you_mean(pattern, [entry.name for entry, _ in chosen])} Write .* for any text.",
        )
    return kept


def _check_baseline_flags(request: SuiteRequest, entries: list[Entry]) -> None:
    flags = {"--against": request.against is not None, "--baseline": request.baseline, "--aa": request.aa}
    given = [flag for flag, value in flags.items() if value]
    if len(given) > 1:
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
            raise UsageError(
                f"{entry.where(key)}: {shown(table.file)} runs only as a language model.", f"Remove `{key}`."
            )
    return entry.with_keys(generate=table.generate or GenerateTable())


def _mapped(entry: Entry) -> Entry:
    table = entry.table
    if "mmap" in table.model_fields_set and not table.mmap:
        raise UsageError(f"{entry.where('mmap')}: {shown(table.file)} is always memory-mapped.", "Remove `mmap`.")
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
    """Chooses a model's runtime.

    `--runtime` applies to the models that it can read, so that it serves a mixed suite.
    """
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
