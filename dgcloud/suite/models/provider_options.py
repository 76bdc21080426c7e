"""Refuses an option that an execution provider of ONNX Runtime would ignore, or would refuse only on the phone."""

import zipfile
from pathlib import Path

from dgcloud.errors import UsageError, did_you_mean
from dgcloud.runtimes import release_numbers
from dgcloud.schema.plan import Scenario
from dgcloud.suite.models.libraries import ChosenLibrary

_NEWEST_KNOWN_RELEASE = "1.29.0"
_NAMES = {
    "xnnpack": "intra_op_num_threads",
    "gpu": """
        adapterIndex dawnBackendType dawnProcTable defaultBufferCacheMode deviceId enableGraphCapture enableInt64
        enableMatmulFp32Accumulation enablePIXCapture enableRobustness forceCpuNodeNames kvCacheQuantizationBits
        maxNumPendingDispatches maxStorageBufferBindingSize maxStorageBuffersPerShaderStage
        multiRotaryCacheConcatOffset powerPreference preferredLayout preserveDevice queryResolveBufferCacheMode
        sessionBufferPoolGenerations storageBufferCacheMode uniformBufferCacheMode validationMode webgpuDevice
        webgpuInstance
    """,
    "qnn": """
        backend_path backend_type device_id disable_file_mapped_weights dump_json_qnn_graph dump_qnn_ir_dlc
        dump_qnn_ir_dlc_dir enable_htp_fp16_precision enable_htp_shared_memory_allocator enable_htp_spill_fill_buffer
        enable_vtcm_backup_buffer_sharing htp_arch htp_bf16_enable htp_graph_finalization_optimization_mode
        htp_performance_mode json_qnn_graph_dir offload_graph_io_quantization op_packages profiling_file_path
        profiling_level qnn_context_priority qnn_ir_backend_path qnn_saver_path rpc_control_latency
        skip_qnn_version_check soc_model vtcm_mb
    """,
}
"""By back end: the names in Microsoft's libraries."""
_CACHE_MODES = ("disabled", "lazyRelease", "simple", "bucket")
_CHOICES = {
    "preferredLayout": ("NCHW", "NHWC"),
    "powerPreference": ("high-performance", "low-power"),
    "validationMode": ("disabled", "wgpuOnly", "basic", "full"),
    "enableGraphCapture": ("0", "1"),
    "defaultBufferCacheMode": _CACHE_MODES,
    "queryResolveBufferCacheMode": _CACHE_MODES,
    "storageBufferCacheMode": _CACHE_MODES,
    "uniformBufferCacheMode": _CACHE_MODES,
}


def check_provider_options(scenario: Scenario, library: ChosenLibrary, where: object) -> None:
    """Raises `UsageError` for a name or a value that the library does not have. `where` names the options."""
    for name, value in scenario.provider_options.items():
        names = _NAMES[scenario.backend].split()
        if name not in names and not _may_know(library, name):
            raise UsageError(
                f"{where}: ONNX Runtime's {scenario.backend} back end has no option '{name}', and would ignore it.",
                did_you_mean(name, names),
            )
        if name in _CHOICES and value not in _CHOICES[name] and not _may_know(library, value):
            raise UsageError(f"{where}: {name} cannot be '{value}'.", did_you_mean(value, _CHOICES[name]))
        if name == "intra_op_num_threads" and not value.isdecimal():
            raise UsageError(f"{where}: {name} cannot be '{value}'.", "Set it to a whole number.")


def _may_know(library: ChosenLibrary, word: str) -> bool:
    """Whether the library may have a name or a value that the tables lack."""
    if library.settings.aar:
        return _may_hold_text(library.settings.aar, word)
    return release_numbers(library.label) > release_numbers(_NEWEST_KNOWN_RELEASE)


def _may_hold_text(aar: Path, word: str) -> bool:
    """Looks for the end of a C string, because a name may follow its provider's prefix."""
    text = word.encode() + b"\0"
    try:
        with zipfile.ZipFile(aar) as archive:
            natives = [name for name in archive.namelist() if name.endswith(".so")]
            return not natives or any(text in archive.read(name) for name in natives)
    except (OSError, zipfile.BadZipFile):  # The build says what is wrong with it.
        return True
