import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.support import models
from tests.support.suite.samples import entry

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)


def quarters(size=8):
    """Red and green above, blue and white below."""
    corners = np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8)
    return corners.repeat(size // 2, 0).repeat(size // 2, 1)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


@pytest.fixture
def fed(project, plan):
    """What an input of that type and shape gets from a photo, with more `keys` in its table."""

    def call(image, shape, dtype="uint8", keys="", name="a.png", flags=(), **save):
        models.onnx_identity(project / "m.onnx", dtype, shape)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(project / name, **save)
        toml = entry(f"inputs.x.file = '{name}'", *(f"inputs.x.{key}" for key in keys.split("; ") if key))
        return plan(toml=toml, for_phones=False, shapes=flags).input()

    return call


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.bmp", "A.JPG"])
def test_each_format_is_decoded(fed, name):
    got = fed(quarters(16), [1, 16, 16, 3], name=name, lossless=True, quality=100, subsampling=0)
    assert np.abs(got[0].astype(int) - quarters(16)).max() <= 2


def test_pixels_are_normalised_by_channel_in_the_models_layout(fed):
    got = fed(noise(6, 8), ["N", 3, 6, 8], "float32", "mean = [0.485, 0.456, 0.406]; std = [0.229, 0.224, 0.225]")
    wanted = (noise(6, 8) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(got, wanted.transpose(2, 0, 1)[None], atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "keys", "wanted"),
    [
        ("float32", "", [1, 0, 0]),
        ("float16", "pixel_max = 255", [255, 0, 0]),
        ("float32", "pixel_max = 255; mean = 127.5; std = 127.5", [1, -1, -1]),
        ("float32", "channel_order = 'BGR'; mean = [0, 0, 0.5]", [0, 0, 0.5]),
        ("int32", "", [255, 0, 0]),
        ("int8", "", [127, -128, -128]),
        ("uint8", "mean = 0.5; std = 0.5; scale = 0.01; zero_point = 90", [190, 0, 0]),
    ],
)
def test_red_in_each_kind_of_unit(fed, dtype, keys, wanted):
    assert fed(quarters(), [1, 8, 8, 3], dtype, keys)[0, 0, 0].tolist() == wanted


def test_a_tflite_models_own_quantisation_is_used(project, plan):
    models.tflite_int8(project / "m.tflite", inputs=(0.01, -5))
    grey = noise(8, 64)[..., 0]
    Image.fromarray(grey).save(project / "a.png")
    made = plan(toml='[[models]]\nfile = "m.tflite"\ninputs.x = { file = "a.png", mean = 0.5, std = 0.5 }')
    assert np.abs((made.input() + 5) * 0.01 - (grey / 127.5 - 1)).max() <= 0.00501


@pytest.mark.parametrize(
    ("shape", "keys", "wanted"),
    [
        (["batch", "num_channels", "height", "width"], "", [1, 3, 6, 8]),
        ([None, None, None, 3], "", [1, 6, 8, 3]),
        ([None, None, None, None], "layout = 'NHWC'", [1, 6, 8, 3]),
        ([1, 3, 12, "width"], "", [1, 3, 12, 16]),
        ([2, 5, 5, 1], "", [2, 5, 5, 1]),
        ([1, 28, 28], "", [1, 28, 28]),
        ([5, 5, 4], "", [5, 5, 4]),
    ],
)
def test_the_layout_follows_from_the_shape(fed, shape, keys, wanted):
    assert list(fed(noise(6, 8), shape, "float32", keys).shape) == wanted


def test_flags_choose_the_open_sizes(fed):
    assert fed(noise(6, 8), [1, 3, "H", "W"], flags=["H=10", "W=12"]).shape == (1, 3, 10, 12)


@pytest.mark.parametrize("keys", ["antialias = true", "antialias = false"])
def test_the_centre_is_kept_or_the_whole_is_stretched_or_padded(fed, keys):
    stripes = np.array([[RED, GREEN, GREEN, BLUE]] * 2, np.uint8)
    assert (fed(stripes, [2, 2, 3], keys=keys) == GREEN).all()
    stretched = fed(stripes, [4, 4, 3], keys=f"{keys}; fit = 'stretch'")
    assert (stretched == stripes[0]).all()
    padded = fed(stripes, [4, 4, 3], keys=f"{keys}; fit = 'pad'")
    assert (padded[1:3] == stripes).all() and not padded[[0, 3]].any()


def test_a_crop_rounds_as_torchvision_does(fed):
    """Resize(floor(20 / 0.875)) makes 50x37 into 29x22, and CenterCrop(20) starts at round(4.5) = 4."""
    wanted = np.asarray(Image.fromarray(noise(37, 50)).resize((29, 22), Image.Resampling.BICUBIC))[1:21, 4:24]
    assert (fed(noise(37, 50), [20, 20, 3], keys="crop_fraction = 0.875; interpolation = 'bicubic'") == wanted).all()


def test_without_antialiasing_only_the_nearest_four_pixels_count(fed):
    pixels = noise(32, 32)
    middles = pixels.reshape(8, 4, 8, 4, 3)[:, 1:3, :, 1:3].mean(axis=(1, 3))
    assert np.abs(fed(pixels, [8, 8, 3], keys="antialias = false") - middles).max() <= 1


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
def test_a_photo_is_turned_upright(fed, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held upright, so viewers turn the stored pixels clockwise.
    stored = np.rot90(quarters(16))
    got = fed(stored, [16, 16, 3], name=name, exif=exif, lossless=True, quality=100, subsampling=0)
    assert np.abs(got.astype(int) - quarters(16)).max() <= 2


@pytest.mark.parametrize(("mode", "name"), [("RGBA", "a.png"), ("P", "a.png"), ("CMYK", "a.jpg")])
def test_other_colour_modes_become_rgb(fed, mode, name):
    got = fed(Image.fromarray(quarters(16)).convert(mode), [16, 16, 3], name=name, quality=100)
    assert np.abs(got.astype(int) - quarters(16)).max() <= 2


def test_grey_goes_both_ways_and_sixteen_bits_are_scaled(fed):
    assert (fed(np.full((5, 5), 0x8040, np.uint16), [5, 5, 3]) == 0x80).all()
    assert (fed(Image.new("LA", (5, 5), (7, 255)), [5, 5, 3]) == 7).all()
    assert fed(quarters(), [1, 1, 8, 8])[0, 0, 0, 0] == 76  # Red's share of white, by ITU-R 601.


@pytest.mark.parametrize("shape", [["bytes"], [1, "bytes"]])
def test_an_input_of_encoded_bytes_gets_the_file_as_it_is(project, fed, shape):
    assert fed(quarters(), shape, name="a.jpg").tobytes() == (project / "a.jpg").read_bytes()


def test_a_folder_of_photos_is_a_data_set(project, cli):
    """The class is the strongest colour. What else lies in the folder is no sample."""
    nodes = [("ReduceMean", ["x"], ["y"], {"axes": [2, 3], "keepdims": 0})]
    models.onnx_graph(project / "m.onnx", nodes, {"x": ("float32", ["N", 3, 4, 4])}, {"y": ("float32", ["N", 3])})
    (project / "photos").mkdir()
    for name, colour in {"1.jpg": RED, "2.png": GREEN, "10.webp": BLUE, "11.png": BLUE}.items():
        Image.new("RGB", (9, 7), colour).save(project / "photos" / name)
    (project / "photos/truth.txt").write_text("0\n1\n2\n0")
    (project / "photos/Thumbs.db").write_bytes(b"\xd0\xcf")
    lines = ["dataset.inputs.x = { file = 'photos/*', mean = 0.5, std = 0.5 }", "dataset.labels = 'photos/truth.txt'"]
    lines.append("dataset.in_number_order = true")
    (project / "dgcloud.toml").write_text(entry(*lines, "timing = { min_secs = 0, warmup_min_secs = 0 }"))
    done = cli("submit", "--json")
    assert done.returncode == 0 and '"top_1": 0.75' in done.stdout
    assert "photos are resized and cropped to 4x4, as RGB, normalised" in " ".join(done.stderr.split())


def test_each_photo_of_a_folder_is_one_string(project, plan, no_runtimes):
    models.onnx_identity(project / "m.onnx", "string", [1])
    for name in ("a.jpg", "b.jpg"):
        (project / name).write_bytes(b"\xff\xd8\0\1\0")
    made = plan(toml=entry('dataset.inputs.x = { dtype = "string", shape = [1], file = "*.jpg" }'))
    assert [step.inputs[0].blob.size_bytes for step in made.workload.steps()] == [9, 9]


def png_header(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


def encoded(pixels, image_format):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, image_format)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.jpg", b"", "b.jpg is damaged, or is not an image"),
        ("b.jpg", b"<html>Not found</html>", "b.jpg is in the HTML format"),
        ("b.jpg", encoded(noise(64, 64), "JPEG")[:-900], "b.jpg is cut off or damaged"),
        ("b.png", encoded(noise(64, 64), "PNG")[:-900], "b.png is cut off or damaged"),
        ("b.webp", encoded(noise(64, 64), "WEBP")[:-900], "b.webp is"),
        ("b.png", png_header(12_000, 12_000), "b.png is 12000x12000, over the limit"),
        ("b.png", png_header(2**31 - 1, 2**31 - 1), "b.png has over 120,000,000 pixels"),
        ("b.png", encoded(noise(1, 60_000), "PNG"), "b.png, once resized, is 3840000x64"),
        ("b.wav", b"RIFF", "photos/a.png and photos/b.wav are different kinds"),
    ],
    ids=range(9),
)
def test_a_bad_photo_is_refused_by_name(project, refusal, name, content, message):
    models.onnx_identity(project / "m.onnx", "float32", [1, 3, 64, 64])
    (project / "photos").mkdir()
    Image.fromarray(quarters()).save(project / "photos/a.png")
    (project / "photos" / name).write_bytes(content)
    assert message in refusal(toml=entry("dataset.inputs.x.file = 'photos'"))


@pytest.mark.parametrize(
    ("dtype", "shape", "line", "message"),
    [
        ("float32", [1, 784], "inputs.x = { file = 'a.png' }", "not a picture of 1, 3 or 4 channels"),
        ("float32", [1, 3, 8, 3], "inputs.x = { file = 'a.png' }", "does not show where its channels are"),
        ("float32", [1, 3, 8, 8], "inputs.x = { file = 'a.png', layout = 'nhwc' }", "channels as NHWC"),
        ("float32", [1, 3, 8, 8], "inputs.x = { file = 'a.png', mean = 127.5 }", "pixel_max = 255"),
        ("float32", [1, 3, 8, 8], "inputs.x = { file = 'a.png', std = 0 }", "greater than 0"),
        ("float32", [1, 1, 8, 8], "inputs.x = { file = 'a.png', mean = [0, 0, 0] }", "has 3 numbers"),
        ("float32", [1, 3, 8, 8], "inputs.x = { file = 'a.png', scale = 2 }", "takes floats"),
        ("float32", [1, 3, 8, 8], "inputs.x = { file = 'a.png', sample_rate = 8000 }", "is for sound"),
        ("float32", [1, 3, 8, 8], "inputs.x = { file = 'a.npy', mean = 0.5 }", "`mean` is for photos"),
        ("float32", [1, 3, 8, 8], "inputs.x = { mean = 0.5 }", "needs a photo"),
        ("float32", [1, 3, 8, 8], "outputs.y = { file = 'a.png' }", "an image, not a tensor"),
        ("float32", [1, 3, "H", "W"], "inputs.x = { file = 'a.png', crop_fraction = 0.9 }", "Add `shape`"),
        ("float32", [4, 3, 8, 8], "dataset.inputs.x = { file = 'a.png' }", "4 photos at once"),
        ("uint8", [1, 3, 8, 8], "inputs.x = { file = 'a.png', mean = 0.5 }", "does not state its quantisation"),
        ("uint8", ["bytes"], "inputs.x = { file = 'a.png', mean = 0.5 }", "`mean` does nothing"),
    ],
    ids=range(15),
)
def test_settings_that_cannot_apply_are_refused(project, refusal, dtype, shape, line, message):
    models.onnx_identity(project / "m.onnx", dtype, shape)
    Image.fromarray(quarters()).save(project / "a.png")
    np.save(project / "a.npy", np.zeros((1, 3, 8, 8), "f4"))
    assert message in refusal(toml=entry(line))


def test_too_many_photos_are_refused_before_any_is_decoded(project, refusal):
    models.onnx_identity(project / "m.onnx", "float32", [1, 3, 4096, 4096])
    for number in range(10):
        (project / f"{number}.jpg").write_bytes(b"")
    assert "10 files, once decoded: 1,920 MiB is over the limit" in refusal(toml=entry("dataset.inputs.x.file='*.jpg'"))


def test_the_host_has_no_limit_of_an_apk(project, plan, refusal, monkeypatch):
    monkeypatch.setattr("dgcloud.suite.data.limits.MAX_CONTENT_BYTES", 1000)
    models.onnx_identity(project / "m.onnx", "float32", [1, 3, 8, 8])
    for number in range(3):
        Image.fromarray(noise(8, 8, number)).save(project / f"{number}.png")
    assert "one APK's content" in refusal(toml=entry("dataset.inputs.x.file = '*.png'"))
    assert len(plan(for_phones=False).workload.steps()) == 3
