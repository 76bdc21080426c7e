"""The sizes that a model's named dimensions have throughout its steps."""

from collections.abc import Iterable, Sequence

from dgcloud.host.signature import TensorSpec
from dgcloud.schema.workloads import Step


def fixed_sizes(specs: Sequence[TensorSpec], steps: Sequence[Step], carried: Iterable[str]) -> dict[str, int]:
    """Leaves out a dimension whose size varies, or that a `carried` input has, because state may grow."""
    sizes: dict[str, set[int]] = {}
    for spec in specs:
        shapes = [tensor.shape for step in steps for tensor in step.inputs if tensor.name == spec.name]
        for shape in shapes:
            for name, size in zip(spec.shape or (), shape, strict=False):
                if isinstance(name, str):
                    sizes.setdefault(name, set()).add(size)
    carried_inputs = set(carried)
    growing = {name for spec in specs if spec.name in carried_inputs for name in spec.shape or ()}
    return {name: min(seen) for name, seen in sorted(sizes.items()) if len(seen) == 1 and name not in growing}
