"""Writes the self-test's models again: python -m tests.support.selftest.make_models"""

import numpy as np

from dgcloud.selftest.suite import IMAGE_SHAPE, MODELS_FOLDER, SUM_COLUMNS, WORK_RATIO
from tests.support import models
from tests.support.android import tflite_graphs


def make_models(folder):
    folder.mkdir(exist_ok=True)
    _, size, _, channels = IMAGE_SHAPE
    kernel = np.zeros([channels, 3, 3, channels], np.float32)
    kernel[:, 1, 1, :] = np.roll(np.eye(channels), 1, axis=0)
    for name, layers in (("light", 1), ("heavy", WORK_RATIO)):
        models.tflite_convolutions(folder / f"{name}.tflite", layers=layers, size=size, kernel=kernel)
    tflite_graphs.largest_sum(folder / "sum.tflite", SUM_COLUMNS)


if __name__ == "__main__":
    make_models(MODELS_FOLDER)
