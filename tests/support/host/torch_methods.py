"""Writes its models into the folder given. A script, because torch must be the first import."""

import sys
from pathlib import Path

import torch


class Methods(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x: torch.Tensor):
        return x + x

    @torch.jit.export
    def nested(self, x: torch.Tensor, scale: float, times: int, negate: bool, word: str = "none"):
        return {"b": [x * scale], "a": [x * times, -x if negate else x]}, len(word), word

    @torch.jit.export
    def count(self, x: torch.Tensor):
        self.calls.add_(1)
        return self.calls

    @torch.jit.export
    def overwrite(self, x: torch.Tensor):
        return x.add_(1)


class Learner(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    @torch.jit.export
    def train_step(self, x: torch.Tensor, rate: float):
        gradient = torch.autograd.grad([(self.weight * x).square().sum()], [self.weight])[0]
        assert gradient is not None
        return self.weight.detach().sub_(rate * gradient)


class Hoarder(torch.nn.Module):
    """Keeps `kept_values` more floats after each inference."""

    kept: list[torch.Tensor]

    def __init__(self, kept_values):
        super().__init__()
        self.kept, self.kept_values = [], kept_values

    def forward(self, x: torch.Tensor):
        if self.kept_values > 0:
            self.kept.append(torch.ones(self.kept_values))
        return x + x


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    methods = torch.jit.script(Methods())
    methods.save(str(folder / "full.pt"))
    methods._save_for_lite_interpreter(str(folder / "lite.ptl"))
    torch.jit.script(Learner()).save(str(folder / "learner.pt"))
    for name, kept_values in {"leaky": 32768, "tight": 0}.items():
        torch.jit.script(Hoarder(kept_values)).save(str(folder / f"{name}.pt"))
