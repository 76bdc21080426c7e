"""Whether a model's outputs depend on its inputs."""

from collections.abc import Sequence

from dgcloud.host.engines.port import Output
from dgcloud.schema.plan import Tensor
from dgcloud.schema.tensors import encode, plan_dtype


class Variety:
    def __init__(self) -> None:
        self._inputs: set[tuple[str, ...]] = set()
        self._first: list[object] | None = None
        self._differed = False

    def add(self, inputs: Sequence[Tensor], outputs: Sequence[Output]) -> None:
        if self._differed:
            return
        self._inputs.add(tuple(tensor.blob.sha256 for tensor in inputs))
        contents = [_content(output) for output in outputs]
        if self._first is None:
            self._first = contents
        self._differed = contents != self._first

    @property
    def varies(self) -> bool | None:
        """None with only one input, or with an output that cannot be read and so may be the one that changes."""
        if self._differed:
            return True
        if len(self._inputs) < 2 or not self._first or None in self._first:
            return None
        return False


def _content(output: Output) -> object:
    if output.array is None or plan_dtype(output.array.dtype) is None:
        return None
    return encode(output.array)
