"""Whether a model's outputs depend on its inputs."""

from collections.abc import Sequence

import numpy as np

from dgcloud.host.engines.port import Output
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.schema.tensors import Array, encode, plan_dtype


class Variety:
    """Only inputs of the first ones' shapes count: outputs of another size differ even if they are all zeros."""

    def __init__(self) -> None:
        self._inputs: set[tuple[str, ...]] = set()
        self._shapes: list[list[int]] | None = None
        self._first: list[object] | None = None
        self._is_random = False
        self.differed = False

    def add(self, inputs: Sequence[Tensor], outputs: Sequence[Output]) -> None:
        shapes = [tensor.shape for tensor in inputs]
        if self._first is None:
            self._shapes, self._first = shapes, _contents(outputs)
        if shapes == self._shapes and not self.differed:
            self._inputs.add(tuple(tensor.blob.sha256 for tensor in inputs))
            self.differed = _contents(outputs) != self._first

    def add_repeat(self, outputs: Sequence[Output]) -> None:
        """Those of the first inputs, once more."""
        self._is_random = _contents(outputs) != self._first

    @property
    def varies(self) -> bool | None:
        """None with only one input, with random outputs, or with one that cannot be read and so may be changing."""
        if self.differed:
            return None if self._is_random else True
        if len(self._inputs) < 2 or not self._first or None in self._first:
            return None
        return False


def _contents(outputs: Sequence[Output]) -> list[object]:
    return [_content(output) for output in outputs]


def _content(output: Output) -> object:
    if output.array is None or plan_dtype(output.array.dtype) is None:
        return None
    return values_of(output.array)


def values_of(array: Array) -> object:
    """Bit for bit, but for the sign of a zero, which a product with zero takes from the input."""
    if "float" in array.dtype.name:
        array = np.where(array == 0, np.zeros_like(array), array)
    return encode(array)
