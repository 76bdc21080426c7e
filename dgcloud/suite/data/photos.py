"""A photo as a model's input: sized, normalised and laid out as the model takes it."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from dgcloud.errors import UsageError
from dgcloud.schema.tensors import Array
from dgcloud.suite.config.data_tables import InputTable
from dgcloud.suite.data import limits, shapes, values
from dgcloud.suite.data.photo_files import Size, check_pixels, read_photo
from dgcloud.suite.data.slot import Slot, check_takes_reals, from_reals

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
}


@dataclass(frozen=True)
class _Frame:
    """How an input holds a picture. An open width or height is None."""

    batch: list[int]
    channels: int
    channels_axis: int | None
    """Among the picture's own axes. None for a grey picture of two axes."""
    width: int | None
    height: int | None


class Photos:
    """Reads the photos of one input."""

    def __init__(self, slot: Slot, table: InputTable) -> None:
        self._slot, self._table = slot, table
        self._dtype = slot.dtype or "float32"
        self._frame = _frame_of(slot, table)
        self._check_settings()

    @property
    def copies(self) -> int:
        """How many times a photo is repeated to fill the batch."""
        return math.prod(self._frame.batch)

    def summary(self) -> str:
        """What becomes of each photo, since a wrong default gives wrong outputs and no error."""
        table, frame = self._table, self._frame
        if frame.width and frame.height:
            verb = {"crop": "resized and cropped", "stretch": "stretched", "pad": "resized and padded"}[table.fit]
            sizing = f"{verb} to {frame.width}x{frame.height}"
        elif frame.width or frame.height:
            sizing = "resized in proportion"
        else:
            sizing = "left at their own size (`shape` chooses another)"
        colours = "grey" if frame.channels == 1 else table.channel_order.upper()
        if self._takes_pixels:
            numbers = "pixel values"
        elif table.mean is None and table.std is None:
            numbers = f"from 0 to {table.pixel_max:g} (`mean` and `std` normalise them)"
        else:
            numbers = "normalised"
        return f"photos are {sizing}, as {colours}, {numbers}"

    def read(self, path: Path, label: str) -> Array:
        frame = self._frame
        image = read_photo(path, _MODES[frame.channels], label)
        size = self._size_for(image.size)
        limits.check_tensor(self._dtype, [*frame.batch, frame.channels, size[1], size[0]], label)
        image = self._averaged(image, size, label) if self._table.antialias else self._sampled(image, size)
        pixels = np.atleast_3d(np.asarray(image))
        if self._table.channel_order == "bgr" and frame.channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][: frame.channels]]
        numbers = self._in_models_units(pixels)
        numbers = numbers[..., 0] if frame.channels_axis is None else np.moveaxis(numbers, 2, frame.channels_axis)
        return np.broadcast_to(numbers, [*frame.batch, *numbers.shape])

    @property
    def _takes_pixels(self) -> bool:
        """An 8-bit input spans a picture's whole range, whatever real numbers it stands for."""
        if values.is_float(self._dtype) or self._table.model_fields_set & {"mean", "std", "pixel_max", "scale"}:
            return False
        return self._dtype in ("uint8", "int8") or self._slot.scale is None

    def _check_settings(self) -> None:
        table, frame, where = self._table, self._frame, self._slot.where
        for key, numbers in (("mean", table.mean), ("std", table.std)):
            if np.size(numbers or 0) not in (1, frame.channels):
                raise UsageError(
                    f"{where}: `{key}` has {np.size(numbers or 0)} numbers, "
                    f"but '{self._slot.name}' has {frame.channels} channel(s).",
                    "Give one for each channel, or one for all.",
                )
        if table.crop_fraction < 1 and not (frame.width and frame.height):
            raise UsageError(f"{where}: `crop_fraction` needs a width and a height to crop to.", "Add `shape`.")
        if not self._takes_pixels:
            check_takes_reals(self._slot, "or remove `mean`, `std` and `pixel_max` to pass the pixel values")

    def _size_for(self, own: Size) -> Size:
        width, height = self._frame.width, self._frame.height
        if width and height:
            return width, height
        if width:
            return width, max(1, round(own[1] * width / own[0]))
        if height:
            return max(1, round(own[0] * height / own[1])), height
        return own

    @property
    def _keeps_proportions(self) -> bool:
        return self._table.fit != "stretch" and bool(self._frame.width and self._frame.height)

    def _averaged(self, image: Image.Image, size: Size, label: str) -> Image.Image:
        """Rounds as torchvision's Resize and CenterCrop do, so that published accuracies hold."""
        table = self._table
        width, height = (math.floor(side / table.crop_fraction) for side in size)
        if self._keeps_proportions:
            is_wider = image.width * height > image.height * width
            if is_wider == (table.fit == "crop"):
                width = max(1, height * image.width // image.height)
            else:
                height = max(1, width * image.height // image.width)
        check_pixels((width, height), f"{label}, once resized,")
        image = image.resize((width, height), _FILTERS[table.interpolation])
        left, top = round((width - size[0]) / 2), round((height - size[1]) / 2)
        return image.crop((left, top, left + size[0], top + size[1]))  # What lies outside the image is black.

    def _sampled(self, image: Image.Image, size: Size) -> Image.Image:
        """Resizes without anti-aliasing.

        Pillow's `resize` always averages, but its transforms look only at the nearest pixels.
        """
        table = self._table
        width, height = image.width * table.crop_fraction, image.height * table.crop_fraction
        if self._keeps_proportions:
            choose = min if table.fit == "crop" else max
            step = choose(width / size[0], height / size[1])
            width, height = size[0] * step, size[1] * step
        left, top = (image.width - width) / 2, (image.height - height) / 2
        box = (left, top, left + width, top + height)
        return image.transform(size, Image.Transform.EXTENT, box, _FILTERS[table.interpolation])

    def _in_models_units(self, pixels: Array) -> Array:
        table = self._table
        if self._takes_pixels:
            return (pixels.astype(np.int16) - (128 if self._dtype == "int8" else 0)).astype(self._dtype)
        scaled = pixels.astype(np.float32) / np.float32(255 / table.pixel_max)
        mean, std = np.asarray(table.mean or 0, np.float32), np.asarray(table.std or 1, np.float32)
        return from_reals((scaled - mean) / std, self._slot)


def _frame_of(slot: Slot, table: InputTable) -> _Frame:
    if slot.shape is None:
        raise UsageError(
            f"{slot.where}: the model does not state the size of the photos that '{slot.name}' takes.",
            "Add its `shape`, such as [1, 3, 224, 224].",
        )
    sizes = [size if isinstance(size, int) else None for size in slot.shape]
    if len(sizes) == 2 and all(size is None or size > 1 for size in sizes) and slot.dtype != "bool":
        return _Frame([], 1, None, width=sizes[1], height=sizes[0])
    axis = _channels_axis(slot, table)
    picture = sizes[-3:]
    channels = picture.pop(axis) or 3
    return _Frame([size or 1 for size in sizes[:-3]], channels, axis, width=picture[1], height=picture[0])


def _channels_axis(slot: Slot, table: InputTable) -> int:
    """Finds the channels' axis: 0 or 2, among the last three."""
    pattern = slot.shape or []
    wanted = f"'{slot.name}' is {slot.dtype or 'of shape'} {shapes.written(pattern)}"
    ends = {0: pattern[-3], 2: pattern[-1]} if len(pattern) >= 3 else {}
    if table.layout:
        ends.pop(2 if table.layout == "nchw" else 0, None)
    possible = [axis for axis, size in ends.items() if size in _MODES or not isinstance(size, int)]
    if not possible or slot.dtype in ("bool", "string") or 0 in pattern:
        raise UsageError(
            f"{slot.where}: {wanted}, which is not a picture of 1, 3 or 4 channels"
            f"{f' as {table.layout.upper()}' if table.layout else ''}.",
            "Check that this is the right input. For any other arrangement, save the tensor with numpy.save.",
        )
    evident = [axis for axis in possible if ends[axis] in _MODES or "chan" in str(ends[axis]).lower()]
    coloured = [axis for axis in evident if ends[axis] == 3]
    for candidates in (possible, evident, coloured):
        if len(candidates) == 1:
            return candidates[0]
    raise UsageError(
        f"{slot.where}: {wanted}, which does not show where its channels are.", 'Add `layout = "nchw"` or `"nhwc"`.'
    )
