"""TFLite models, which LiteRT reads too."""

from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING

from dgcloud.errors import UsageError
from dgcloud.host.engines import flatbuffer
from dgcloud.host.signature import Signature
from dgcloud.runtimes import Runtime
from dgcloud.schema.generation import Generation
from dgcloud.schema.workloads import Workload
from dgcloud.suite.files import is_flatbuffer, mapped
from dgcloud.suite.generation.layouts import (
    DECODE_SIGNATURE,
    DecoderFacts,
    Lengths,
    litert_context,
    litert_layout,
    litert_methods,
)
from dgcloud.suite.models.formats import tflite_schema
from dgcloud.suite.models.formats.port import (
    Companions,
    Describe,
    ModelFormat,
    OldestLibrary,
    OperatorNames,
    Precision,
    ReadGraph,
    Scales,
    if_readable,
)
from dgcloud.suite.models.formats.tflite_names import TfliteNames
from dgcloud.suite.models.formats.tflite_releases import oldest_release
from dgcloud.suite.models.formats.tflite_scales import scales_in

if TYPE_CHECKING:
    from dgcloud.suite.models.graphs.graph import Graph
    from dgcloud.suite.models.graphs.weights import Weights


class Tflite(ModelFormat):
    name = "tflite"
    suffix = ".tflite"

    def recognises(self, path: Path, content: mmap, label: str) -> bool:
        return is_flatbuffer(content, rb"TFL3", label, tflite_schema.walk)

    def precision(self, path: Path) -> Precision:
        with mapped(path) as content:
            return "quantised" if tflite_schema.is_quantised(flatbuffer.root(content)) else "float32"

    def keeps_state(self, path: Path) -> bool:
        with mapped(path) as content:
            return tflite_schema.has_variables(flatbuffer.root(content))

    def scales(self, path: Path, workload: Workload) -> tuple[Scales, Scales]:
        with mapped(path) as content:
            return scales_in(flatbuffer.root(content), workload)

    def graph(self, path: Path, companions: Companions, method: str | None) -> "Graph | None":
        from dgcloud.suite.models.formats.tflite_graph import tflite_graphs

        return if_readable(lambda: tflite_graphs(path)[method])

    def weights(self, path: Path, companions: Companions) -> "Weights | None":
        from dgcloud.suite.models.formats.tflite_graph import tflite_subgraphs
        from dgcloud.suite.models.graphs.weights import weights_in

        return if_readable(lambda: weights_in(tflite_subgraphs(path)))

    def oldest_library(self, path: Path, runtime: Runtime) -> OldestLibrary | None:
        with mapped(path) as content:
            model = flatbuffer.root(content)
            stated = if_readable(lambda: tflite_schema.min_runtime_version(model))
            return if_readable(lambda: oldest_release(runtime, tflite_schema.operator_versions(model), stated))

    def operator_names(self, path: Path) -> OperatorNames:
        return TfliteNames.read(path)

    def is_decoder(self, path: Path, signature: Signature) -> bool:
        return bool(litert_methods(signature.methods))

    def decoder_facts(self, path: Path, method: str | None, describe: Describe, graph: ReadGraph) -> DecoderFacts:
        methods = litert_methods(describe(None).methods)
        if not methods:
            raise UsageError(
                "it lacks the signatures `prefill` and `decode`.", "Remove `generate`, or convert it with them."
            )
        signatures: dict[str | None, Signature] = {method: describe(method) for method in methods}
        return DecoderFacts(signatures, context=litert_context(signatures[DECODE_SIGNATURE]))

    def layout(self, facts: DecoderFacts, lengths: Lengths) -> Generation:
        return litert_layout(facts, lengths)
