"""The work that benchmark_model's parameters describe. Settings are named after the tool's flags.

Early builds print every parameter they have. Later ones print those that were set, or all with `--verbose`. So one
that is not printed had its default, and a printed default must read the same as an absent one.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath

from dgcloud.logs.figures import NUMBER
from dgcloud.schema.work import Setting, TensorType

Parameters = Mapping[str, str]
"""Values as printed, by their labels in lower case."""

FIRST_LABELS = ("log parameter values verbosely", "min num runs", "num runs")
"""One of these begins the list, in every build."""

_INT32_MAX = 2**31 - 1
_SHAPE = re.compile(r"\d{1,10}(?:,\d{1,10})*")


def is_on(value: str) -> bool:
    return value.lower() in ("1", "true")


def _on_unless_off(value: str) -> bool:
    return not value or is_on(value)


def _text(value: str) -> str | None:
    return value or None


def _positive(value: str) -> int | float | None:
    """Reads a number. None for 0, -1 and the largest integer, with which the tool turns an option off."""
    if not re.fullmatch(NUMBER, value) or not 0 < float(value) < _INT32_MAX:
        return None
    number = float(value)
    return int(number) if number.is_integer() else number


def _node_index(value: str) -> int | float | None:
    return 0 if value == "0" else _positive(value)


def _at_least_one(value: str) -> int | float:
    return _positive(value) or 1


def _file_name(path: str) -> str | None:
    return PureWindowsPath(path).name or None  # It takes either separator.


def _in_order(options: str) -> str | None:
    return ";".join(sorted(filter(None, options.split(";")))) or None


@dataclass(frozen=True)
class _Option:
    name: str
    read: Callable[[str], Setting]
    """Gives the default for an empty value. `bool` keeps only whether a path was given."""
    labels: tuple[str, ...]
    delegate: str | None = None
    """The option does nothing unless this delegate is in use."""


_BEFORE_GRAPH = (
    _Option("run_delay", _positive, ("inter-run delay (seconds)",)),
    _Option("run_frequency", _positive, ("number of prorated runs per second",)),
    _Option("use_caching", is_on, ("use caching",)),
    _Option("dry_run", is_on, ("run w/o invoking kernels",)),
)
# The default was 1 in early builds and is -1 now, with which XNNPACK also uses one thread.
_THREADS = _Option("num_threads", _at_least_one, ("#threads used for cpu inference", "num threads"))
# `use_xnnpack` is left out: a verbose log prints 0 both when it is off and when it is on by default.
# The scenario's name says which it was.
_AFTER_GRAPH = (
    _Option("signature", _text, ("signature to run",)),
    _Option("input_layer_value_range", _text, ("input value ranges",)),
    _Option("input_layer_value_files", bool, ("input value files", "input layer values files")),
    _Option("allow_fp16", is_on, ("allow fp16",)),
    _Option("enable_op_profiling", is_on, ("enable op profiling",)),  # It adds to the time of every inference.
    _Option("release_dynamic_tensors", is_on, ("release dynamic tensor memory",)),
    _Option("optimize_memory_for_large_tensors", _positive, ("optimize memory usage for large tensors",)),
    _Option("disable_delegate_clustering", is_on, ("disable delegate clustering",)),
    _Option("enable_builtin_cast_constant_cache", is_on, ("constant cast output cache",)),
    _Option("max_delegated_partitions", _positive, ("max number of delegated partitions",)),
    _Option("min_nodes_per_partition", _positive, ("min nodes per partition",)),
    _Option("first_delegate_node_index", _positive, ("index of the first node that could be delegated",)),
    _Option("last_delegate_node_index", _node_index, ("index of the last node that could be delegated",)),
    _Option("delegate_serialization", bool, ("directory for delegate serialization",)),
    _Option("stable_delegate_settings", _file_name, ("delegate settings file path",)),
    _Option("xnnpack_force_fp16", is_on, ("xnnpack_force_fp16",)),
    _Option("xnnpack_weight_cache", bool, ("xnnpack_weight_cache_file_path",)),
    _Option("xnnpack_runtime_flags", _positive, ("extra flags for xnnpack runtime",)),
    _Option("use_ynnpack", is_on, ("use ynnpack",)),
    _Option("ynnpack_static_shape", is_on, ("ynnpack static shape",), "ynnpack"),
    _Option("ynnpack_fast_math", is_on, ("ynnpack fast math",), "ynnpack"),
    _Option("ynnpack_consistent_arithmetic", is_on, ("ynnpack consistent arithmetic",), "ynnpack"),
    _Option("ynnpack_no_excess_precision", is_on, ("ynnpack no excess precision",), "ynnpack"),
    _Option("gpu_precision_loss_allowed", _on_unless_off, ("allow lower precision in gpu",), "gpu"),
    _Option("gpu_experimental_enable_quant", _on_unless_off, ("enable running quant models in gpu",), "gpu"),
    _Option("gpu_inference_for_sustained_speed", is_on, ("prefer maximizing the throughput in gpu",), "gpu"),
    _Option("gpu_backend", _text, ("gpu backend",), "gpu"),
    _Option("gpu_wait_type", _text, ("gpu delegate wait type",), "gpu"),
    _Option("gpu_invoke_loop_times", _at_least_one, ("number of gpu delegate invoke loop iterations",), "gpu"),
    _Option("use_legacy_nnapi", is_on, ("use legacy nnapi",), "nnapi"),
    _Option("nnapi_accelerator_name", _text, ("nnapi accelerator name",), "nnapi"),
    _Option("nnapi_execution_preference", _text, ("nnapi execution preference",), "nnapi"),
    _Option("nnapi_execution_priority", _text, ("model execution priority in nnapi",), "nnapi"),
    _Option("disable_nnapi_cpu", _on_unless_off, ("disable nnapi cpu", "disable_nnapi_cpu"), "nnapi"),
    _Option("nnapi_allow_fp16", is_on, ("allow fp16 in nnapi",), "nnapi"),
    _Option("nnapi_allow_dynamic_dimensions", is_on, ("allow dynamic dimensions in nnapi",), "nnapi"),
    _Option("nnapi_use_burst_mode", is_on, ("use burst mode in nnapi",), "nnapi"),
    _Option("hexagon_profiling", is_on, ("hexagon profiling",), "hexagon"),
    _Option("coreml_version", _positive, ("coreml version",), "coreml"),
    _Option("external_delegate", _file_name, ("external delegate path",), "external"),
    _Option("external_delegate_options", _in_order, ("external delegate options",), "external"),
)


def settings_of(
    parameters: Parameters, delegates: Collection[str] | None, *, has_start: bool, has_end: bool
) -> dict[str, Setting]:
    """Turns printed parameters into settings.

    A default is stated only where the log holds the part of the list that would have named another value.

    `delegates`: the accelerators asked for, or None if the model fell back from them. `has_start`, `has_end`: the log
    holds the list's first line; it goes on past the list's last.
    """
    knows_before_graph = has_start and has_end
    # LiteRT 2 prints neither the graph nor anything that follows it, even when it was set.
    knows_after_graph = "graph" in parameters and has_end
    in_use = set(delegates or ())
    if is_on(parameters.get("use ynnpack", "")):
        in_use.add("ynnpack")

    settings = _read([_THREADS], parameters, with_defaults=knows_before_graph or knows_after_graph)
    settings |= _read(_BEFORE_GRAPH, parameters, with_defaults=knows_before_graph)
    relevant = [option for option in _AFTER_GRAPH if option.delegate is None or option.delegate in in_use]
    settings |= _read(relevant, parameters, with_defaults=knows_after_graph)
    if parameters.get("input shapes"):
        settings["input_shapes"] = "given"
    elif knows_after_graph:
        settings["input_shapes"] = "model"
    if delegates:
        settings["delegates"] = "+".join(sorted(set(delegates)))
    elif delegates is not None and knows_after_graph:
        settings["delegates"] = None
    return settings


def _read(options: Collection[_Option], parameters: Parameters, *, with_defaults: bool) -> dict[str, Setting]:
    settings = {}
    for option in options:
        printed = [parameters[label] for label in option.labels if label in parameters]
        if printed:
            settings[option.name] = option.read(printed[0].strip())
        elif with_defaults:
            settings[option.name] = option.read("")
    return settings


def inputs_of(parameters: Parameters) -> dict[str, TensorType]:
    """Names are separated by commas, and shapes by colons. The tool prints no types."""
    if not parameters.get("input shapes"):
        return {}
    shapes = parameters["input shapes"].replace(" ", "").split(":")
    names = parameters.get("input layers", "").split(",")
    if len(set(names)) != len(shapes) or len(names) != len(shapes) or not all(names):
        names = [str(index) for index in range(len(shapes))]
    inputs = {}
    for name, shape in zip(names, shapes, strict=True):
        sizes = [int(size) for size in shape.split(",")] if _SHAPE.fullmatch(shape) else None
        inputs[name.strip()] = TensorType(shape=sizes)
    return inputs


def settings_of_scenario(scenario: str) -> dict[str, Setting]:
    """What the name of one of the Firebase app's scenarios, or of a sweep's row, says."""
    if cpu := re.fullmatch(r"(?:cpu|xnnpack)_(\d{1,4})threads?(?:_fp16)?", scenario):
        return {"num_threads": int(cpu[1]), "delegates": None}
    if gpu := re.fullmatch(r"gpu_(default|fp16)(_with_serialization)?", scenario):
        settings: dict[str, Setting] = {"delegates": "gpu", "gpu_precision_loss_allowed": gpu[1] == "fp16"}
        if gpu[2]:
            settings["delegate_serialization"] = True
        return settings
    if scenario == "dsp_hexagon":
        return {"delegates": "hexagon"}
    if scenario.partition("_")[0] == "nnapi":
        return {"delegates": "nnapi"}
    return {}
