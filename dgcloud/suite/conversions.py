"""Two models may want the same sample in another layout, type or quantisation, and must still be compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgcloud.host.signature import TensorSpec
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.stored_tensors import DType, Tensor
from dgcloud.schema.tensors import Array, decode, encode, numpy_dtype
from dgcloud.schema.workloads import Quantisation
from dgcloud.suite.data import shapes
from dgcloud.suite.data.values import is_float
from dgcloud.suite.matching import in_order_of
from dgcloud.suite.models.formats.port import Scales

_INDEX_TYPES = ("int32", "int64")


@dataclass(frozen=True)
class Conversion:
    """Turns one step's inputs of a candidate into its baseline's. What cannot be converted is left as it is."""

    own: Sequence[Tensor]
    """The baseline's own first inputs, which are as many as the candidate's."""
    specs: Sequence[TensorSpec]
    baseline_scales: Scales
    candidate_scales: Scales
    blobs: BlobStore

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        patterns = {spec.name: spec.shape for spec in self.specs}
        converted = []
        for own, tensor in zip(self.own, in_order_of(self.own, inputs), strict=True):
            renamed = tensor.model_copy(update={"name": own.name})
            retyped = self._retyped(renamed, self.candidate_scales.get(tensor.name), own)
            converted.append(in_layout(retyped, patterns.get(own.name), self.blobs))
        return converted

    def _retyped(self, tensor: Tensor, units: Quantisation | None, own: Tensor) -> Tensor:
        own_units = self.baseline_scales.get(own.name)
        if (tensor.dtype, units) == (own.dtype, own_units):
            return tensor
        if tensor.dtype in _INDEX_TYPES and own.dtype in _INDEX_TYPES:
            return _holding(tensor, _array(tensor, self.blobs).astype(own.dtype), self.blobs)
        if not (_is_real(tensor.dtype, units) and _is_real(own.dtype, own_units)):
            return tensor
        values = _array(tensor, self.blobs).astype(np.float64)
        if units:
            values = (values - units.zero_point) * units.scale
        if own_units:
            limits = np.iinfo(numpy_dtype(own.dtype))
            values = np.clip(np.rint(values / own_units.scale) + own_units.zero_point, limits.min, limits.max)
        return _holding(tensor, values.astype(numpy_dtype(own.dtype)), self.blobs)


def in_layout(tensor: Tensor, pattern: shapes.Pattern | None, blobs: BlobStore) -> Tensor:
    """Moves its channels from first to last, or back, if only then does it fit the pattern."""
    rank = len(tensor.shape)
    if rank < 3 or shapes.fits(tensor.shape, pattern):
        return tensor
    for order in ((0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))):
        if shapes.fits([tensor.shape[axis] for axis in order], pattern):
            return _holding(tensor, _array(tensor, blobs).transpose(order), blobs)
    return tensor


def _is_real(dtype: DType, units: Quantisation | None) -> bool:
    return is_float(dtype) or units is not None


def _array(tensor: Tensor, blobs: BlobStore) -> Array:
    return decode(tensor.dtype, tensor.shape, blobs.path(tensor.blob).read_bytes())


def _holding(tensor: Tensor, array: Array, blobs: BlobStore) -> Tensor:
    dtype, data = encode(array)
    return tensor.model_copy(update={"dtype": dtype, "shape": list(array.shape), "blob": blobs.add_bytes(data)})
