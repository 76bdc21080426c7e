"""What the integers of a TFLite model's inputs and outputs stand for."""

import mmap
import struct
from contextlib import suppress

from dgcloud.host.engines import flatbuffer
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Quantisation, Workload

# Fields, numbered as in TFLite's schema.
_MODEL_SUBGRAPHS, _MODEL_SIGNATURES = 2, 7
_GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OUTPUTS = 0, 1, 2
_TENSOR_TYPE, _TENSOR_NAME, _TENSOR_QUANTISATION = 1, 3, 4
_INTEGER_TYPES = (3, 7, 9)  # uint8, int16 and int8.
_SCALES, _ZERO_POINTS = 2, 3
_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS, _SIGNATURE_KEY, _SIGNATURE_GRAPH = 0, 1, 2, 4
_ALIAS_NAME, _ALIAS_TENSOR = 0, 1

Scales = dict[str, Quantisation]


def scales_of(workload: Workload, blobs: BlobStore) -> tuple[Scales, Scales]:
    """Those of the inputs and those of the outputs, by the names that the plan uses. Other formats state none."""
    if not workload.file.file_name.endswith(".tflite"):
        return {}, {}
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
