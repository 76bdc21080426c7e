"""The named scenarios, and which runtime has the means for which."""

import re
from collections.abc import Mapping

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.runtimes import RUNTIMES, Runtime, readers_of, release_numbers
from dgcloud.schema.plan import Scenario
from dgcloud.schema.settings import RuntimeSettings
from dgcloud.suite.config.places import Place
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.config.tables import MAX_THREADS, ScenarioTable
from dgcloud.suite.config.validation import spelled

MAX_LOOPS = 64
_WITH_THREADS = re.compile(r"(cpu|xnnpack)[-_\s]?(\d{1,9})[-_\s]?threads?", re.IGNORECASE | re.ASCII)
_TAKE_PROVIDER_OPTIONS = ("xnnpack", "gpu", "qnn")
_FIRST_WITH_WEBGPU = "1.22.0"  # The Java API of earlier releases of ONNX Runtime has no `addWebGPU`.

# A scenario's place here is its game loop. The first ten have the numbers of TFLite's Firebase app.
BUILT_IN = {
    "cpu_1thread": ScenarioTable(num_threads=1),
    "cpu_2threads": ScenarioTable(num_threads=2),
    "cpu_4threads": ScenarioTable(num_threads=4),
    "xnnpack_1thread": ScenarioTable(backend="xnnpack", num_threads=1),
    "xnnpack_2threads": ScenarioTable(backend="xnnpack", num_threads=2),
    "xnnpack_4threads": ScenarioTable(backend="xnnpack", num_threads=4),
    "gpu_default": ScenarioTable(backend="gpu"),
    "gpu_fp16": ScenarioTable(backend="gpu", allow_fp16=True),
    "dsp_hexagon": ScenarioTable(backend="hexagon"),
    "nnapi": ScenarioTable(backend="nnapi"),
    "npu": ScenarioTable(backend="npu"),
    "qnn": ScenarioTable(backend="qnn"),
}


class Scenarios:
    """The built-in ones, then the user's own. Any other name may state a back end and a number of threads."""

    def __init__(self, own: Mapping[str, ScenarioTable], place: Place | None) -> None:
        for name in own:
            if place and spelled(name, [*BUILT_IN, "all"]):
                raise UsageError(f"{place.at(name)} has the name of a built-in scenario.", "Give yours another name.")
        self._tables = BUILT_IN | dict(own)
        if len(self._tables) > MAX_LOOPS:
            raise UsageError(
                f"{place} has {len(own)} scenarios, over the limit of {MAX_LOOPS - len(BUILT_IN)}.",
                "Move some to another configuration.",
            )

    def pick(self, names: list[str], where: object) -> list[Scenario]:
        picked: list[str] = []
        for name in names:
            known = spelled(name, [*self._tables, "all"]) or _name_with_threads(name, where)
            if known is None:
                raise UsageError(f"{where}: there is no scenario '{name}'.", did_you_mean(name, [*self._tables, "all"]))
            picked += self._tables if known == "all" else [known]
        return [self._scenario(name) for name in dict.fromkeys(picked)]

    def listed(self, entry: Entry, runtime: Runtime) -> list[Scenario]:
        """Those that the entry names, or else what an app gets on one thread."""
        if entry.table.scenarios:
            return self.pick(entry.table.scenarios, entry.where("scenarios"))
        if RUNTIMES[runtime].has_optional_xnnpack:
            return [self._scenario("xnnpack_1thread").model_copy(update={"may_take_no_node": True})]
        return [self._scenario("cpu_1thread")]

    def named(self, name: str) -> Scenario | None:
        match = _WITH_THREADS.fullmatch(name)
        states_threads = match is not None and 1 <= int(match[2]) <= MAX_THREADS
        return self._scenario(name) if name in self._tables or states_threads else None

    def loop(self, scenario: Scenario) -> int:
        """A scenario that has no table today joins the first loop."""
        return list(self._tables).index(scenario.name) + 1 if scenario.name in self._tables else 1

    def _scenario(self, name: str) -> Scenario:
        table = self._tables.get(name) or _table_with_threads(name)
        options = {
            key: str(int(value) if isinstance(value, bool) else value) for key, value in table.provider_options.items()
        }
        return Scenario(name=name, **table.model_dump(exclude={"provider_options"}), provider_options=options)


def _name_with_threads(name: str, where: object) -> str | None:
    """Spells a name such as `xnnpack_6threads` in one way, so that its cells have one history."""
    match = _WITH_THREADS.fullmatch(name)
    if match is None:
        return None
    threads = int(match[2])
    if not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"{where}: '{name}' asks for {threads} threads.", f"Give from 1 to {MAX_THREADS}.")
    return f"{match[1].lower()}_{threads}{'thread' if threads == 1 else 'threads'}"


def _table_with_threads(name: str) -> ScenarioTable:
    match = _WITH_THREADS.fullmatch(name)
    assert match
    return ScenarioTable.model_validate({"backend": match[1].lower(), "num_threads": int(match[2])})


def scenarios_of(config: Config) -> Scenarios:
    return Scenarios(config.tables.scenarios, config.place.at("scenarios") if config.place else None)


def obstacle(runtime: Runtime, scenario: Scenario, settings: RuntimeSettings | None) -> str | None:
    """Why no device could run the scenario with this runtime, or None."""
    spec, backend = RUNTIMES[runtime], scenario.backend
    if backend not in spec.backends:
        lack = f"{runtime} has no {backend} back end"
        for other in readers_of(spec.formats[0]):
            if backend in RUNTIMES[other].backends:
                return f'{lack}; set runtime = "{other}" on the model, or pass --runtime {other}'
        return lack + spec.backend_advice
    if backend == "hexagon" and not (settings and (settings.libraries or settings.aar)):
        return "Hexagon's libraries are not packed; add their AAR to `libraries` in [runtimes.tflite]"
    version = settings.version if settings else None
    is_webgpu = runtime == "onnx" and backend == "gpu"
    if is_webgpu and version and release_numbers(version) < release_numbers(_FIRST_WITH_WEBGPU):
        return f"onnx {version} has no WebGPU; set version to {_FIRST_WITH_WEBGPU} or later in [runtimes.onnx]"
    if scenario.provider_options and not spec.takes_provider_options:
        return f"provider_options are for onnx, not {runtime}; remove them from the scenario"
    if scenario.provider_options and backend not in _TAKE_PROVIDER_OPTIONS:
        return f"provider_options do not apply to the {backend} back end, only to xnnpack, gpu and qnn; remove them"
    for key in scenario.provider_options:
        if "." in key:  # ONNX Runtime would ignore it without a word.
            return f"'{key}' is an option of the session, which a provider does not take; remove it"
    return None
