"""Writes a suite with a model for each runtime: python -m tests.support.e2e.every_runtime FOLDER"""

import sys
from pathlib import Path

from tests.support import models

_TORCH_INPUT = 'inputs.x = { shape = [1, 16], dtype = "float32" }\n'
_ENTRIES = {
    "onnx": ("model.onnx", models.onnx_model, ""),
    "litert": ("model.tflite", models.tflite_model, ""),
    "tflite": ("model.tflite", models.tflite_model, ""),
    "pytorch": ("model.pt", models.pytorch_model, _TORCH_INPUT),
    "pytorch-lite": ("model.ptl", lambda path: models.pytorch_model(path, lite=True), _TORCH_INPUT),
    "executorch": ("model.pte", models.executorch_model, ""),
}
QUICK = "[timing]\nnum_runs = 20\nmin_secs = 0\nwarmup_min_secs = 0\n"


def write_suite(folder, runtimes=tuple(_ENTRIES), tables=""):
    folder.mkdir(parents=True, exist_ok=True)
    entries = []
    for runtime in runtimes:
        file, make, keys = _ENTRIES[runtime]
        make(folder / file)
        entries.append(f'[[models]]\nname = "{runtime}"\nfile = "{file}"\nruntime = "{runtime}"\n{keys}')
    (folder / "dgcloud.toml").write_text("\n".join([*entries, QUICK, tables]), encoding="utf-8")


if __name__ == "__main__":
    write_suite(Path(sys.argv[1]))
