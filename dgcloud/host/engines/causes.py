"""A runtime's complaint, often pages of C++ paths and tracebacks, as one cause and one remedy."""

import re
from dataclasses import dataclass

from dgcloud.host.errors import ModelError

_MAX_CHARS = 400
_EXPORT_AGAIN = "Copy or export the model again."
_OWN_BUILD = "Export the model without it, or give phones a build of the runtime that has it (`aar` under [runtimes])."


@dataclass(frozen=True)
class _Known:
    pattern: str
    cause: str
    """Formatted with the groups that matched."""
    remedy: str
    host_only: bool = False
    unknown_operator: bool = False


_KNOWN = [
    _Known(
        r"\(Flex(\w+)\) failed to prepare",
        "The model uses the TensorFlow operator '{0}' (Flex{0}), which needs the Flex delegate.",
        "Convert it with built-in operators only, or give phones tensorflow-lite-select-tf-ops "
        "(`libraries` under [runtimes]).",
        unknown_operator=True,
    ),
    _Known(
        r"(__torch__\.torch\.classes\.(?:xnnpack|vulkan|metal)\.\w+|(?:vulkan_|metal_)?prepack(?:ed)?::\w+)",
        "This computer's PyTorch lacks '{0}', which optimize_for_mobile put in the model.",
        "Run it on a phone.",
        host_only=True,
    ),
    _Known(
        r"Backend (\w+) is not (?:registered|available)|Init failed for backend ((?!Xnnpack)\w+)",
        "The model was exported for {0}, which this computer cannot run.",
        "Run it on a phone.",
        host_only=True,
    ),
    _Known(
        r"(?:com\.microsoft\.extensions|ai\.onnx\.contrib):(\w+)\(-?\d+\) is not a registered function/op",
        "The operator '{0}' belongs to onnxruntime-extensions, which is missing or too old on this computer.",
        "Run `pip install --upgrade onnxruntime-extensions`; dgcloud then registers it by itself.",
        unknown_operator=True,
    ),
    _Known(
        r"external_data_map is null",
        "No .ptd file beside the model holds its weights.",
        "Put the .ptd file that was exported with it in the same folder.",
    ),
    _Known(
        r"unresolved custom op: (Landmarks2TransformMatrix|RoIToTransformMatrix|TransformLandmarks|Resampler"
        r"|TransformTensorBilinear)\b",
        "The runtime does not know the operator '{0}', which is MediaPipe's own.",
        _OWN_BUILD,
        unknown_operator=True,
    ),
    _Known(
        r"unresolved custom op: (\S+?)\.?(?:\s|$)"
        r"|Didn't find op for builtin opcode '(\w+)'"
        r"|No Op registered for (\S+)"
        r"|(\S+?)\(-?\d+\) is not a registered function/op"
        r"|Unknown builtin op: (\S+?)\.?(?:\s|$)"
        r"|Following ops cannot be found: \[([^\]]+)\]"
        r"|Missing operator: \[\d+\] (\S+)",
        "The runtime does not know the operator '{0}'.",
        _OWN_BUILD,
        unknown_operator=True,
    ),
    _Known(
        r"Could not find an implementation for (\S+) node",
        "The runtime has no kernel for the operator '{0}' with these types.",
        _OWN_BUILD,
        unknown_operator=True,
    ),
    _Known(
        r'External data path does not exist: "(?:[^"]*[/\\])?([^"]+)"'
        r"|No such file or directory \[(?:[^]]*/)?([^]]+)\]",
        "The model's external data, '{0}', is missing.",
        "Keep the data files beside the model, under the names that they were exported with.",
    ),
    _Known(
        r"(?is)external.*?(?:out of bounds|can not be read in full)",
        "A file of the model's external data is cut off.",
        _EXPORT_AGAIN,
    ),
    _Known(
        r"Unsupported model IR version: (\d+)",
        "The model's ONNX IR version, {0}, is newer than the runtime reads.",
        "Export it with a lower `ir_version`, or upgrade onnxruntime.",
    ),
    _Known(
        r"Opset (\d+) is under development",
        "The model's ONNX opset, {0}, is newer than the runtime supports.",
        "Export it with a lower opset, or upgrade onnxruntime.",
    ),
    _Known(
        r"The (\d+)-th input of method should have the same value as the input_evalue, but got (\S+) and (\S+)",
        "The scalar input_{0} must keep the value that it had at export, but the runtime found {1} and {2}.",
        "Give it the value that the model was exported with.",
    ),
    _Known(
        r"backend constraint mismatch\. Model requires one of \[([^\]]*)\]",
        "The model needs the {0} back end, and LiteRT-LM runs only on the CPU on this computer.",
        "Run it on a phone, under a scenario for that back end.",
        host_only=True,
    ),
    _Known(
        r"failed locating file bytecode\.pkl",
        "This is a full TorchScript file, which the lite interpreter cannot load.",
        'Export it with `_save_for_lite_interpreter`, or set `runtime = "pytorch"`.',
    ),
    _Known(
        r"failed locating file constants\.pkl",
        "This is a PyTorch checkpoint, not a TorchScript model.",
        "Export the model with `torch.jit.script` or `torch.jit.trace`, and its `save` method.",
    ),
    _Known(
        r"(?i)protobuf parsing failed|no graph was found|model verification failed|does not have a graph"
        r"|not a valid flatbuffer|model provided has model identifier|could not build model"
        r"|PytorchStreamReader failed reading|truncated or corrupt|File size is too small|size_ \d+, or overflow",
        "The model's file is cut off or damaged.",
        _EXPORT_AGAIN,
    ),
]

_NOISE = re.compile(
    r"\x1b\[[\d;]*m"  # colours
    r"|\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Load model from .*? failed:|Non-zero status code returned |Name:'' |Status Message: "
    r"|\S+\.(?:cc|cpp|h):\d+ .*?\)(?: const)?(?: \[with [^\]]*\])? (?=[^()]*(?:was false|[A-Z]))"  # a C++ signature
    r"|\[?\S+\.(?:cc|cpp|h):\d+\]? "
    r"|^RuntimeError: "
    r'| at "[^"]+":\d+, please report a bug to PyTorch|\s*(?s:Exception raised from .*)'
)


def explain(message: str, *, has_inputs: bool = True) -> ModelError:
    """Without inputs, the model was only being opened, so they cannot be the cause."""
    for known in _KNOWN:
        if found := re.search(known.pattern, message):
            return ModelError(
                known.cause.format(*filter(None, found.groups())),
                known.remedy,
                host_only=known.host_only,
                unknown_operator=known.unknown_operator,
            )
    if not has_inputs:
        return ModelError(
            f"This computer's runtime could not load the model: {_gist(message)}",
            "Export it again with the runtime's release that is installed here. If only the phones' release can "
            "load it, set `preflight = false` on the model, and list its `inputs` in the configuration.",
        )
    return ModelError(
        f"The runtime failed: {_gist(message)}", "Check the model, and the shapes and values of its inputs."
    )


def _gist(message: str) -> str:
    if "Traceback of TorchScript" in message:
        # As in Python, the cause follows the last frame.
        message = message.rpartition("<--- HERE")[2]
    text = " ".join(_NOISE.sub("", message.strip()).split())
    return f"{text.rstrip('.')}." if len(text) <= _MAX_CHARS else f"{text[:_MAX_CHARS]}..."
