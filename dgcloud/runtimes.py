"""All that dgcloud knows of each runtime, apart from its engine on the host and its adapter in the harness."""

import re
from dataclasses import dataclass, replace
from typing import Literal

Runtime = Literal["onnx", "litert", "tflite", "pytorch", "pytorch-lite", "executorch", "litert-lm", "llama.cpp"]
BackendName = Literal["cpu", "xnnpack", "gpu", "nnapi", "hexagon", "npu", "qnn"]
Format = Literal[
    "onnx", "ort", "tflite", "torchscript", "torchscript-lite", "torchscript-flatbuffer", "executorch", "litertlm",
    "gguf",
]  # fmt: skip


@dataclass(frozen=True)
class RuntimeSpec:
    formats: tuple[Format, ...]
    backends: tuple[BackendName, ...]
    package: str
    """What pip installs."""
    module: str
    """What Python imports."""
    engine: str
    """`module:Class`, under `host/engines/`."""
    flavour: str
    """The harness's Gradle flavour."""
    maven_group: str | None
    """That of its Android library. None where there is none to fetch, so that the user names the builds."""
    extra: str | None = None
    """The extra of dgcloud's that brings `package`, unless it always comes."""
    suggested_scenarios: tuple[str, ...] = ("cpu_2threads", "cpu_4threads")
    """Named in the file that `init` writes."""
    backend_advice: str = ""
    """Completes the sentence "RUNTIME has no BACKEND back end"."""
    import_first: str | None = None
    """A module to import before numpy, which can bring in a C++ library too old for it."""
    binding: str | None = None
    """The module whose import loads its native library, which a launch times. By default that is the engine's."""
    entry_point_key: Literal["method", "signature"] | None = "method"
    """The configuration's word for one of a model's entry points. None where a model has only one."""
    binds_by_name: bool = False
    """Inputs are passed by name, not by position. A TFLite signature is bound by name all the same."""
    numbers_its_tensors: bool = False
    """Where a file has no names, its tensors are called `input_0`, `output_0` and so on."""
    states_types: bool = True
    """A model's file gives the type of every input tensor."""
    has_optional_xnnpack: bool = False
    """Every build has XNNPACK as a second set of CPU kernels, which an app has on."""
    ignores_fp16_on: tuple[BackendName, ...] = ()
    """Back ends that compute in the model's own types, whatever `allow_fp16` says."""
    finds_operators_late: bool = False
    """It looks for a model's operators only once every size is known."""
    takes_provider_options: bool = False
    cannot_generate_on: tuple[BackendName, ...] = ()
    has_one_thread_pool: bool = False
    """All loaded models share it, so two sides with different numbers of threads cannot take turns."""
    only_generates: bool = False
    """Every model of its is a language model, whether or not it has `generate`."""
    always_maps: bool = False
    """dgcloud cannot keep it from mapping a model's file into memory."""

    @property
    def needs_builds(self) -> bool:
        """Whether it runs only on the `archive` and the `host` that the configuration names."""
        return self.maven_group is None

    def takes_names(self, entry_point: str | None) -> bool:
        """Whether the inputs of this method or signature are passed by name."""
        return self.binds_by_name or (self.entry_point_key == "signature" and entry_point is not None)


_FIXED_AT_EXPORT = " to choose; its back ends are fixed at export, so measure it with a cpu scenario"

_LITERT = RuntimeSpec(
    formats=("tflite",),
    backends=("cpu", "xnnpack", "gpu", "npu"),
    package="ai-edge-litert",
    module="ai_edge_litert",
    engine="litert:LiteRt",
    binding="ai_edge_litert.interpreter",
    flavour="litert",
    maven_group="com.google.ai.edge.litert",
    extra="litert",
    suggested_scenarios=("xnnpack_4threads", "gpu_default", "gpu_fp16", "npu", "all"),
    entry_point_key="signature",
    has_optional_xnnpack=True,
    ignores_fp16_on=("cpu", "xnnpack"),
    finds_operators_late=True,
    cannot_generate_on=("gpu", "npu"),
)
_PYTORCH = RuntimeSpec(
    formats=("torchscript", "torchscript-lite"),
    backends=("cpu",),
    package="torch",
    module="torch",
    engine="torchscript:TorchScript",
    flavour="pytorch",
    maven_group="org.pytorch",
    extra="torch",
    backend_advice=_FIXED_AT_EXPORT,
    import_first="torch",
    numbers_its_tensors=True,
    states_types=False,
)

# Where two runtimes read a format, the earlier one is its default.
RUNTIMES: dict[Runtime, RuntimeSpec] = {
    "onnx": RuntimeSpec(
        formats=("onnx", "ort"),
        backends=("cpu", "xnnpack", "gpu", "nnapi", "qnn"),
        package="onnxruntime",
        module="onnxruntime",
        engine="onnx:OnnxRuntime",
        binding="onnxruntime",
        flavour="onnx",
        maven_group="com.microsoft.onnxruntime",
        suggested_scenarios=("cpu_4threads", "xnnpack_4threads", "gpu_default", "nnapi", "qnn", "all"),
        backend_advice="; it reaches accelerators through the scenarios gpu_default, nnapi and qnn",
        entry_point_key=None,
        binds_by_name=True,
        ignores_fp16_on=("gpu",),
        takes_provider_options=True,
    ),
    "litert": _LITERT,
    "tflite": replace(
        _LITERT,
        backends=("cpu", "xnnpack", "gpu", "nnapi", "hexagon"),
        flavour="tflite",
        cannot_generate_on=(),
        maven_group="org.tensorflow",
    ),
    "pytorch-lite": replace(
        _PYTORCH,
        formats=("torchscript-lite", "torchscript-flatbuffer"),
        engine="torchscript:LiteInterpreter",
        flavour="pytorchLite",
    ),
    "pytorch": _PYTORCH,
    "executorch": RuntimeSpec(
        formats=("executorch",),
        backends=("cpu", "xnnpack"),
        package="executorch",
        module="executorch",
        engine="executorch:ExecuTorch",
        flavour="executorch",
        maven_group="org.pytorch",
        extra="executorch",
        backend_advice=_FIXED_AT_EXPORT,
        import_first="torch",
        numbers_its_tensors=True,
        has_one_thread_pool=True,
    ),
    "litert-lm": RuntimeSpec(
        formats=("litertlm",),
        backends=("cpu", "gpu", "npu"),
        package="litert-lm-api",
        module="litert_lm",
        engine="litert_lm:LiteRtLm",
        binding="litert_lm",
        flavour="litertLm",
        maven_group="com.google.ai.edge.litertlm",
        extra="litert-lm",
        suggested_scenarios=("cpu_4threads", "gpu_fp16", "npu"),
        backend_advice="; use a cpu scenario, gpu_default, gpu_fp16 or npu",
        entry_point_key=None,
        ignores_fp16_on=("cpu", "npu"),
        only_generates=True,
    ),
    "llama.cpp": RuntimeSpec(
        formats=("gguf",),
        backends=("cpu", "gpu", "npu"),
        package="gguf",
        module="gguf",
        engine="llama:LlamaCpp",
        flavour="llama",
        maven_group=None,
        suggested_scenarios=("cpu_2threads", "cpu_4threads", "gpu_default", "npu"),
        backend_advice="; it reaches accelerators through the scenarios gpu_default and npu",
        entry_point_key=None,
        ignores_fp16_on=("cpu", "gpu", "npu"),
        only_generates=True,
        always_maps=True,
    ),
}


def readers_of(file_format: Format) -> list[Runtime]:
    """The runtimes that read a format, the default first."""
    return [runtime for runtime, spec in RUNTIMES.items() if file_format in spec.formats]


def release_numbers(version: str) -> list[int]:
    """Returns the numbers by which releases are ordered."""
    return [int(number) for number in re.findall(r"\d{1,9}", version)[:3]]
