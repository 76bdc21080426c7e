"""The self-test's models, and what is known of them. `python -m tests.selftest.make_models` writes their files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from dgcloud.runtimes import RUNTIMES, Runtime
from dgcloud.schema.policy import GateSettings
from dgcloud.suite.config.reading import Config, Entry
from dgcloud.suite.config.scenarios import BUILT_IN
from dgcloud.suite.config.tables import InputTable, ModelTable, OutputTable, TimingTable

MODELS_FOLDER = Path(__file__).parent / "models"

WORK_MODEL = "convolutions"
WORK_RATIO = 8
"""Its layers, against the baseline's one. Each is a dense convolution that moves every channel up by one."""
IMAGE_SHAPE = [1, 32, 32, 32]

SUM_COLUMNS = 4096
PEAKS_MIB = {"96 MiB": 96, "32 MiB": 32}
"""The size of a sum that the model holds whole. The larger comes first, so that it would hide the other."""

_SCENARIOS = ("cpu_1thread", "xnnpack_1thread", "gpu_default", "gpu_fp16", "nnapi", "npu")
_TIMING = TimingTable(
    num_runs=5, min_secs=0, max_secs=5, warmup_min_secs=0, load_runs=1, paired_blocks=6, cool_down_max_secs=10
)


def with_known_models(config: Config, runtime: Runtime, folder: Path) -> Config:
    """The user's devices, farms, libraries and budget, with these models in place of theirs."""
    shutil.copytree(MODELS_FOLDER, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    entries = [Entry(WORK_MODEL, _work_table(runtime, folder))]
    entries += [Entry(name, _memory_table(runtime, folder, size_mib)) for name, size_mib in PEAKS_MIB.items()]
    return replace(
        config, tables=config.tables.model_copy(update={"timing": _TIMING, "gate": GateSettings()}), entries=entries
    )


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


def _memory_table(runtime: Runtime, folder: Path, size_mib: int) -> ModelTable:
    rows = (size_mib << 20) // (4 * SUM_COLUMNS)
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
