"""A script that writes FOLDER/full.pt, lite.pt, leaky copies, and PyTorch's own answer for them, x.npy and y.npy."""

import sys

import torch


class Methods(torch.nn.Module):
    kept: list[torch.Tensor]

    def __init__(self, kept_values=0):
        super().__init__()
        self.kept, self.kept_values = [], kept_values
        torch.manual_seed(0)
        self.weight = torch.nn.Parameter(torch.randn(4, 3, 3, 3), requires_grad=False)

    def forward(self, x: torch.Tensor):
        return torch.relu(torch.conv2d(x, self.weight))

    @torch.jit.export
    def channels_last(self, x: torch.Tensor):
        return x.contiguous(memory_format=torch.channels_last)

    @torch.jit.export
    def nested(self, x: torch.Tensor, rate: float, steps: int, negate: bool, tag: str):
        scaled = x * (-rate if negate else rate)
        return scaled, [x + steps, x.long()], {"z": x.double(), "a": x * 3}, steps + 1, rate / 2, tag + "!"

    @torch.jit.export
    def widen(self, x: torch.Tensor):
        return x.repeat([1 << 22])

    @torch.jit.export
    def hoard(self, x: torch.Tensor):
        if self.kept_values > 0:
            self.kept.append(torch.ones(self.kept_values))
        return x + x


if __name__ == "__main__":
    import numpy as np  # Only after torch, which needs the newer C++ library of the two.

    folder, module, x = sys.argv[1], torch.jit.script(Methods()), torch.randn(1, 3, 5, 6)
    module.save(f"{folder}/full.pt")
    module._save_for_lite_interpreter(f"{folder}/lite.pt")
    leaky = torch.jit.script(Methods(kept_values=32768))
    leaky.save(f"{folder}/full-leaky.pt")
    leaky._save_for_lite_interpreter(f"{folder}/lite-leaky.pt")
    np.save(f"{folder}/x.npy", x.numpy())
    np.save(f"{folder}/y.npy", module(x).numpy())
