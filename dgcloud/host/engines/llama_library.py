"""One build of llama.cpp, through ctypes. The harness's LlamaLibrary makes the same calls.

Its structs of parameters change from build to build, but their first fields never have. So they travel as values
that are larger than any of them, which every 64-bit calling convention allows.
"""

import ctypes
import os
import re
import sys
from contextlib import suppress
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from dgcloud.host.engines.llama_interface import FUNCTIONS, LOAD_ORDER, MOVED_REMEDY, folder_of
from dgcloud.host.errors import ModelError

_ERROR_LEVEL = 4
_CPU_DEVICE, _GPU_DEVICES = 0, (1, 2)
_Log = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)


class Opaque(ctypes.Structure):
    _fields_ = (("words", c_int32 * 256),)


class ModelParameters(ctypes.Structure):
    _fields_ = (
        ("devices", c_void_p),
        ("overrides", c_void_p),
        ("gpu_layers", c_int32),
        ("split_mode", c_int32),
        ("rest", c_int32 * 250),
    )


_TYPES: dict[str, tuple[Any, ...]] = {
    "ggml_backend_dev_backend_reg": (c_void_p, c_void_p),
    "ggml_backend_dev_count": (c_size_t,),
    "ggml_backend_dev_get": (c_void_p, c_size_t),
    "ggml_backend_dev_name": (c_char_p, c_void_p),
    "ggml_backend_dev_type": (c_int32, c_void_p),
    "ggml_backend_load_all_from_path": (None, c_char_p),
    "ggml_backend_reg_get_proc_address": (c_void_p, c_void_p, c_char_p),
    "ggml_threadpool_params_default": (Opaque, c_int32),
    "llama_attach_threadpool": (None, c_void_p, c_void_p, c_void_p),
    "llama_backend_init": (None,),
    "llama_batch_get_one": (Opaque, c_void_p, c_int32),
    "llama_context_default_params": (Opaque,),
    "llama_decode": (c_int32, c_void_p, Opaque),
    "llama_free": (None, c_void_p),
    "llama_get_logits_ith": (POINTER(c_float), c_void_p, c_int32),
    "llama_get_memory": (c_void_p, c_void_p),
    "llama_init_from_model": (c_void_p, c_void_p, Opaque),
    "llama_log_set": (None, _Log, c_void_p),
    "llama_memory_clear": (None, c_void_p, c_bool),
    "llama_memory_seq_rm": (c_bool, c_void_p, c_int32, c_int32, c_int32),
    "llama_model_default_params": (ModelParameters,),
    "llama_model_free": (None, c_void_p),
    "llama_model_get_vocab": (c_void_p, c_void_p),
    "llama_model_load_from_splits": (c_void_p, POINTER(c_char_p), c_size_t, ModelParameters),
    "llama_n_batch": (c_int32, c_void_p),
    "llama_n_ctx": (c_int32, c_void_p),
    "llama_n_threads": (c_int32, c_void_p),
    "llama_n_ubatch": (c_int32, c_void_p),
    "llama_set_n_threads": (None, c_void_p, c_int32, c_int32),
    "llama_synchronize": (None, c_void_p),
    "llama_vocab_n_tokens": (c_int32, c_void_p),
}
"""Each function's result, and then its arguments."""


class Device(NamedTuple):
    handle: int
    name: str
    kind: int

    @property
    def backend(self) -> str | None:
        """Which of dgcloud's back ends it is. BLAS is none: it only helps the CPU."""
        if self.kind == _CPU_DEVICE:
            return "cpu"
        if self.name.startswith("HTP"):
            return "npu"
        return "gpu" if self.kind in _GPU_DEVICES and self.name != "BLAS" else None


class LlamaLibrary:
    """Has each of `FUNCTIONS` as an attribute."""

    def __init__(self, digest: str) -> None:
        os.environ["GGML_NO_BACKTRACE"] = "1"  # Or an abort would start a debugger, whose output hides the cause.
        folder = folder_of(digest)
        self._libraries = _opened(folder)
        for name in FUNCTIONS:
            setattr(self, name, self.function(name, *_TYPES[name]))
        self.messages: list[tuple[int, bytes]] = []
        """What it has logged, with each message's level. Whoever reads them clears them first."""
        self._log = _Log(lambda level, text, _: self.messages.append((level, text)))
        self.llama_log_set(self._log, None)
        self.ggml_backend_load_all_from_path(os.fsencode(folder))
        self.llama_backend_init()
        variant = re.search(r"loaded CPU backend from .*ggml-cpu-(.+)\.\w+$", self.logged(), re.MULTILINE)
        self.cpu_variant = variant[1] if variant else None
        """The one that it chose, where the build has several."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    def function(self, name: str, result: Any, *arguments: Any) -> Any:
        for library in self._libraries:
            with suppress(AttributeError):
                function = library[name]
                function.restype, function.argtypes = result, arguments
                return function
        raise moved(f"it has no {name}")

    def logged(self) -> str:
        return b"".join(text for _, text in self.messages).decode(errors="replace")

    def first_error(self) -> str:
        """The later ones only say that the caller failed too."""
        errors = (text for level, text in self.messages if level == _ERROR_LEVEL)
        return next(errors, b"it gave no reason").decode(errors="replace").strip().rstrip(".")

    def device(self, backend: str) -> Device | None:
        """Returns the first of that back end."""
        for handle in map(self.ggml_backend_dev_get, range(self.ggml_backend_dev_count())):
            device = Device(handle, self.ggml_backend_dev_name(handle).decode(), self.ggml_backend_dev_type(handle))
            if device.backend == backend:
                return device
        return None

    def cpu_function(self, name: str, result: Any, *arguments: Any) -> Any:
        """Finds a function of the CPU's back end, which may be a library that llama.cpp opened itself."""
        cpu = self.device("cpu")
        registry = cpu and self.ggml_backend_dev_backend_reg(cpu.handle)
        address = registry and self.ggml_backend_reg_get_proc_address(registry, name.encode())
        if not address:
            raise moved(f"it has no {name}")
        return ctypes.CFUNCTYPE(result, *arguments)(address)


@cache
def library(digest: str) -> LlamaLibrary:
    return LlamaLibrary(digest)


def moved(how: str) -> ModelError:
    return ModelError(f"This build of llama.cpp has an interface that dgcloud does not know: {how}.", MOVED_REMEDY)


def _opened(folder: Path) -> list[ctypes.CDLL]:
    """Loads the build, and returns its libraries with the engine first."""
    try:
        names = (folder / LOAD_ORDER).read_text(encoding="utf-8").splitlines()
    except FileNotFoundError:
        raise ModelError(
            "The build of llama.cpp was removed from dgcloud's cache after the run was planned.",
            "Submit the run again.",
        ) from None
    libraries = []
    try:
        for name in names:
            if not (Path(name).is_absolute() and _is_loaded(Path(name).name)):
                libraries.append(ctypes.CDLL(str(folder / name)))
    except OSError as error:
        raise ModelError(
            f"This computer cannot load the `host` build of llama.cpp: {str(error).replace(f'{folder}{os.sep}', '')}.",
            "Name a build for this system and processor, and install what it needs.",
            host_only=True,
        ) from error
    return libraries[::-1]


def _is_loaded(name: str) -> bool:
    """A second C++ or OpenMP library beside the process's own would do harm."""
    if sys.platform != "linux":
        return False
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True
