"""What an ExecuTorch program says of its methods. The Python binding tells neither scalars' types nor delegates.

The numbers are the fields' places in ExecuTorch's program.fbs, which only ever grows at the end.
"""

from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path

from dgcloud.host.engines import pte_fields as fields
from dgcloud.host.engines.flatbuffer import Table, root
from dgcloud.host.engines.port import positional_name
from dgcloud.host.signature import TensorSpec
from dgcloud.schema.stored_tensors import DType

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
        plans = root(data).tables(fields.PROGRAM_PLANS)
        plan = next(plan for plan in plans if plan.text(fields.PLAN_NAME) == method)
        values = plan.tables(fields.PLAN_VALUES)
        return MethodFacts(
            inputs=[_spec(f"input_{at}", values[index]) for at, index in enumerate(plan.ints(fields.PLAN_INPUTS))],
            outputs=[
                _spec(positional_name(at), values[index]) for at, index in enumerate(plan.ints(fields.PLAN_OUTPUTS))
            ],
            delegates=sorted({delegate.text(fields.DELEGATE_ID) for delegate in plan.tables(fields.PLAN_DELEGATES)}),
        )


def _spec(name: str, value: Table) -> TensorSpec:
    kind = value.number(fields.VALUE_KIND, "B")
    if kind != fields.TENSOR_KIND:
        dtype = _SCALAR_KINDS.get(kind)
        fixed = _scalar(dtype, value.table(fields.VALUE_CONTENT)) if dtype else None
        return TensorSpec(name, dtype, [], scalar=True, exported_value=fixed)
    tensor = value.table(fields.VALUE_CONTENT)
    # A dynamic tensor's sizes are upper bounds, and the file does not say which of them may shrink.
    dynamic = tensor.number(fields.TENSOR_DYNAMISM, "b")
    shape: list[int | str | None] = [
        f"at most {size}" if dynamic and size > 1 else size for size in tensor.ints(fields.TENSOR_SHAPE)
    ]
    return TensorSpec(name, _TENSOR_TYPES.get(tensor.number(fields.TENSOR_TYPE, "b")), shape)


def _scalar(dtype: DType, content: Table) -> bool | int | float | str:
    if dtype == "string":
        return content.text(fields.SCALAR_VALUE)
    if dtype == "float64":
        return content.double(fields.SCALAR_VALUE)
    return (
        bool(content.number(fields.SCALAR_VALUE, "B")) if dtype == "bool" else content.number(fields.SCALAR_VALUE, "q")
    )
