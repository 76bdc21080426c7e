"""The PyTorch half of models.py, which runs it as a script: PATH MAKER OPTIONS_AS_JSON."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch


class Network(torch.nn.Module):
    def __init__(self, layers, width, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.layers = layers
        self.weight = torch.nn.Parameter(torch.randn(width, width) / width**0.5, requires_grad=False)
        self.eval()

    def forward(self, x):
        for _ in range(self.layers):
            x = torch.tanh(torch.matmul(x, self.weight))
        return x


class Trainer(torch.nn.Module):
    def forward(self, data: torch.Tensor):
        return data + 1

    @torch.jit.export
    def train_step(self, data: torch.Tensor, learning_rate: float):
        return data * learning_rate


class Accumulator(torch.nn.Module):
    """Gives the sum of all its inputs so far."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 3))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 1


def _save(module, path, lite):
    (module._save_for_lite_interpreter if lite else module.save)(path)


def traced(path, lite, layers, width, seed):
    _save(torch.jit.trace(Network(layers, width, seed), torch.zeros(1, width)), path, lite)


def trainer(path, lite):
    _save(torch.jit.script(Trainer()), path, lite)


def accumulator(path):
    torch.jit.script(Accumulator()).save(path)


def executorch_accumulator(path):
    from executorch.exir import to_edge

    exported = torch.export.export(Accumulator(), (torch.zeros(1, 3),))
    Path(path).write_bytes(to_edge(exported).to_executorch().buffer)


def executorch(path, layers, width, seed):
    from executorch.exir import to_edge

    exported = torch.export.export(Network(layers, width, seed), (torch.zeros(1, width),))
    Path(path).write_bytes(to_edge(exported).to_executorch().buffer)


class Scaler(torch.nn.Module):
    def forward(self, x, factor: float, negate: bool):
        return -x * factor if negate else x * factor


def executorch_with_scalars(path):
    from executorch.exir import to_edge

    exported = torch.export.export(Scaler(), (torch.zeros(1, 4), 2.5, True))
    Path(path).write_bytes(to_edge(exported).to_executorch().buffer)


def executorch_with_weights(path):
    """A zip of two programs, each with a .ptd file: one for the runtime's own kernels, and one for XNNPACK."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
    from executorch.exir.passes.external_constants_pass import delegate_external_constants_pass_unlifted

    doubler = torch.nn.Linear(4, 4, bias=False).eval()
    doubler.weight.data = 2 * torch.eye(4)
    example = (torch.zeros(1, 4),)
    exported = torch.export.export(doubler, example)
    plain = to_edge(exported).to_executorch(ExecutorchBackendConfig(external_constants=True))
    tagged = torch.export.export(doubler, example).module()
    delegate_external_constants_pass_unlifted(module=tagged, gen_tag_fn=lambda node: "packed")
    lowered = to_edge_transform_and_lower(torch.export.export(tagged, example), partitioner=[XnnpackPartitioner()])
    with tempfile.TemporaryDirectory() as folder:
        for name, program in {"plain": plain, "xnnpack": lowered.to_executorch()}.items():
            Path(folder, f"{name}.pte").write_bytes(program.buffer)
            program.write_tensor_data_to_file(folder)
        shutil.move(shutil.make_archive(path, "zip", folder), path)


class Decoder(torch.nn.Module):
    """With the weights of decoders.py."""

    def __init__(self):
        super().__init__()
        dice = np.random.default_rng(0)
        for name, shape in {"embeddings": (200, 16), "places": (1200, 16), "head": (16, 200)}.items():
            self.register_buffer(name, torch.from_numpy(dice.standard_normal(shape).astype(np.float32)))
        self.register_buffer("cache", torch.zeros(1, 64, 1, 16))

    def forward(self, tokens, position):
        positions = position + torch.arange(tokens.shape[1])
        new = self.embeddings[tokens[0]] * self.places[positions]
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start < 64)
        torch.ops.llama.update_cache(new[None, :, None], self.cache, start)
        seen = (torch.arange(64) <= positions[-1:, None]).float()
        return torch.sin(seen @ self.cache.reshape(64, 16)) @ self.head


class RecurrentDecoder(Decoder):
    """Keeps only the sum."""

    def __init__(self):
        super().__init__()
        self.cache = torch.zeros(1, 16)

    def forward(self, tokens, position):
        positions = position + torch.arange(tokens.shape[1])
        self.cache.add_((self.embeddings[tokens[0]] * self.places[positions]).sum(0))
        return torch.sin(self.cache) @ self.head


def executorch_decoder(path, recurrent):
    from executorch.exir import to_edge
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  Registers the operators of `llama`.

    sample = torch.zeros(1, 3, dtype=torch.long), torch.zeros(1, dtype=torch.long)
    shapes = {1: torch.export.Dim("new", min=1, max=4)}, None
    exported = torch.export.export(RecurrentDecoder() if recurrent else Decoder(), sample, dynamic_shapes=shapes)
    metadata = {"get_max_seq_len": 4, "get_max_context_len": 64}
    Path(path).write_bytes(to_edge(exported, constant_methods=metadata).to_executorch().buffer)


if __name__ == "__main__":
    globals()[sys.argv[2]](sys.argv[1], **json.loads(sys.argv[3]))
