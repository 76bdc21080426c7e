"""Two TFLite models may scale their integer inputs and outputs differently, and must still be compared."""

import mmap
import struct
from contextlib import suppress

import numpy as np

from dgcloud.host.engines import flatbuffer
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Baseline, Case, Plan, Quantisation, Side, Step, Tensor, Workload
from dgcloud.schema.tensors import decode, encode, numpy_dtype
from dgcloud.suite.baselines import side_changes, under_names_of

# Fields, numbered as in TFLite's schema.
_MODEL_SUBGRAPHS, _MODEL_SIGNATURES = 2, 7
_GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OUTPUTS = 0, 1, 2
_TENSOR_TYPE, _TENSOR_NAME, _TENSOR_QUANTISATION = 1, 3, 4
_INTEGER_TYPES = (3, 7, 9)  # uint8, int16 and int8.
_SCALES, _ZERO_POINTS = 2, 3
_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS, _SIGNATURE_KEY, _SIGNATURE_GRAPH = 0, 1, 2, 4
_ALIAS_NAME, _ALIAS_TENSOR = 0, 1

Scales = dict[str, Quantisation]


def account_for_scales(plan: Plan, blobs: BlobStore) -> None:
    """Gives each paired case its outputs' scales, and its baseline the candidate's samples in its own units."""
    for case in plan.cases:
        sides = plan.sides(case)
        if len(sides) == 2 and sides[0].workload.file.file_name.endswith(".tflite"):
            _account_for_case(plan, case, sides[0], sides[1], blobs)


def _account_for_case(plan: Plan, case: Case, baseline: Side, candidate: Side, blobs: BlobStore) -> None:
    inputs_before, outputs_before = _scales(baseline.workload, blobs)
    inputs_after, outputs_after = _scales(candidate.workload, blobs)
    if not (inputs_before or inputs_after or outputs_before or outputs_after):
        return
    if case.baseline is None:
        place = plan.place_baseline(baseline.workload.model_copy(update={"baseline": None}))
        case.baseline = Baseline(
            workload=place,
            shared_workload=place,
            scenario=baseline.scenario,
            run_delay_secs=baseline.run_delay_secs,
            changes=side_changes(baseline, candidate),
        )
    case.baseline.baseline_scales, case.baseline.candidate_scales = outputs_before, outputs_after

    own, first = baseline.workload.sequences[0][0].inputs, candidate.workload.sequences[0][0].inputs
    if inputs_before == inputs_after or len(own) != len(first):
        return
    if baseline.shared_workload is None and [each.shape for each in own] != [each.shape for each in first]:
        return

    def converted(inputs: list[Tensor]) -> list[Tensor]:
        real = [_as_real(tensor, inputs_after.get(tensor.name), blobs) for tensor in inputs]
        pairs = zip(under_names_of(own, real), own, strict=True)
        return [_in_units_of(tensor, slot, inputs_before.get(slot.name), blobs) for tensor, slot in pairs]

    changes = {
        "baseline": None,
        "sequences": [
            [Step(inputs=converted(step.inputs)) for step in steps] for steps in candidate.workload.sequences
        ],
        "other_inputs": [converted(inputs) for inputs in candidate.workload.other_inputs],
    }
    case.baseline.shared_workload = plan.place_baseline(baseline.workload.model_copy(update=changes))


def _as_real(tensor: Tensor, units: Quantisation | None, blobs: BlobStore) -> Tensor:
    if units is None:
        return tensor
    integers = decode(tensor.dtype, tensor.shape, blobs.path(tensor.blob).read_bytes())
    dtype, data = encode((integers.astype(np.float64) - units.zero_point) * units.scale)
    return tensor.model_copy(update={"dtype": dtype, "blob": blobs.add_bytes(data)})


def _in_units_of(tensor: Tensor, slot: Tensor, units: Quantisation | None, blobs: BlobStore) -> Tensor:
    if units is None and tensor.dtype == slot.dtype:
        return tensor
    values = decode(tensor.dtype, tensor.shape, blobs.path(tensor.blob).read_bytes())
    if units:
        limits = np.iinfo(numpy_dtype(slot.dtype))
        values = np.clip(np.rint(values / units.scale) + units.zero_point, limits.min, limits.max)
    dtype, data = encode(values.astype(numpy_dtype(slot.dtype)))
    return tensor.model_copy(update={"dtype": dtype, "blob": blobs.add_bytes(data)})


def _scales(workload: Workload, blobs: BlobStore) -> tuple[Scales, Scales]:
    """Those of the inputs and those of the outputs, by the names that the plan uses."""
    with (
        blobs.path(workload.file.blob).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        model = flatbuffer.root(data)
        graphs = model.tables(_MODEL_SUBGRAPHS)
        for signature in model.tables(_MODEL_SIGNATURES):
            if signature.text(_SIGNATURE_KEY) == workload.method:
                tensors = graphs[signature.number(_SIGNATURE_GRAPH, "I")].tables(_GRAPH_TENSORS)
                inputs, outputs = (
                    {
                        alias.text(_ALIAS_NAME): tensors[alias.number(_ALIAS_TENSOR, "I")]
                        for alias in signature.tables(end)
                    }
                    for end in (_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS)
                )
                return _quantised(inputs), _quantised(outputs)
        tensors = graphs[0].tables(_GRAPH_TENSORS)
        # The main graph's inputs are bound by position, and may go by other names in the plan.
        given = zip(workload.sequences[0][0].inputs, graphs[0].ints(_GRAPH_INPUTS), strict=False)
        inputs = {tensor.name: tensors[index] for tensor, index in given}
        outputs = {tensors[index].text(_TENSOR_NAME): tensors[index] for index in graphs[0].ints(_GRAPH_OUTPUTS)}
        return _quantised(inputs), _quantised(outputs)


def _quantised(tensors: dict[str, flatbuffer.Table]) -> Scales:
    scales = {}
    for name, tensor in tensors.items():
        with suppress(struct.error, ValueError):  # No quantisation, or one scale for each channel.
            table = tensor.table(_TENSOR_QUANTISATION)
            (scale_at,), (zero_at,) = table.vector(_SCALES, 4), table.vector(_ZERO_POINTS, 8)
            (scale,), (zero_point,) = (
                struct.unpack_from("<f", table.content, scale_at),
                struct.unpack_from("<q", table.content, zero_at),
            )
            if scale > 0 and tensor.number(_TENSOR_TYPE, "b") in _INTEGER_TYPES:
                scales[name] = Quantisation(scale=scale, zero_point=zero_point)
    return scales
