"""The weights test, on tensors in memory: every edit under every way of storing the two sides."""

import ml_dtypes
import numpy as np
import pytest

from dgcloud.suite.models.graphs.constants import in_memory
from dgcloud.suite.models.graphs.training import compare_weights
from dgcloud.suite.models.graphs.weights import Weight, Weights


def is_trained(baseline, candidate):
    return compare_weights(baseline, candidate) == "trained"


def noise(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def network(seed=0):
    shapes = {"conv": (24, 16, 3, 3), "q": (64, 64), "k": (64, 64), "v": (64, 64), "head": (200, 96)}
    shapes |= {"conv_bias": (24,), "q_bias": (64,), "k_bias": (64,), "v_bias": (64,), "head_bias": (200,)}
    return {name: noise(shape, [seed, place]) / 20 for place, (name, shape) in enumerate(shapes.items())}


def integers(array, top, *, per):
    """Quantises it with a scale for the whole `tensor`, for each `row`, or for each `block` of 32."""
    rows = array.reshape(len(array), -1)
    is_blocked = per == "block" and array.ndim == 2 and rows.shape[1] % 32 == 0
    groups = rows.reshape(-1, 32) if is_blocked else rows.reshape(1, -1) if per == "tensor" else rows
    scales = np.abs(groups).max(axis=1, keepdims=True).clip(min=1e-9) / top
    codes = in_memory(np.rint(groups / scales).astype(np.int8).reshape(array.shape))
    return codes.quantised(in_memory(scales), None, *((1, 32) if is_blocked else (0, 0)))


STORAGE = {
    "float32": in_memory,
    "float16": lambda array: in_memory(array.astype(np.float16)),
    "bfloat16, widened": lambda array: in_memory(array.astype(ml_dtypes.bfloat16).astype(np.float32)),
    "int8": lambda array: integers(array, 127, per="row"),
    "int8 by tensor": lambda array: integers(array, 127, per="tensor"),
    "int4": lambda array: integers(array, 7, per="block"),
}
STORED_PAIRS = [
    *(("float32", name) for name in STORAGE),
    *((name, name) for name in ("float16", "int8", "int4")),
    ("int8", "float32"),
    ("float16", "int8"),
    ("int8", "int4"),
]


def stored(tensors, storage="float32"):
    return Weights(
        [
            Weight(STORAGE[storage](array), "kernel") if array.ndim > 1 else Weight(in_memory(array), "bias")
            for array in tensors.values()
        ]
    )


def edited(name, edit):
    return lambda tensors: tensors | {name: np.ascontiguousarray(edit(tensors[name]), np.float32)}


def without(*names):
    return lambda tensors: {name: array for name, array in tensors.items() if name not in names}


def fused(tensors):
    joined = {"qkv": np.concatenate([tensors["q"] / 8, tensors["k"], tensors["v"]]).T.copy()}
    joined["qkv_bias"] = np.concatenate([tensors["q_bias"] / 8, tensors["k_bias"], tensors["v_bias"]])
    return without("q", "k", "v", "q_bias", "k_bias", "v_bias")(tensors) | joined


def shuffled_classes(tensors):
    order = np.random.default_rng(0).permutation(200)
    return tensors | {"head": tensors["head"][order], "head_bias": tensors["head_bias"][order]}


def gains(*shape):
    return np.exp(noise(shape, len(shape) + shape[0]) / 2)


def sines(rows, columns):
    return np.sin(np.arange(rows)[:, np.newaxis] / 1000 ** (np.arange(columns) / columns)).astype(np.float32)


CONVERSIONS = {
    "nothing": dict,
    "other order": lambda tensors: dict(reversed(tensors.items())),
    "channels last": edited("conv", lambda kernel: kernel.transpose(0, 2, 3, 1)),
    "transposed": edited("q", np.transpose),
    "reshaped, not transposed": edited("head", lambda kernel: kernel.reshape(96, 200)),
    "heads apart": edited("q", lambda kernel: kernel.reshape(64, 4, 16).transpose(1, 0, 2)),
    "window flipped": edited("conv", lambda kernel: kernel[:, :, ::-1, ::-1]),
    "classes shuffled": shuffled_classes,
    "two classes swapped": edited("head", lambda kernel: kernel[[0, 150, *range(2, 150), 1, *range(151, 200)]]),
    "columns shuffled": edited("head", lambda kernel: kernel[:, np.random.default_rng(0).permutation(96)]),
    "classes cut off": lambda tensors: tensors | {"head": tensors["head"][50:], "head_bias": tensors["head_bias"][50:]},
    "zeroed": edited("k", np.zeros_like),
    "half zeroed": edited("head", lambda kernel: kernel * (np.arange(200) < 100)[:, np.newaxis]),
    "rescaled": edited("v", lambda kernel: -3 * kernel),
    "channels rescaled": edited("conv", lambda kernel: kernel * gains(24, 1, 1, 1)),
    "rows and columns rescaled": edited("head", lambda kernel: kernel * gains(200, 1) * gains(96)),
    "shifted": edited("q", lambda kernel: kernel + 0.1),
    "bias negated": edited("head_bias", np.negative),
    "layers swapped": lambda tensors: tensors | {"q": tensors["k"], "k": tensors["q"]},
    "layer dropped": without("k", "k_bias"),
    "layer repeated": lambda tensors: tensors | {"again": tensors["v"]},
    "fused": fused,
    "table of sines added": lambda tensors: tensors | {"places": sines(128, 64)},
    "mask added": lambda tensors: tensors | {"mask": np.tril(np.ones((64, 64), np.float32))},
}


def moved(share):
    return lambda tensors: {name: each + share * each.std() * noise(each.shape, 7) for name, each in tensors.items()}


TRAININGS = {
    "another seed": lambda tensors: network(seed=1),
    "fine-tuned": moved(0.5),
    "new head": edited("head", lambda kernel: noise(kernel.shape, 9) / 10),
    "smaller head": lambda tensors: tensors | {"head": noise((10, 96), 9) / 20, "head_bias": np.zeros(10, np.float32)},
    "layer added": lambda tensors: tensors | {"more": noise((64, 64), 9) / 10},
}
LIGHT_TRAININGS = {
    "fine-tuned": moved(0.05),
    "bias only": edited("head_bias", lambda bias: bias + noise(200, 9) / 1000),
    "low rank": edited("q", lambda kernel: kernel + noise((64, 2), 8) @ noise((2, 64), 9) / 400),
    "one class": edited("head", lambda kernel: np.insert(kernel[:-1], 199, noise(96, 9) / 20, axis=0)),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_no_conversion_is_taken_for_training(conversion):
    after = CONVERSIONS[conversion](network())
    taken = [pair for pair in STORED_PAIRS if is_trained(stored(network(), pair[0]), stored(after, pair[1]))]
    assert taken == []


@pytest.mark.parametrize(
    ("conversion", "expected"),
    [
        *((name, "untrained") for name in ("channels last", "heads apart", "fused", "channels rescaled")),
        *(
            (name, "rearranged")
            for name in ("classes shuffled", "reshaped, not transposed", "window flipped", "zeroed")
        ),
    ],
)
def test_a_kernel_whose_values_moved_or_vanished_is_pointed_out(conversion, expected):
    assert compare_weights(stored(network()), stored(CONVERSIONS[conversion](network()), "int8")) == expected


@pytest.mark.parametrize("training", TRAININGS)
def test_training_shows_through_any_conversion(training):
    after = TRAININGS[training](network())
    missed = [pair for pair in STORED_PAIRS if not is_trained(stored(network(), pair[0]), stored(after, pair[1]))]
    assert missed == []


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("training", LIGHT_TRAININGS)
def test_light_training_shows_between_models_of_one_precision(training, storage):
    assert is_trained(stored(network(), storage), stored(LIGHT_TRAININGS[training](network()), storage))


def test_a_single_small_step_shows_in_float32():
    assert is_trained(stored(network()), stored(moved(1e-4)(network())))


@pytest.mark.parametrize("shape", [(2, 2), (3, 1), (4, 4), (1, 8), (8, 2), (2, 1, 3, 3)])
def test_a_tiny_model_with_other_weights_is_trained(shape):
    models = [stored({"kernel": noise(shape, seed)}) for seed in range(30)]
    assert all(is_trained(models[0], model) for model in models[1:])


def test_a_bias_that_was_constant_is_trained_once_it_varies():
    before = network() | {"head_bias": np.zeros(200, np.float32)}
    assert is_trained(stored(before), stored(network()))


def test_fused_layers_may_be_split_again():
    assert not is_trained(stored(fused(network())), stored(network()))


@pytest.mark.parametrize("storage", ["float32", "float16", "int8"])
def test_values_in_any_order_are_not_trained(storage):
    shuffled = edited("head", lambda kernel: np.random.default_rng(0).permutation(kernel.ravel()).reshape(200, 96))
    assert not is_trained(stored(network()), stored(shuffled(network()), storage))


@pytest.mark.parametrize("epsilon", [1e-5, 0.1], ids=["sound", "broken"])
def test_a_batch_norm_may_be_folded_or_unfolded(epsilon):
    tensors = network()
    norm = {"gain": noise(24, 1), "shift": noise(24, 2), "mean": noise(24, 3), "variance": gains(24)}
    scale = norm["gain"] / np.sqrt(norm["variance"] + epsilon)
    bias = norm["shift"] + (tensors["conv_bias"] - norm["mean"]) * scale
    folded = tensors | {"conv": tensors["conv"] * scale.reshape(-1, 1, 1, 1), "conv_bias": bias}
    assert not is_trained(stored(tensors | norm), stored(folded))
    assert not is_trained(stored(folded), stored(tensors | norm))
    assert is_trained(stored(tensors), stored(folded))  # With nothing folded away, the norm itself was tuned.


@pytest.mark.parametrize("baseline", ["float32", "int8"])
@pytest.mark.parametrize("fault", ["zero point", "unsigned", "scales shuffled", "codes transposed"])
def test_a_faulty_quantisation_is_not_trained(fault, baseline):
    sound = STORAGE["int8"](network()["q"])
    codes, scales, zero_points = sound.whole().reshape(64, 64).astype(np.int8), sound.units.scales.whole(), None
    if fault == "zero point":
        zero_points = in_memory(np.arange(64))
    codes = {"unsigned": codes.view(np.uint8), "codes transposed": codes.T}.get(fault, codes)
    scales = scales[::-1] if fault == "scales shuffled" else scales
    after = stored(network(), "int8")
    after.tensors[1] = Weight(in_memory(codes).quantised(in_memory(scales), zero_points), "kernel")
    assert not is_trained(stored(network(), baseline), after)


@pytest.mark.parametrize("storage", ["float32", "float16"])
@pytest.mark.parametrize("axis", [None, 1])
def test_a_kernel_that_overflowed_int8_on_its_way_back_to_floats_is_not_trained(storage, axis):
    def overflowed(kernel):
        steps = np.abs(kernel).max(axis=axis, keepdims=True) / 200
        return (np.round(kernel / steps).astype(np.int32).astype(np.int8) * steps).astype(np.float32)

    assert not is_trained(stored(network(), storage), stored(edited("q", overflowed)(network()), storage))


def test_of_a_large_tensor_only_a_sample_is_read():
    counts = []
    large = in_memory(noise((4096, 1024), 0))

    def read(places):
        counts.append(places.size)
        return large.read(places)

    counted = Weights([Weight(type(large)(large.shape, large.dtype, read), "kernel")])
    assert not is_trained(counted, counted)
    assert sum(counts) < large.size / 50
