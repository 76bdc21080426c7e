"""LiteRT's profiler, which only the C API of its CompiledModel reaches. That runs the same interpreter and kernels."""

import ctypes
import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ai_edge_litert
import numpy as np

from dgcloud.host.engines.tally import Call, Tally
from dgcloud.schema.plan import Scenario
from dgcloud.schema.records import Place
from dgcloud.schema.tensors import Array, string_bytes

# Earlier releases were not tried, and a function with other arguments would crash the process.
_OLDEST_RELEASE, _NEXT_MAJOR_RELEASE = (2, 1, 6), (3,)

_LIBRARY_FILES = {"darwin": "libLiteRt.dylib", "win32": "libLiteRt.dll"}
_CPU_ACCELERATOR = 1
_HOST_MEMORY = 1
_LOCK_FOR_WRITING = 1
_MAX_RANK = 8
_OPERATOR_EVENT = 2
_DELEGATE_EVENTS = (4, 8)
_CALLERS = ("WHILE", "IF", "CALL_ONCE", "STABLEHLO_WHILE", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")
_KEEP_PAYLOAD = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda payload: None)


class NoProfiler(Exception):
    """This release, or this model, cannot be profiled."""


class _TensorType(ctypes.Structure):
    _fields_ = (
        ("element_type", ctypes.c_int),
        ("rank", ctypes.c_uint32),  # The highest bit of its first byte would say that there are strides.
        ("dimensions", ctypes.c_int32 * _MAX_RANK),
        ("strides", ctypes.c_uint32 * _MAX_RANK),
    )


class _Event(ctypes.Structure):
    _fields_ = (
        ("tag", ctypes.c_char_p),
        ("kind", ctypes.c_int),
        ("start_us", ctypes.c_uint64),
        ("elapsed_us", ctypes.c_uint64),
        ("memory", ctypes.c_size_t * 6),
        ("index", ctypes.c_uint64),
        ("subgraph", ctypes.c_uint64),
        ("source", ctypes.c_int),
    )


@dataclass
class _Timed:
    op_type: str
    subgraph: int
    index: int
    in_delegate: bool
    own_us: int


class Profiler:
    """One graph of a model, loaded to be profiled. Tensors are known by their index in that graph."""

    def __init__(self, path: Path, signature_key: str | None, scenario: Scenario, closing: ExitStack) -> None:
        """`signature_key` is None for a model that has no signatures. `closing` frees what is made here."""
        self._library = _library()
        self._closing = closing
        self._refuses_xnnpack = scenario.backend == "cpu"
        self._shapes: dict[int, tuple[int, ...]] = {}
        # The options point into these until they are destroyed.
        self._payloads: list[object] = []
        closing.callback(self._payloads.clear)
        self._environment = self._create(closing, "Environment", 0, None)
        model = self._get("LiteRtCreateModelFromFile", self._environment, os.fsencode(path))
        closing.callback(self._library.LiteRtDestroyModel, model)
        self._signature_index, signature = self._find_signature(model, signature_key)
        self._inputs = self._tensors(signature, "Input")
        self._outputs = self._tensors(signature, "Output")
        self._compiled = self._create(closing, "CompiledModel", self._environment, model, self._options(scenario))
        self._profiler = self._get("LiteRtCompiledModelGetProfiler", self._compiled)

    def run(self, inputs: Mapping[int, Array], outputs: Mapping[int, Array], tally: Tally) -> None:
        """`outputs` are those of an earlier run on the same inputs, and give the sizes of the buffers."""
        self._resize(inputs)
        with ExitStack() as buffers:
            given = [self._buffer(buffers, tensor, inputs[index]) for index, tensor in self._inputs]
            taken = [self._buffer(buffers, tensor, outputs[index]) for index, tensor in self._outputs]
            self._call("LiteRtStartProfiler", self._profiler)
            self._call("LiteRtRunCompiledModel", self._compiled, self._signature_index, *_list(given), *_list(taken))
            self._call("LiteRtStopProfiler", self._profiler)
        count = ctypes.c_int()
        self._call("LiteRtGetNumProfilerEvents", self._profiler, ctypes.byref(count))
        events = (_Event * count.value)()
        self._call("LiteRtGetProfilerEvents", self._profiler, count, events)
        operators = _timed_operators(list(events))
        if self._refuses_xnnpack and any(timed.in_delegate for timed in operators):
            raise NoProfiler("CompiledModel used XNNPACK, which the scenario refuses.")
        _add_inference(operators, tally)

    def _options(self, scenario: Scenario) -> ctypes.c_void_p:
        options = self._create(self._closing, "Options")
        self._call("LiteRtSetOptionsHardwareAccelerators", options, _CPU_ACCELERATOR)
        cpu = f"num_threads = {scenario.num_threads or 1}\n"
        if self._refuses_xnnpack:
            cpu += 'kernel_mode = "builtin"\n'
        # The CPU's options were called `xnnpack` at first. A release ignores the name that it does not know.
        tables = {b"runtime_options_string": "enable_profiling = true\n", b"cpu_options": cpu, b"xnnpack": cpu}
        for name, toml in tables.items():
            payload = ctypes.create_string_buffer(toml.encode())
            self._payloads.append(payload)
            opaque = self._get("LiteRtCreateOpaqueOptions", name, payload, _KEEP_PAYLOAD)
            self._call("LiteRtAddOpaqueOptions", options, opaque)
        return options

    def _find_signature(self, model: ctypes.c_void_p, key: str | None) -> tuple[ctypes.c_size_t, ctypes.c_void_p]:
        for position in range(self._get("LiteRtGetNumModelSignatures", model).value or 0):
            signature = self._get("LiteRtGetModelSignature", model, ctypes.c_size_t(position))
            if key is None or ctypes.string_at(self._get("LiteRtGetSignatureKey", signature)) == key.encode():
                return ctypes.c_size_t(position), signature
        raise NoProfiler(f"There is no signature {key}.")

    def _tensors(self, signature: ctypes.c_void_p, end: str) -> list[tuple[int, ctypes.c_void_p]]:
        tensors = []
        for position in range(self._get(f"LiteRtGetNumSignature{end}s", signature).value or 0):
            tensor = self._get(f"LiteRtGetSignature{end}TensorByIndex", signature, ctypes.c_size_t(position))
            index = ctypes.c_uint32()
            self._call("LiteRtGetTensorIndex", tensor, ctypes.byref(index))
            tensors.append((index.value, tensor))
        return tensors

    def _resize(self, inputs: Mapping[int, Array]) -> None:
        for position, (index, _) in enumerate(self._inputs):
            shape = inputs[index].shape
            if shape and shape != self._shapes.get(index):
                sizes = (ctypes.c_int * len(shape))(*shape)
                where = (self._compiled, self._signature_index, ctypes.c_size_t(position))
                self._call("LiteRtCompiledModelResizeInputTensorNonStrict", *where, sizes, ctypes.c_size_t(len(shape)))
                self._shapes[index] = shape

    def _buffer(self, closing: ExitStack, tensor: ctypes.c_void_p, array: Array) -> ctypes.c_void_p:
        if array.ndim > _MAX_RANK:
            raise NoProfiler(f"A tensor has {array.ndim} dimensions.")
        kind = _TensorType()
        self._call("LiteRtGetRankedTensorType", tensor, ctypes.byref(kind))
        kind.rank = array.ndim
        kind.dimensions[: array.ndim] = array.shape
        content = _content(array)
        size = ctypes.c_size_t(len(content))
        buffer = self._get("LiteRtCreateManagedTensorBuffer", self._environment, _HOST_MEMORY, ctypes.byref(kind), size)
        closing.callback(self._library.LiteRtDestroyTensorBuffer, buffer)
        address = ctypes.c_void_p()
        self._call("LiteRtLockTensorBuffer", buffer, ctypes.byref(address), _LOCK_FOR_WRITING)
        ctypes.memmove(address, content, len(content))
        self._call("LiteRtUnlockTensorBuffer", buffer)
        return buffer

    def _create(self, closing: ExitStack, kind: str, *arguments: Any) -> ctypes.c_void_p:
        made = self._get(f"LiteRtCreate{kind}", *arguments)
        closing.callback(self._library[f"LiteRtDestroy{kind}"], made)
        return made

    def _get(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        """Calls a function whose last argument receives a pointer or a size."""
        answer = ctypes.c_void_p()
        self._call(function, *arguments, ctypes.byref(answer))
        return answer

    def _call(self, function: str, *arguments: Any) -> None:
        if not hasattr(self._library, function):
            raise NoProfiler(f"The library has no {function}.")
        if status := getattr(self._library, function)(*arguments):
            raise NoProfiler(f"{function} gave the status {status}.")


def _library() -> ctypes.CDLL:
    release = tuple(int(number) for number in re.findall(r"\d+", ai_edge_litert.__version__)[:3])
    if not _OLDEST_RELEASE <= release < _NEXT_MAJOR_RELEASE:
        raise NoProfiler(f"The C API of ai-edge-litert {ai_edge_litert.__version__} is unknown.")
    path = Path(ai_edge_litert.__file__).with_name(_LIBRARY_FILES.get(sys.platform, "libLiteRt.so"))
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise NoProfiler(str(error)) from error


def _list(buffers: Sequence[ctypes.c_void_p]) -> tuple[ctypes.c_size_t, Any]:
    return ctypes.c_size_t(len(buffers)), (ctypes.c_void_p * len(buffers))(*buffers)


def _content(array: Array) -> bytes:
    """Strings are packed as their count, the offset of each and of the end, and then the text."""
    if array.dtype.kind not in "OSU":
        return array.tobytes()
    strings = [string_bytes(text) for text in array.flat]
    offsets = 4 * (len(strings) + 2) + np.cumsum([0, *map(len, strings)])
    return np.array([len(strings), *offsets], np.int32).tobytes() + b"".join(strings)


def _timed_operators(events: Sequence[_Event]) -> list[_Timed]:
    """An operator such as WHILE comes before those of the graphs that it runs, and its time includes theirs."""
    operators = []
    callers: list[_Timed] = []
    for event in events:
        if event.kind != _OPERATOR_EVENT and event.kind not in _DELEGATE_EVENTS:
            continue
        op_type = event.tag.decode(errors="replace")
        timed = _Timed(op_type, event.subgraph, event.index, event.kind != _OPERATOR_EVENT, event.elapsed_us)
        while any(caller.subgraph == timed.subgraph for caller in callers):
            callers.pop()
        if callers:
            callers[-1].own_us -= event.elapsed_us
        if op_type in _CALLERS:
            callers.append(timed)
        operators.append(timed)
    return operators


def _add_inference(operators: Sequence[_Timed], tally: Tally) -> None:
    repeats: Counter[tuple[str, int, int]] = Counter()
    for timed in operators:
        key = (timed.op_type, timed.subgraph, timed.index)
        # Each partition numbers its operators from zero. Only the entry graph is sure to run each of them once.
        if timed.in_delegate and timed.subgraph == operators[0].subgraph:
            repeats[key] += 1
        provider = "XNNPACK" if timed.in_delegate or "XNNPack" in timed.op_type else "CPU"
        place = Place(subgraph=timed.subgraph, node=None if timed.in_delegate else timed.index)
        call = Call(f"{timed.op_type} #{timed.index}", timed.op_type, provider, 1000 * timed.own_us, place)
        tally.add((key, repeats[key]), call)
    tally.end_inference()
