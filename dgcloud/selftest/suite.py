"""The self-test's models, and what is known of them. tests/support/selftest/make_models.py writes their files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.energy import LEAST_WORK_SECS
from dgcloud.schema.policy import GateSettings
from dgcloud.suite.config.data_tables import InputTable, OutputTable
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.config.scenarios import BUILT_IN
from dgcloud.suite.config.tables import FeatureTable, ModelTable, TimingTable
from dgcloud.suite.features.choosing import Feature
from dgcloud.suite.loading import load_suite
from dgcloud.suite.model import Model
from dgcloud.suite.request import SuiteRequest
from dgcloud.suite.suite import Suite

MODELS_FOLDER = Path(__file__).parent / "models"

WORK_MODEL = "convolutions"
WORK_RATIO = 8
"""Its layers, against the baseline's one. Each is a dense convolution that moves every channel up by one."""
IMAGE_SHAPE = [1, 32, 32, 32]

SUM_COLUMNS = 4096
PEAKS_MIB = {"96 MiB": 96, "32 MiB": 32}
"""The size of a sum that the model holds whole. The larger comes first, so that it would hide the other."""

LOADERS_MODEL = "two class loaders"
"""About 0.05 ms: so short that a loader whose Java code runs slower would show."""
_LOADERS_ROWS = 24

ENERGY_FEATURE = "energy"
"""Sustains `WORK_MODEL` and its baseline, only on a phone with power rails."""

_SCENARIOS = ("cpu_1thread", "xnnpack_1thread", "gpu_default", "gpu_fp16", "nnapi", "npu")
_TIMING = TimingTable(
    num_runs=5, min_secs=0, max_secs=5, warmup_min_secs=0, load_runs=1, paired_blocks=6, cool_down_max_secs=10
)


def known_suite(config: Config, runtime: Runtime, folder: Path, *, on_phones: bool) -> Suite:
    """The user's devices, farms, libraries and budget, with these models in place of theirs."""
    shutil.copytree(MODELS_FOLDER, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    entries = [Entry(WORK_MODEL, _work_table(runtime, folder))]
    entries += [Entry(name, _memory_table(runtime, folder, size_mib)) for name, size_mib in PEAKS_MIB.items()]
    if on_phones:
        entries.append(Entry(LOADERS_MODEL, _loaders_table(runtime, folder)))
    devices = {name: each.model_copy(update={"gate": GateSettings()}) for name, each in config.devices.items()}
    tables = config.tables.model_copy(update={"timing": _TIMING, "gate": GateSettings(), "devices": devices})
    known = replace(config, tables=tables, entries=entries)
    suite = load_suite(SuiteRequest(cwd=folder, loaded=known, with_features=False))
    features = [_energy_feature()] if on_phones else []
    return replace(suite, models=[_under_its_loader(model) for model in suite.models], features=features)


def _energy_feature() -> Feature:
    table = FeatureTable(name=ENERGY_FEATURE, models=[WORK_MODEL], secs=LEAST_WORK_SECS, rest_secs=0, energy=True)
    return Feature(table, _SCENARIOS[0], [(WORK_MODEL, _SCENARIOS[0])], written=None, needs_rails=True)


def _under_its_loader(model: Model) -> Model:
    """Gives one model's two sides a loader each, as `compare --library` does. The rest load as in a plain run."""
    if model.name == LOADERS_MODEL:
        return replace(model, library=replace(model.library, copy=1))
    return replace(model, library=replace(model.library, is_own=True))


def _work_table(runtime: Runtime, folder: Path) -> ModelTable:
    image = np.sin(np.arange(np.prod(IMAGE_SHAPE), dtype=np.float32)).reshape(IMAGE_SHAPE)
    np.save(folder / "x.npy", image)
    np.save(folder / "y.npy", np.roll(image, WORK_RATIO, axis=-1))
    golden = OutputTable(file=folder / "y.npy", atol=1e-3, rtol=0, fp16_atol=0.05, fp16_rtol=0)
    # Every input is spelled out, so that this computer need not have the runtime.
    return ModelTable(
        file=folder / "heavy.tflite",
        baseline=folder / "light.tflite",
        runtime=runtime,
        scenarios=[name for name in _SCENARIOS if BUILT_IN[name].backend in RUNTIMES[runtime].backends],
        inputs={"x": InputTable(file=folder / "x.npy", shape=IMAGE_SHAPE, dtype="float32")},
        outputs={"y": golden},
        expected_ms=30,
    )


def _loaders_table(runtime: Runtime, folder: Path) -> ModelTable:
    table = _sum_table(runtime, folder, _LOADERS_ROWS)
    # As long a loop as an ordinary run's, since Android compiles the code that has run most.
    timing = TimingTable(min_secs=1, paired_blocks=20)
    return table.model_copy(update={"baseline": table.file, "timing": timing, "expected_ms": 0.1})


def _memory_table(runtime: Runtime, folder: Path, size_mib: int) -> ModelTable:
    return _sum_table(runtime, folder, (size_mib << 20) // (4 * SUM_COLUMNS))


def _sum_table(runtime: Runtime, folder: Path, rows: int) -> ModelTable:
    return ModelTable(
        file=folder / "sum.tflite",
        runtime=runtime,
        scenarios=["cpu_1thread"],
        inputs={
            "column": InputTable(constant=1.0, shape=[rows, 1], dtype="float32"),
            "row": InputTable(constant=2.0, shape=[1, SUM_COLUMNS], dtype="float32"),
        },
        outputs={"largest": OutputTable(values=[3.0], dtype="float32")},
        expected_ms=100,
    )
