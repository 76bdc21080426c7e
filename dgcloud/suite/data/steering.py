"""Small inputs, such as a length, a rate or a switch, decide how much work a model does. Random ones mislead."""

import math
from collections.abc import Mapping, Sequence

from dgcloud.host.signature import TensorSpec
from dgcloud.schema.stored_tensors import Tensor
from dgcloud.suite.config.places import toml_key
from dgcloud.suite.data import shapes, values
from dgcloud.suite.data.other_inputs import Bounds, is_argument
from dgcloud.suite.data.shapes import dimension_names
from dgcloud.suite.data.tensors import Tensors

_MAX_OUTPUTS_SHOWN = 4


def random_arguments(
    inputs: Sequence[Tensor], seeded: Mapping[str, Bounds], specs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]
) -> list[Tensor]:
    """Lists the random inputs that may control the work, and for which the user chose no range.

    A few floats are more often a row of features. They count only where an output's size is open by a name that no
    input has, so that values may decide it.
    """
    input_sizes = dimension_names(specs)
    output_sizes = [size for spec in outputs for size in shapes.with_batch_of_one(spec.shape or ())]
    has_free_output = any(not isinstance(size, int) and size not in input_sizes for size in output_sizes)
    has_data = not all(map(is_argument, inputs))

    def may_steer(tensor: Tensor) -> bool:
        if values.is_float(tensor.dtype):
            return has_free_output and (has_data or len(tensor.shape) <= 1)
        return tensor.dtype != "string" and (has_data or len(tensor.shape) <= 1)

    unchosen = [tensor for tensor in inputs if tensor.name in seeded and seeded[tensor.name] is None]
    return [tensor for tensor in unchosen if is_argument(tensor) and 0 not in tensor.shape and may_steer(tensor)]


def warning(model: str, arguments: Sequence[Tensor], outputs: Mapping[str, list[int]], tensors: Tensors) -> str:
    """Words the warning about random arguments.

    `outputs` are the shapes from a run on the host, which show the effect.
    """
    listed = ", ".join(f"'{tensor.name}' = {_shown(tensor, tensors)}" for tensor in arguments)
    sizes = [f"'{name}' {shape}" for name, shape in outputs.items()][:_MAX_OUTPUTS_SHOWN]
    effect = f" The outputs were {', '.join(sizes)}." if sizes else ""
    lines = "".join(f"\n  inputs.{toml_key(tensor.name)} = {{ {_key(tensor)} }}" for tensor in arguments)
    return (
        f"{model}: small inputs often control how much a model computes, and these are random: "
        f"{listed}.{effect} For a realistic time, put "
        f"your app's values in the model's table in dgcloud.toml (`dgcloud init` writes one):{lines}"
    )


def _shown(tensor: Tensor, tensors: Tensors) -> str:
    items = [
        f"{float(item):.2g}" if values.is_float(tensor.dtype) else str(item).lower()
        for item in tensors.array(tensor).flat
    ]
    return f"[{', '.join(items)}]" if tensor.shape else items[0]


def _key(tensor: Tensor) -> str:
    return "constant = VALUE" if math.prod(tensor.shape) == 1 else "values = [...]"
