"""How often the gate blocks a sound change to a real model, and how often it passes a broken one.

    python benchmarks/weights_variants.py FOLDER tuning|held-out [MODEL ...]

Each variant goes through `dgcloud submit --gate` on `host`, with the original as its baseline. Only the checks of
outputs count, because a sound variant may well be slower. Variants stay in FOLDER. Needs torch, transformers, onnx-ir
and huggingface_hub. Exits 1 if a sound variant is called a regression.
"""

import argparse
import json
import logging
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomli_w

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import weights_edits as edits
from benchmarks import weights_models as models
from dgcloud.gate.checks.table import CHECKS

SETS = {
    "tuning": {
        "resnet18": lambda folder: models.resnet(folder, 18),
        "minilm": models.minilm,
        "blazeface": lambda folder: models.mediapipe(folder, "face_detection_short_range", 128, 128, darkest=-1),
        "hand": lambda folder: models.mediapipe(folder, "hand_landmark_lite", 224, 224, later="hand_landmark_full"),
        "resnet50": lambda folder: models.resnet(folder, 50),
        "dinov2": models.dinov2,
        "ocr-direction": lambda folder: models.paddle(folder, "ch_ppocr_mobile_v2.0_cls_infer", 48, 192),
        "palm": lambda folder: models.mediapipe(folder, "palm_detection_lite", 192, 192, later="palm_detection_full"),
        "iris": lambda folder: models.mediapipe(folder, "iris_landmark", 64, 64),
        "ocr-detection": lambda folder: models.paddle(folder, "ch_PP-OCRv4_det_infer", 160, 160),
    },
    "held-out": {
        "e5": models.e5,
        "recrop": lambda folder: models.mediapipe(folder, "hand_recrop", 256, 256),
        "ocr-recognition": lambda folder: models.paddle(folder, "ch_PP-OCRv4_rec_infer", 48, 160),
        "facemesh": lambda folder: models.mediapipe(folder, "face_landmark", 192, 192),
        "pose": lambda folder: models.mediapipe(folder, "pose_landmark_full", 256, 256),
    },
}
COUNTED_CHECKS = {check.name for check in CHECKS if check.topic == "outputs"} | {
    "measured",
    "skipped_work",
    "equal_work",
}
BROKEN_BY_THEIR_TOOL = {("ocr-detection", "fp16")}
"""In fp16 this model marks up to a tenth of a photo as text, where the original marks none."""
OUTCOMES = ("pass", "inconclusive", "incomplete", "regression")
SETTINGS = {
    "timing": {"num_runs": 1, "min_secs": 0, "warmup_min_secs": 0, "load_runs": 1, "paired_blocks": 6},
    "gate": {"tolerance_percent": 1e4, "limit_percent": 1e5, "history_limit_percent": 1e5, "memory_noise_mb": 5000},
}


@dataclass(frozen=True)
class Variant:
    title: str
    is_sound: bool
    steps: tuple
    has_samples: bool = False


def variants(suffix):
    is_onnx = suffix == ".onnx"
    int8 = edits.onnx_int8 if is_onnx else edits.tflite_int8
    light = edits.onnx_int4 if is_onnx else edits.tflite_dynamic_int8
    light_title = "int4" if is_onnx else "dynamic int8"
    wrong_scale = edits.onnx_wrong_scale if is_onnx else edits.tflite_wrong_scale
    activation = edits.onnx_other_activation if is_onnx else edits.tflite_other_activation
    listed = [
        Variant("nudged", True, (edits.nudged,)),
        Variant("low-rank update", True, (edits.low_rank,)),
        Variant("new head", True, (edits.new_head,)),
        Variant("new head, int8", True, (edits.new_head, int8), has_samples=True),
        Variant("int8, random inputs", True, (int8,)),
        Variant("int8", True, (int8,), has_samples=True),
        Variant(light_title, True, (light,), has_samples=True),
        Variant("classes shuffled", False, (edits.shuffled,)),
        Variant("kernel transposed", False, (edits.transposed,)),
        Variant("first kernel in the wrong layout", False, (edits.wrong_layout,)),
        Variant("kernel zeroed", False, (edits.zeroed,)),
        Variant("kernel doubled", False, (edits.doubled,)),
        Variant("other activation", False, (activation,)),
        Variant("classes shuffled, int8, random inputs", False, (edits.shuffled, int8)),
        Variant("classes shuffled, int8", False, (edits.shuffled, int8), has_samples=True),
        Variant(f"wrong layout, {light_title}", False, (edits.wrong_layout, light), has_samples=True),
        Variant("int8 with wrong scales", False, (int8, wrong_scale), has_samples=True),
    ]
    if not is_onnx:
        return [*listed, Variant("outputs swapped", False, (edits.tflite_swapped_outputs,))]
    return [
        *listed,
        Variant("optimised", True, (edits.onnx_optimised,)),
        Variant("fp16", True, (edits.onnx_fp16,)),
        Variant("classes shuffled, optimised", False, (edits.shuffled, edits.onnx_optimised)),
        Variant("kernel transposed, fp16", False, (edits.transposed, edits.onnx_fp16)),
    ]


def prepare(folder, make_original):
    """Writes the variants and their configuration. Returns each one's title and soundness, by its model's name."""
    folder.mkdir(parents=True, exist_ok=True)
    original = make_original(folder)
    files = [(Variant(title, True, (), "int8" in title), path) for title, path in original.relatives.items()]
    for number, variant in enumerate(variants(original.path.suffix)):
        content = original.path.read_bytes()
        try:
            for step in variant.steps:
                content = step(content, original.samples)
        except edits.Inapplicable:
            continue
        files.append((variant, folder / f"variant{number}{original.path.suffix}"))
        files[-1][1].write_bytes(content)

    for name, values in original.samples.items():
        np.save(folder / f"{name}.npy", values)
    shapes = {name: {"shape": list(values.shape[1:])} for name, values in original.samples.items()}
    dataset = {"inputs": {name: {"file": f"{name}.npy"} for name in original.samples}}
    tables, listed = [], {}
    for number, (variant, path) in enumerate(files):
        table = {"name": f"v{number}", "file": path.name, "baseline": original.path.name, "inputs": shapes}
        if path.suffix == ".tflite":
            table["scenarios"] = ["xnnpack_1thread"]
        tables.append(table | ({"dataset": dataset} if variant.has_samples else {}))
        listed[table["name"]] = variant.title, variant.is_sound
    (folder / "dgcloud.toml").write_text(tomli_w.dumps({"models": tables, **SETTINGS}))
    return listed


def judged(folder):
    """Yields each model's name, what its weights were taken for, and its worst check of outputs."""
    command = [sys.executable, "-m", "dgcloud", "submit", "--gate", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if not done.stdout.startswith("{") or "gate" not in (results := json.loads(done.stdout)):
        sys.exit(done.stderr)
    weights = {result["model"]: result["baseline"]["contrast"]["weights"] for result in results["results"]}
    for cell in results["gate"]["cells"]:
        checks = [check for check in cell["checks"] if check["name"] in COUNTED_CHECKS]
        worst = max(checks, key=lambda check: (OUTCOMES.index(check["outcome"]), check["name"] == "agreement"))
        yield cell["model"], weights[cell["model"]], worst


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("models", nargs="*")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # The quantisers advise at length.
    counts = Counter()
    for name in options.models or SETS[options.set]:
        folder = options.folder / name
        listing = folder / "variants.json"
        if not listing.exists():
            listing.write_text(json.dumps(prepare(folder, SETS[options.set][name])))
        listed = json.loads(listing.read_text())
        for model, weights, check in judged(folder):
            title, is_sound = listed[model]
            kind = "sound" if is_sound and (name, title) not in BROKEN_BY_THEIR_TOOL else "broken"
            counts[kind, check["outcome"]] += 1
            print(f"{name} | {kind} | {title} | {weights} | {check['outcome']} | {check['message']}", flush=True)
    for kind in ("sound", "broken"):
        print(f"{kind}:", ", ".join(f"{counts[kind, outcome]} {outcome}" for outcome in OUTCOMES))
    return int(counts["sound", "regression"] > 0)


if __name__ == "__main__":
    sys.exit(main())
