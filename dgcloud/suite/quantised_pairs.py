"""Two models may scale their integer inputs and outputs differently, and must still be compared."""

import numpy as np

from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Baseline, Case, Plan, Quantisation, Side, Tensor
from dgcloud.schema.tensors import decode, encode, numpy_dtype
from dgcloud.suite.baselines import on_samples_of, side_changes
from dgcloud.suite.matching import under_names_of
from dgcloud.suite.models.scales import scales_of


def account_for_scales(plan: Plan, blobs: BlobStore) -> None:
    """Gives each paired case its outputs' scales, and its baseline the candidate's samples in its own units."""
    for case in plan.cases:
        sides = plan.sides(case)
        if len(sides) == 2 and not sides[1].workload.generation:
            _account_for_case(plan, case, sides[0], sides[1], blobs)


def _account_for_case(plan: Plan, case: Case, baseline: Side, candidate: Side, blobs: BlobStore) -> None:
    inputs_before, outputs_before = scales_of(baseline.workload, blobs)
    inputs_after, outputs_after = scales_of(candidate.workload, blobs)
    if not (inputs_before or inputs_after or outputs_before or outputs_after):
        return
    has_own_inputs = case.baseline is not None
    if case.baseline is None:
        place = plan.place_baseline(baseline.workload.model_copy(update={"baseline": None}))
        case.baseline = Baseline(
            workload=place,
            shared_workload=place,
            scenario=baseline.scenario,
            run_delay_secs=baseline.run_delay_secs,
            changes=side_changes(baseline, candidate),
            library=case.library,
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

    shared = on_samples_of(candidate.workload, baseline.workload, converted, decodes_its_own=has_own_inputs)
    case.baseline.shared_workload = plan.place_baseline(shared)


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
