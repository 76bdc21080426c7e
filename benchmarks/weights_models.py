"""The public models of weights_variants.py, with real samples for each.

They are timm's ResNets, DINOv2, sentence encoders, PaddleOCR's as RapidOCR ships them, and Google's MediaPipe models.
The photos are scikit-image's.
"""

import copy
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch import nn
from torch.nn import functional

from benchmarks import accuracy_models
from tests.support import quantised

SENTENCES = [
    "The ferry leaves at six, so we should eat early.",
    "My phone gets hot whenever the camera is open.",
    "Interest rates rose again for the third month running.",
    "She planted tomatoes along the south wall.",
    "What a dull and badly acted film that was!",
    "Please send the signed contract by Friday.",
    "Owls hunt mostly at night, and fly in silence.",
    "The goalkeeper saved two penalties in the final.",
]
TOKENS = 16


@dataclass
class Original:
    path: Path
    samples: dict[str, np.ndarray]
    """By input: the samples, along a first axis of their own."""
    relatives: dict[str, Path] = field(default_factory=dict)
    """Sound variants that only its own framework or publisher can make."""


def pictures(height, width, darkest=0):
    """Six photos and their mirror images, as [12, 1, height, width, 3]."""
    photos = np.stack(accuracy_models.photos(height, width, darkest))
    return np.concatenate([photos, photos[:, :, :, ::-1]]).astype(np.float32)


def channels_first(samples):
    return np.ascontiguousarray(np.moveaxis(samples, -1, 2))


def mediapipe(folder, name, height, width, darkest=0, later=None):
    """`later` is another of MediaPipe's models with the same two ends, which was trained apart."""
    paths = [folder / f"{each}.tflite" for each in filter(None, (name, later))]
    for path in paths:
        path.write_bytes(quantised.mediapipe_model(path.stem))
    relatives = {"retrained by its publisher": paths[1]} if later else {}
    relatives["fp16 as published"] = folder / f"{name}-fp16.tflite"
    relatives["fp16 as published"].write_bytes(quantised.wheel_file("mediapipe==0.10.14", f"{name}.tflite"))
    return Original(paths[0], {"0": pictures(height, width, darkest)}, relatives)


def paddle(folder, name, height, width):
    path = accuracy_models.paddle_model(folder / f"{name}.onnx", name)
    return Original(path, {"x": channels_first(pictures(height, width, darkest=-1))})


def minilm(folder):
    def download(name):
        return Path(shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}"), folder / name))

    samples = tokenised("sentence-transformers/all-MiniLM-L6-v2")
    return Original(download("model.onnx"), samples, {"int8 as published": download("model_quantized.onnx")})


def tokenised(repository):
    from transformers import AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(repository)
    encoded = tokeniser(SENTENCES, padding="max_length", max_length=TOKENS, truncation=True)
    return {name: np.int64(values)[:, np.newaxis] for name, values in encoded.items()}


class Block(nn.Module):
    """A residual block, with timm's names. `layers` are each convolution's channels, window and stride."""

    def __init__(self, channels, layers):
        super().__init__()
        self.depth, self.downsample = len(layers), nn.Identity()
        stride = max(layer[2] for layer in layers)
        if stride > 1 or channels != layers[-1][0]:
            shortcut = nn.Conv2d(channels, layers[-1][0], 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(layers[-1][0]))
        for number, (outputs, window, step) in enumerate(layers, 1):
            setattr(self, f"conv{number}", nn.Conv2d(channels, outputs, window, step, window // 2, bias=False))
            setattr(self, f"bn{number}", nn.BatchNorm2d(outputs))
            channels = outputs

    def forward(self, x):
        inner = x
        for number in range(1, self.depth + 1):
            inner = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(inner))
            inner = functional.relu(inner) if number < self.depth else inner
        return functional.relu(inner + self.downsample(x))


class ResNet(nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.conv1, self.bn1, channels = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), 64
        for stage, count in enumerate({18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}[depth]):
            width, blocks = 64 << stage, []
            for place in range(count):
                stride = 2 if stage and not place else 1
                layers = [(width, 3, stride), (width, 3, 1)]
                if depth == 50:
                    layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
                blocks.append(Block(channels, layers))
                channels = layers[-1][0]
            setattr(self, f"layer{stage + 1}", nn.Sequential(*blocks))
        self.fc = nn.Linear(channels, 1000)

    def forward(self, x):
        x = functional.max_pool2d(functional.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class Ranked(nn.Module):
    """Gives the five best classes too."""

    def __init__(self, classifier):
        super().__init__()
        self.classifier = classifier

    def forward(self, x):
        logits = self.classifier(x)
        return logits, logits.topk(5).indices


class Encoder(nn.Module):
    def __init__(self, repository, names):
        from transformers import AutoModel

        super().__init__()
        self.model, self.names = AutoModel.from_pretrained(repository, attn_implementation="eager"), names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True))).last_hidden_state


def resnet(folder, depth):
    model = ResNet(depth)
    trained = accuracy_models.read_safetensors(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors"))
    model.load_state_dict({name: torch.tensor(values) for name, values in trained.items()}, strict=False)
    return from_torch(folder, Ranked(model), {"x": channels_first(2 * pictures(128, 128, darkest=-1))})


def dinov2(folder):
    samples = {"pixel_values": channels_first(2 * pictures(112, 112, darkest=-1))}
    return from_torch(folder, Encoder("facebook/dinov2-small", list(samples)), samples)


def text_encoder(folder, repository, later):
    """`later` has the same layers, and was trained apart."""
    samples = tokenised(repository)
    original = from_torch(folder, Encoder(repository, list(samples)), samples)
    retrained = export(Encoder(later, list(samples)), samples, folder / "later.onnx")
    original.relatives["retrained by another publisher"] = retrained
    return original


def e5(folder):
    return text_encoder(folder, "intfloat/e5-small-v2", later="sentence-transformers/all-MiniLM-L12-v2")


def from_torch(folder, model, samples):
    def exported(name, changed, **options):
        return export(changed, samples, folder / f"{name}.onnx", **options)

    relatives = {
        "fine-tuned for 3 steps": exported("tuned", tuned(model, samples, "")),
        "biases tuned for 3 steps": exported("biases", tuned(model, samples, "bias")),
        "exported without folding": exported("unfolded", model, do_constant_folding=False),
        "exported at opset 14": exported("opset14", model, opset_version=14),
    }
    return Original(exported("original", model), samples, relatives)


def export(model, samples, path, **options):
    example = tuple(torch.tensor(values[0]) for values in samples.values())
    outputs = ["logits", "classes"] if isinstance(model, Ranked) else ["hidden"]
    options = {"opset_version": 17, "input_names": list(samples), "output_names": outputs} | options
    torch.onnx.export(model.eval(), example, path, dynamo=False, **options)
    return path


def tuned(model, samples, suffix):
    """Takes three steps of AdamW towards random targets, with the parameters whose names end in `suffix`."""
    torch.manual_seed(0)
    model = copy.deepcopy(model).eval()
    batch = [torch.tensor(values[:4, 0]) for values in samples.values()]
    parameters = [values for name, values in model.named_parameters() if name.endswith(suffix)]
    optimiser = torch.optim.AdamW(parameters, lr=1e-3 if suffix else 2e-5)
    for _ in range(3):
        optimiser.zero_grad()
        output = model(*batch)
        output = output[0] if isinstance(output, tuple) else output
        functional.mse_loss(output, torch.randn_like(output)).backward()
        optimiser.step()
    return model
