"""`compare`: every combination of model, library and scenario becomes a side, and the first is the reference."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.runtimes import RUNTIMES, readers_of
from dgcloud.schema.results import SideName
from dgcloud.schema.settings import VERSION_PATTERN, RuntimeSettings
from dgcloud.suite.config.paths import locate
from dgcloud.suite.config.reading import default_names
from dgcloud.suite.config.scenarios import obstacle
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.loading import Counterpart, Experiment, Model, Suite
from dgcloud.suite.models.libraries import DEFAULT, ChosenLibrary, chosen_library

MAX_SIDES = 64


def as_comparison(suite: Suite, library_flags: Sequence[str]) -> Suite:
    libraries = _libraries(suite, library_flags)
    models: list[Model] = []
    names: dict[str, SideName] = {}
    for model in suite.models:
        readers = [library for library in libraries if library.runtime in readers_of(model.format)]
        for library in readers or [model.library]:
            name = f"{model.name} ({library.runtime} {library.label})" if len(readers) > 1 else model.name
            name = _unused(name, names)
            names[name] = SideName(model=model.name, library=library.label)
            table = model.table.model_copy(update={"baseline": None})
            entry = replace(model.entry, name=name, table=table)
            models.append(replace(model, entry=entry, runtime=library.runtime, library=library))

    sides = [(model, scenario) for model in models for scenario in model.scenarios]
    runnable = [side for side in sides if not obstacle(side[0].runtime, side[1], side[0].library.settings)]
    _check_count(len(runnable), [obstacle(each.runtime, scenario, each.library.settings) for each, scenario in sides])
    reference, first_scenario = runnable[0]
    origin = f"{reference.name} / {first_scenario.name}"
    counterparts = {
        model.name: Counterpart(origin, reference, {scenario.name: first_scenario for scenario in model.scenarios})
        for model in models
    }
    experiment = Experiment("compare", counterparts, [(reference.name, first_scenario.name)], names)
    return suite.with_experiment(experiment, models)


def _libraries(suite: Suite, flags: Sequence[str]) -> list[ChosenLibrary]:
    """A library that is named twice is loaded twice, which shows what the class loaders alone do."""
    libraries = []
    seen: Counter[ChosenLibrary] = Counter()
    for flag in flags:
        library = _parsed(flag, suite)
        if not any(library.runtime in readers_of(model.format) for model in suite.models):
            formats = ", ".join(dict.fromkeys(model.format for model in suite.models))
            raise UsageError(
                f"--library {flag}: {library.runtime} reads none of the models, which are {formats}.",
                "Leave it out, or name a model for it.",
            )
        libraries.append(replace(library, copy=seen[library]))
        seen[library] += 1
    return _told_apart(libraries)


def _parsed(flag: str, suite: Suite) -> ChosenLibrary:
    word, has_choice, choice = (part.strip() for part in flag.partition("="))
    runtime = spelled(word, list(RUNTIMES))
    if runtime is None:
        raise UsageError(
            f"--library {flag}: there is no runtime '{word}'.",
            f"Write RUNTIME=VERSION or RUNTIME=FILE.aar. {did_you_mean(word, RUNTIMES)}",
        )
    configured = suite.config.runtimes.get(runtime, RuntimeSettings())
    if not has_choice:
        return chosen_library(runtime, configured)
    settings = configured.model_copy(update={"aar": None, "version": None})
    if Path(choice).suffix.lower() == ".aar" or not re.fullmatch(VERSION_PATTERN, choice):
        settings.aar = locate(choice, suite.request.cwd.absolute())
        if not settings.aar.is_file():
            raise UsageError(
                f"--library {flag}: '{choice}' is neither a version nor a file.",
                f"Write {runtime}=VERSION, or the path of an AAR.",
            )
    elif choice != DEFAULT:
        settings.version = choice
    return chosen_library(runtime, settings)


def _told_apart(libraries: Sequence[ChosenLibrary]) -> list[ChosenLibrary]:
    """Two builds are often both called onnxruntime-release.aar."""
    files = list(dict.fromkeys(library.settings.aar for library in libraries if library.settings.aar))
    file_names = Counter(file.name for file in files)
    paths = dict(zip(files, default_names(files), strict=True))
    told = []
    for library in libraries:
        aar = library.settings.aar
        told.append(replace(library, alias=paths[aar]) if aar and file_names[aar.name] > 1 else library)
    return told


def _unused(name: str, taken: Mapping[str, object]) -> str:
    candidates = (name if number == 1 else f"{name} #{number}" for number in itertools.count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def _check_count(runnable: int, obstacles: Sequence[str | None]) -> None:
    if runnable > MAX_SIDES:
        raise UsageError(
            f"The models, scenarios and libraries make {runnable} sides, over the limit of {MAX_SIDES}.",
            "Name fewer, or narrow them with --filter and --scenario.",
        )
    if runnable < 2:
        reason = next(filter(None, obstacles), None)
        raise UsageError(
            f"A comparison needs two sides that can run, and there {'is one' if runnable else 'are none'}"
            + (f": {reason}." if reason else "."),
            "Name two models, two scenarios with --scenario, or two libraries with --library. "
            "`dgcloud submit --aa` holds a model against itself.",
        )
