"""`compare`: every combination of model, library and scenario becomes a side, and the first is the reference."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dgcloud.apk.builds.for_phones import is_for_android
from dgcloud.errors import UsageError, did_you_mean
from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.comparison import SideName
from dgcloud.schema.plan import Scenario
from dgcloud.schema.purpose import COMPARE
from dgcloud.schema.settings import VERSION_PATTERN, RuntimeSettings
from dgcloud.schema.sweeps import sized_name
from dgcloud.suite.config.paths import locate
from dgcloud.suite.config.reading import default_names
from dgcloud.suite.config.validation import spelled
from dgcloud.suite.generation.encoders import generating_like
from dgcloud.suite.model import Counterpart, Model
from dgcloud.suite.models.libraries import DEFAULT, ChosenLibrary, chosen_library
from dgcloud.suite.runnable import why_unrunnable
from dgcloud.suite.suite import Experiment, Suite
from dgcloud.suite.sweeps import Sizes, renamed_sizes

MAX_SIDES = 64


def as_comparison(suite: Suite, library_flags: Sequence[str], *, for_phones: bool = True) -> Suite:
    """Turns a suite into the sides of a comparison.

    Each size of a sweep is a comparison of its own, with its own reference.
    """
    libraries = _libraries(suite, library_flags)
    models: list[Model] = []
    names: dict[str, SideName] = {}
    counterparts: dict[str, Counterpart] = {}
    references: list[tuple[str, str]] = []
    alike = [_judged_like(_generating_like(model, suite.models), suite.models[0]) for model in suite.models]
    for sizes, contestants in _by_size(alike):
        sides = _under_libraries(contestants, libraries, sizes, names)
        reference, first_scenario = _reference(sides, for_phones)
        origin = f"{reference.name} / {first_scenario.name}"
        for model in sides:
            scenarios = {scenario.name: first_scenario for scenario in model.scenarios}
            counterparts[model.name] = Counterpart(origin, reference, scenarios)
        references.append((reference.name, first_scenario.name))
        models += sides
    return suite.with_experiment(Experiment(COMPARE, counterparts, references, names), models)


def _generating_like(model: Model, models: Sequence[Model]) -> Model:
    """A file that the configuration does not list generates as the first model does, at the same lengths."""
    if model.entry.place or not models[0].table.generate:
        return model
    first = next((other for other in models if other.table.generate and other.sizes == model.sizes), models[0])
    return model.with_keys(generate=generating_like(first.table, model.table.file))


def _judged_like(model: Model, first: Model) -> Model:
    """Gives an unlisted file the first model's requirements, because it would take that model's place."""
    if model.entry.place:
        return model
    return model.with_keys(gate=first.table.gate, cold_start=first.table.cold_start)


def _by_size(models: Sequence[Model]) -> list[tuple[Sizes, list[Model]]]:
    """Groups the models by sweep size.

    The first sweep sets the sizes. A model without one takes them, and any other sweep must have the same.
    """
    sweeps: dict[str, list[Model]] = {}
    for model in models:
        sweeps.setdefault(model.plain_name, []).append(model)
    leading = next((sweep for sweep in sweeps.values() if sweep[0].sizes), None)
    if leading is None:
        return [({}, list(models))]
    return [
        (leader.sizes, [_at_sizes_of(leader, sweep, len(leading)) for sweep in sweeps.values()]) for leader in leading
    ]


def _at_sizes_of(leader: Model, sweep: Sequence[Model], cases: int) -> Model:
    first = sweep[0]
    if not first.sizes:
        return first.at(leader.sizes)
    sizes = leader.sizes if first.table.generate else renamed_sizes(first.sizes, leader.sizes)
    same = next((model for model in sweep if model.sizes == sizes), None)
    if same is None or len(sweep) != cases:
        raise UsageError(
            f"{first.entry.where('sweep')}: '{first.plain_name}' and '{leader.plain_name}' are swept over different "
            "sizes, so they cannot be compared size by size.",
            "Give both the same sizes, in `sweep` or with --sweep.",
        )
    return same


def _under_libraries(
    models: Sequence[Model], libraries: Sequence[ChosenLibrary], sizes: Sizes, names: dict[str, SideName]
) -> list[Model]:
    """Makes a side of each model under each library. `names` takes note of each."""
    sides = []
    taken: set[str] = set()
    for model in models:
        readers = [library for library in libraries if library.runtime in model.format.readers]
        for library in readers or [model.library]:
            label = f" ({library.runtime} {library.label})" if len(readers) > 1 else ""
            plain_name = _unused(model.plain_name + label, taken)
            taken.add(plain_name)
            name = sized_name(plain_name, sizes)
            names[name] = SideName(model=model.plain_name, library=library.label, sizes=dict(sizes))
            sides.append(replace(model.named(name).with_keys(baseline=None), runtime=library.runtime, library=library))
    return sides


def _reference(models: Sequence[Model], for_phones: bool) -> tuple[Model, Scenario]:
    sides = [(model, scenario) for model in models for scenario in model.scenarios]
    obstacles = [why_unrunnable(model, scenario, for_phones=for_phones) for model, scenario in sides]
    runnable = [side for side, reason in zip(sides, obstacles, strict=True) if not reason]
    _check_count(len(runnable), obstacles)
    return runnable[0]


def _libraries(suite: Suite, flags: Sequence[str]) -> list[ChosenLibrary]:
    """Reads the `--library` flags.

    A library that is named twice is loaded twice, which shows what the class loaders alone do.
    """
    libraries = []
    seen: Counter[ChosenLibrary] = Counter()
    for flag in flags:
        library = _parsed(flag, suite)
        if not any(library.runtime in model.format.readers for model in suite.models):
            formats = ", ".join(dict.fromkeys(model.format.name for model in suite.models))
            raise UsageError(
                f"--library {flag}: {library.runtime} reads none of the models, which are {formats}.",
                "Leave it out, or name a model for it.",
            )
        libraries.append(replace(library, copy=seen[library]))
        seen[library] += 1
    return _told_apart(libraries)


def names_builds(flag: str) -> bool:
    """Whether a --library flag is for a runtime whose build on this computer can be chosen too."""
    runtime = spelled(flag.partition("=")[0].strip(), list(RUNTIMES))
    return runtime is not None and RUNTIMES[runtime].needs_builds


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
    if RUNTIMES[runtime].needs_builds:
        return _named_build(flag, locate(choice, suite.request.cwd.absolute()), runtime, configured)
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


def _named_build(flag: str, build: Path, runtime: Runtime, configured: RuntimeSettings) -> ChosenLibrary:
    """Takes an archive, or a folder of Android's libraries, for `archive`, and any other folder for `host`."""
    if not build.exists():
        raise UsageError(f"--library {flag}: there is no such archive or folder.", f"Write {runtime}=PATH.")
    key = "host" if build.is_dir() and not is_for_android(build) else "archive"
    return replace(chosen_library(runtime, configured.model_copy(update={key: build})), named=build)


def _told_apart(libraries: Sequence[ChosenLibrary]) -> list[ChosenLibrary]:
    """Gives libraries distinct names. Two builds are often both called onnxruntime-release.aar."""
    files = list(dict.fromkeys(library.file for library in libraries if library.file))
    file_names = Counter(file.name for file in files)
    paths = dict(zip(files, default_names(files), strict=True))
    told = []
    for library in libraries:
        file = library.file
        told.append(replace(library, alias=paths[file]) if file and file_names[file.name] > 1 else library)
    return told


def _unused(name: str, taken: Collection[str]) -> str:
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
            "`dgcloud submit --aa` compares a model with itself.",
        )
