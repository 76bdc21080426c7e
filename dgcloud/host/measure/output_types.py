"""Each output's type and shape at the first step, and whether any step made it infinite."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dgcloud.host.engines.port import Output
from dgcloud.host.measure.comparison import readable
from dgcloud.schema.tensors import plan_dtype
from dgcloud.schema.work import OutputType


class OutputTypes:
    def __init__(self) -> None:
        self.by_name: dict[str, OutputType] = {}
        self._values: Counter[str] = Counter()
        self._infinities: Counter[str] = Counter()

    def add(self, outputs: Sequence[Output]) -> None:
        is_first = not self.by_name
        for name, array in readable(outputs).items():
            dtype = plan_dtype(array.dtype)
            if is_first:
                self.by_name[name] = OutputType(dtype=dtype, shape=list(array.shape))
            if name not in self.by_name or "float" not in str(dtype):
                continue
            self._values[name] += array.size
            self._infinities[name] += int(np.count_nonzero(np.isinf(array)))
            if self._infinities[name]:
                self.by_name[name].infinite = "all" if self._infinities[name] == self._values[name] else "some"
