"""What the integers of a TFLite model's inputs and outputs stand for."""

import struct
from contextlib import suppress

from dgcloud.host.engines.flatbuffer import Table
from dgcloud.schema.workloads import Quantisation, Workload
from dgcloud.suite.models.formats import tflite_schema as schema
from dgcloud.suite.models.formats.port import Scales


def scales_in(model: Table, workload: Workload) -> tuple[Scales, Scales]:
    """As `ModelFormat.scales`."""
    inputs, outputs = _inputs_and_outputs(model, workload)
    return _quantised(inputs), _quantised(outputs)


def _inputs_and_outputs(model: Table, workload: Workload) -> tuple[dict[str, Table], dict[str, Table]]:
    graphs = model.tables(schema.MODEL_SUBGRAPHS)
    for signature in model.tables(schema.MODEL_SIGNATURES):
        if signature.text(schema.SIGNATURE_KEY) == workload.method:
            tensors = graphs[signature.number(schema.SIGNATURE_SUBGRAPH, "I")].tables(schema.SUBGRAPH_TENSORS)
            inputs = _aliased(signature.tables(schema.SIGNATURE_INPUTS), tensors)
            return inputs, _aliased(signature.tables(schema.SIGNATURE_OUTPUTS), tensors)
    main = graphs[0]
    tensors = main.tables(schema.SUBGRAPH_TENSORS)
    # The main graph's inputs are bound by position, and may go by other names in the plan.
    given = zip(workload.sequences[0][0].inputs, main.ints(schema.SUBGRAPH_INPUTS), strict=False)
    inputs = {tensor.name: tensors[index] for tensor, index in given}
    outputs = [tensors[index] for index in main.ints(schema.SUBGRAPH_OUTPUTS)]
    return inputs, {tensor.text(schema.TENSOR_NAME): tensor for tensor in outputs}


def _aliased(aliases: list[Table], tensors: list[Table]) -> dict[str, Table]:
    return {alias.text(schema.ALIAS_NAME): tensors[alias.number(schema.ALIAS_TENSOR, "I")] for alias in aliases}


def _quantised(tensors: dict[str, Table]) -> Scales:
    scales = {}
    for name, tensor in tensors.items():
        with suppress(struct.error, ValueError):  # No quantisation, or one scale for each channel.
            table = tensor.table(schema.TENSOR_QUANTISATION)
            (scale_at,) = table.vector(schema.QUANTISATION_SCALES, 4)
            (zero_at,) = table.vector(schema.QUANTISATION_ZERO_POINTS, 8)
            (scale,) = struct.unpack_from("<f", table.content, scale_at)
            (zero_point,) = struct.unpack_from("<q", table.content, zero_at)
            if scale > 0 and tensor.number(schema.TENSOR_TYPE, "b") in schema.INTEGER_TYPES:
                scales[name] = Quantisation(scale=scale, zero_point=zero_point)
    return scales
