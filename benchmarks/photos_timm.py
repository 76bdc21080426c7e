"""Whether ResNet-18 gives the same classes on a folder of photos under dgcloud as under timm's own preprocessing.

    python benchmarks/photos_timm.py FOLDER

Needs timm, torchvision and the model timm/resnet18.a1_in1k. Each photo's label is timm's own answer, so dgcloud must
report a top-1 of 1. Its tensors are also compared with timm's, value by value.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps

from dgcloud import api
from dgcloud.schema.tensors import decode
from dgcloud.suite.data.tensor_files import expand
from dgcloud.suite.loading import load_suite
from dgcloud.suite.planning import make_plans
from dgcloud.suite.request import SuiteRequest

CONFIG = """
[[models]]
file = "resnet18.onnx"
dataset.labels = "labels.npy"

[models.dataset.inputs.pixels]
file = '{folder}'
mean = {mean}
std = {std}
crop_fraction = {crop_pct}
interpolation = "{interpolation}"
"""


def dgclouds_tensors(project: Path) -> np.ndarray:
    suite = load_suite(SuiteRequest(project))
    (bundle,) = make_plans(suite, project / "plan", for_phones=False, progress=api.Progress()).bundles
    tensors = [step.inputs[0] for step in bundle.plan.workloads[0].steps()]
    return np.concatenate([decode(t.dtype, t.shape, bundle.blobs.path(t.blob).read_bytes()) for t in tensors])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    settings = timm.data.resolve_data_config({}, model=model)
    transform = timm.data.create_transform(**settings)
    # timm's reader converts to RGB, and leaves EXIF rotation to its user.
    photos = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in expand(folder, "FOLDER")]
    theirs = torch.stack([transform(photo) for photo in photos])
    with torch.no_grad():
        classes = model(theirs).argmax(dim=1).numpy()

    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        torch.onnx.export(model, theirs[:1], project / "resnet18.onnx", input_names=["pixels"], dynamo=False)
        np.save(project / "labels.npy", classes)
        lists = {key: list(settings[key]) for key in ("mean", "std")}
        (project / "dgcloud.toml").write_text(CONFIG.format(folder=folder, **settings | lists))
        difference = np.abs(dgclouds_tensors(project) - theirs.numpy()).max()
        (result,) = api.submit(project=project, timing={"num_runs": 1}).results
    top_1 = result.accuracy.metrics["top_1"]
    print(f"timm {timm.__version__}: {len(photos)} photos in {len(set(classes))} classes")
    print(f"top-1 against timm's answers: {top_1}; largest difference between the tensors: {difference}")
    return 0 if top_1 == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
