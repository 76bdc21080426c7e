"""Two models may scale their integer inputs and outputs differently, and must still be compared."""

import numpy as np

from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Quantisation, Tensor, Workload
from dgcloud.schema.tensors import decode, encode, numpy_dtype
from dgcloud.suite.matching import on_samples_of, under_names_of
from dgcloud.suite.models.formats.port import Scales


def in_baseline_units(
    candidate: Workload, candidate_scales: Scales, baseline: Workload, baseline_scales: Scales, blobs: BlobStore
) -> Workload:
    """Gives the baseline the candidate's samples, as the integers that stand for the same values there."""
    own = baseline.sequences[0][0].inputs

    def converted(inputs: list[Tensor]) -> list[Tensor]:
        real = [_as_real(tensor, candidate_scales.get(tensor.name), blobs) for tensor in inputs]
        pairs = zip(under_names_of(own, real), own, strict=True)
        return [_in_units_of(tensor, slot, baseline_scales.get(slot.name), blobs) for tensor, slot in pairs]

    return on_samples_of(candidate, baseline, converted)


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
