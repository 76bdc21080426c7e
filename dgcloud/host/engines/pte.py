"""What an ExecuTorch program says of its methods. The Python binding tells neither scalars' types nor delegates.

The numbers are the fields' places in ExecuTorch's program.fbs, which only ever grows at the end.
"""

from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path

from dgcloud.host.engines.flatbuffer import Table, root
from dgcloud.host.engines.port import positional_name
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.stored_tensors import DType

_PROGRAM_PLANS = 1
_PLAN_NAME, _PLAN_VALUES, _PLAN_INPUTS, _PLAN_OUTPUTS, _PLAN_DELEGATES = 0, 2, 3, 4, 7
_VALUE_KIND, _VALUE_CONTENT = 0, 1
_TENSOR_TYPE, _TENSOR_SIZES, _TENSOR_DYNAMISM = 0, 2, 8
_DELEGATE_ID = 0
_SCALAR_VALUE = 0

_TENSOR_KIND = 5
_SCALAR_KINDS: dict[int, DType] = {2: "int64", 3: "bool", 4: "float64", 6: "string"}
_TENSOR_TYPES: dict[int, DType] = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 7: "float64",
    11: "bool", 15: "bfloat16", 27: "uint16", 28: "uint32", 29: "uint64",
}  # fmt: skip


@dataclass(frozen=True)
class MethodFacts:
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    delegates: list[str]


def read_method(path: Path, method: str) -> MethodFacts:
    """For a program that the runtime has verified, and a method that it has."""
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        plans = root(data).tables(_PROGRAM_PLANS)
        plan = next(plan for plan in plans if plan.text(_PLAN_NAME) == method)
        values = plan.tables(_PLAN_VALUES)
        return MethodFacts(
            inputs=[_spec(f"input_{at}", values[index]) for at, index in enumerate(plan.ints(_PLAN_INPUTS))],
            outputs=[_spec(positional_name(at), values[index]) for at, index in enumerate(plan.ints(_PLAN_OUTPUTS))],
            delegates=sorted({delegate.text(_DELEGATE_ID) for delegate in plan.tables(_PLAN_DELEGATES)}),
        )


def _spec(name: str, value: Table) -> TensorSpec:
    kind = value.number(_VALUE_KIND, "B")
    if kind != _TENSOR_KIND:
        dtype = _SCALAR_KINDS.get(kind)
        fixed = _scalar(dtype, value.table(_VALUE_CONTENT)) if dtype else None
        return TensorSpec(name, dtype, [], scalar=True, exported_value=fixed)
    tensor = value.table(_VALUE_CONTENT)
    # A dynamic tensor's sizes are upper bounds, and the file does not say which of them may shrink.
    dynamic = tensor.number(_TENSOR_DYNAMISM, "b")
    shape: list[int | str | None] = [
        f"at most {size}" if dynamic and size > 1 else size for size in tensor.ints(_TENSOR_SIZES)
    ]
    return TensorSpec(name, _TENSOR_TYPES.get(tensor.number(_TENSOR_TYPE, "b")), shape)


def _scalar(dtype: DType, content: Table) -> bool | int | float | str:
    if dtype == "string":
        return content.text(_SCALAR_VALUE)
    if dtype == "float64":
        return content.double(_SCALAR_VALUE)
    return bool(content.number(_SCALAR_VALUE, "B")) if dtype == "bool" else content.number(_SCALAR_VALUE, "q")
