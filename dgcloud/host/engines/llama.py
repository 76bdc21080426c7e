"""llama.cpp, for GGUF files."""

import ctypes
import os
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_bool, c_char_p, c_int32, c_void_p
from typing import Any

import numpy as np

from dgcloud.host.engines.decoder import Decoder
from dgcloud.host.engines.llama_library import Device, LlamaLibrary, library, moved
from dgcloud.host.engines.port import Engine, Feed, LoadRequest, Model, Output
from dgcloud.host.errors import ModelError, Unsupported
from dgcloud.host.signature import Signature
from dgcloud.runtimes import BackendName
from dgcloud.schema.generation import Generation, Graph, llama_positions
from dgcloud.schema.records import Backend
from dgcloud.schema.tensors import Array

_ALL_LAYERS = 999
_DEFAULT_LAYERS = (-1, 0, _ALL_LAYERS)
_SPLIT_BY_LAYER = 1
_LEAST_BATCH = 64
"""Some builds would round a batch up to this."""
_WEIGHT_BUFFER = re.compile(r"(\S+) model buffer size = +(?!0\.00 )\d")
_MAIN_MEMORY = re.compile(r"CPU.*|AMX|.*_Host")
_OFFLOADED = re.compile(r"offloaded (\d+)/(\d+) layers")
_UNKNOWN_ARCHITECTURE = re.compile(r"unknown model architecture: '(.*)'")


class LlamaCpp(Engine):
    title = "llama.cpp"
    version = ""

    def backends(self) -> list[BackendName]:
        return ["cpu", "gpu", "npu"]

    def use_build(self, digest: str) -> None:
        self.version = f"build-{digest}"
        self._library = library(digest)
        self._device = self._library.device(self.scenario.backend)
        if self._device is None:
            raise Unsupported(
                f"The `host` build of llama.cpp finds no {self.scenario.backend} on this computer.",
                "Name a build that has that back end, or run this scenario on a phone.",
            )

    def load(self, source: LoadRequest) -> Model:
        assert self._device
        return _Weights(self._library, source, self._device, self.scenario.num_threads)


class _Weights(Model):
    def __init__(self, llama: LlamaLibrary, source: LoadRequest, device: Device, threads: int | None) -> None:
        self.llama, self.threads, self.is_paired = llama, threads, source.paired
        self._device = device
        parameters = llama.llama_model_default_params()
        has_usual_numbers = parameters.gpu_layers in _DEFAULT_LAYERS and parameters.split_mode == _SPLIT_BY_LAYER
        if parameters.devices or parameters.overrides or not has_usual_numbers:
            raise moved("the first of a model's parameters have moved")
        # With no list of devices, a build that has a GPU would give it the prefill even of a model on the CPU.
        is_on_cpu = device.backend == "cpu"
        self._devices = (c_void_p * 2)(None if is_on_cpu else device.handle, None)
        parameters.devices = ctypes.addressof(self._devices)
        parameters.gpu_layers = 0 if is_on_cpu else _ALL_LAYERS
        paths = [os.fsencode(path) for path in (source.path, *source.companions)]
        llama.messages.clear()
        self.handle = llama.llama_model_load_from_splits((c_char_p * len(paths))(*paths), len(paths), parameters)
        if not self.handle:
            raise _load_error(llama.first_error())
        weakref.finalize(self, llama.llama_model_free, self.handle)
        self._log = llama.logged()

    def signature(self) -> Signature:
        raise NotImplementedError("A GGUF file describes itself.")

    def bind(self, feeds: Sequence[Feed]) -> Callable[[], Any]:
        raise NotImplementedError("A GGUF model only generates.")

    def read(self, result: Any) -> list[Output]:
        raise NotImplementedError("A GGUF model only generates.")

    def decoder(self, generation: Generation) -> Decoder:
        return _Context(self, generation)

    def tokenise(self, text: str, *, marked: bool) -> list[int]:
        arguments = (c_void_p, c_char_p, c_int32, c_void_p, c_int32, c_bool, c_bool)
        tokenise = self.llama.function("llama_tokenize", c_int32, *arguments)
        content, vocabulary = text.encode(), self.llama.llama_model_get_vocab(self.handle)
        count = -tokenise(vocabulary, content, len(content), None, 0, marked, True)
        ids = (c_int32 * count)()
        tokenise(vocabulary, content, len(content), ids, count, marked, True)
        return list(ids)

    def backend(self) -> Backend:
        """The log of the load says which buffers hold the weights."""
        device, buffers = self._device, _WEIGHT_BUFFER.findall(self._log)
        if device.backend == "cpu" or (buffers and all(map(_MAIN_MEMORY.fullmatch, buffers))):
            return Backend(observed="cpu", detail=self.llama.cpu_variant)
        offloaded = _OFFLOADED.search(self._log)
        if not (buffers and offloaded):
            return Backend()
        taken, total = map(int, offloaded.groups())
        return Backend(observed=device.backend, detail=device.name, delegated_nodes=taken, total_nodes=total)


class _Context(Decoder):
    def __init__(self, weights: _Weights, generation: Generation) -> None:
        llama = self._llama = weights.llama
        chunk = generation.prefill.width
        positions = llama_positions(generation.full_depth, chunk)
        wanted = [positions, max(chunk, _LEAST_BATCH), chunk]
        parameters = llama.llama_context_default_params()
        parameters.words[: len(wanted)] = wanted
        llama.messages.clear()
        context = self._context = llama.llama_init_from_model(weights.handle, parameters)
        if not context:
            raise ModelError(f"llama.cpp cannot make a context of {positions:,} positions: {llama.first_error()}.")
        pools: list[int] = []
        weakref.finalize(self, _free, weights, context, pools)
        threads = weights.threads or llama.llama_n_threads(context)
        llama.llama_set_n_threads(context, threads, threads)
        getters = (llama.llama_n_ctx, llama.llama_n_batch, llama.llama_n_ubatch, llama.llama_n_threads)
        given = [getter(context) for getter in getters]
        if given != [*wanted, threads]:
            raise moved(f"n_ctx, n_batch, n_ubatch and n_threads were set to {[*wanted, threads]}, and read {given}")
        if not weights.is_paired:  # A pool's threads spin after each call. Without one, each call starts its own.
            new_pool = llama.cpu_function("ggml_threadpool_new", c_void_p, c_void_p)
            pools.append(new_pool(ctypes.byref(llama.ggml_threadpool_params_default(threads))))
            llama.llama_attach_threadpool(context, pools[0], None)
        self._memory = llama.llama_get_memory(context)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights.handle))
        self._tokens = np.zeros(chunk, np.int32)
        self._tokens_address = self._tokens.ctypes.data

    def call(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        llama = self._llama
        (tokens,) = inputs.values()
        self._tokens[: tokens.size] = tokens
        llama.messages.clear()
        status = llama.llama_decode(self._context, llama.llama_batch_get_one(self._tokens_address, tokens.size))
        if status:
            raise ModelError(f"llama_decode returned {status}: {llama.first_error()}.")
        llama.llama_synchronize(self._context)  # An accelerator is still at work when the call returns.

    def logits(self) -> Array:
        logits = self._llama.llama_get_logits_ith(self._context, -1)
        if not logits:
            raise ModelError("The model gives no logits.", "Name a language model that generates text.")
        return np.frombuffer((ctypes.c_float * self._vocabulary).from_address(ctypes.addressof(logits.contents)), "f4")

    def rewind(self, depth: int) -> None:
        """A recurrent state cannot be cut back. It is emptied, so the loop sees other logits and starts afresh."""
        if depth == 0 or not self._llama.llama_memory_seq_rm(self._memory, 0, depth, -1):
            self.clear()

    def clear(self) -> bool:
        self._llama.llama_memory_clear(self._memory, True)
        return True


def _free(weights: _Weights, context: int, pools: Sequence[int]) -> None:
    """Taking `weights` keeps them alive for as long as the context."""
    weights.llama.llama_free(context)
    for pool in pools:
        weights.llama.cpu_function("ggml_threadpool_free", None, c_void_p)(pool)


def _load_error(complaint: str) -> ModelError:
    if unknown := _UNKNOWN_ARCHITECTURE.search(complaint):
        return ModelError(
            f"The `host` build of llama.cpp does not know the architecture '{unknown[1]}'.",
            "Name a newer build.",
            unknown_operator=True,
        )
    return ModelError(f"llama.cpp cannot load it: {complaint}.", "Convert it again, or name a newer build.")
