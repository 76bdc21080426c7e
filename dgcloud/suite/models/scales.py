"""What the integers of a TFLite model's inputs and outputs stand for."""

import struct
from contextlib import suppress

from dgcloud.host.engines import flatbuffer
from dgcloud.host.engines.flatbuffer import Table
from dgcloud.schema.bundle import BlobStore
from dgcloud.schema.plan import Quantisation, Workload
from dgcloud.suite.models import tflite
from dgcloud.suite.models.formats import mapped

Scales = dict[str, Quantisation]


def scales_of(workload: Workload, blobs: BlobStore) -> tuple[Scales, Scales]:
    """Those of the inputs and those of the outputs, by the names that the plan uses. Other formats state none."""
    if not workload.file.file_name.endswith(".tflite"):
        return {}, {}
    with mapped(blobs.path(workload.file.blob)) as content:
        inputs, outputs = _inputs_and_outputs(flatbuffer.root(content), workload)
        return _quantised(inputs), _quantised(outputs)


def _inputs_and_outputs(model: Table, workload: Workload) -> tuple[dict[str, Table], dict[str, Table]]:
    graphs = model.tables(tflite.MODEL_SUBGRAPHS)
    for signature in model.tables(tflite.MODEL_SIGNATURES):
        if signature.text(tflite.SIGNATURE_KEY) == workload.method:
            tensors = graphs[signature.number(tflite.SIGNATURE_SUBGRAPH, "I")].tables(tflite.SUBGRAPH_TENSORS)
            inputs = _aliased(signature.tables(tflite.SIGNATURE_INPUTS), tensors)
            return inputs, _aliased(signature.tables(tflite.SIGNATURE_OUTPUTS), tensors)
    main = graphs[0]
    tensors = main.tables(tflite.SUBGRAPH_TENSORS)
    # The main graph's inputs are bound by position, and may go by other names in the plan.
    given = zip(workload.sequences[0][0].inputs, main.ints(tflite.SUBGRAPH_INPUTS), strict=False)
    inputs = {tensor.name: tensors[index] for tensor, index in given}
    outputs = [tensors[index] for index in main.ints(tflite.SUBGRAPH_OUTPUTS)]
    return inputs, {tensor.text(tflite.TENSOR_NAME): tensor for tensor in outputs}


def _aliased(aliases: list[Table], tensors: list[Table]) -> dict[str, Table]:
    return {alias.text(tflite.ALIAS_NAME): tensors[alias.number(tflite.ALIAS_TENSOR, "I")] for alias in aliases}


def _quantised(tensors: dict[str, Table]) -> Scales:
    scales = {}
    for name, tensor in tensors.items():
        with suppress(struct.error, ValueError):  # No quantisation, or one scale for each channel.
            table = tensor.table(tflite.TENSOR_QUANTISATION)
            (scale_at,) = table.vector(tflite.QUANTISATION_SCALES, 4)
            (zero_at,) = table.vector(tflite.QUANTISATION_ZERO_POINTS, 8)
            (scale,) = struct.unpack_from("<f", table.content, scale_at)
            (zero_point,) = struct.unpack_from("<q", table.content, zero_at)
            if scale > 0 and tensor.number(tflite.TENSOR_TYPE, "b") in tflite.INTEGER_TYPES:
                scales[name] = Quantisation(scale=scale, zero_point=zero_point)
    return scales
