"""Photos and recordings as phones and recorders write them."""

import io
import struct
import sys
import tracemalloc

import av
import numpy as np
import pillow_heif
import pytest
import soundfile
import soxr
from PIL import Image, TiffImagePlugin

from dgcloud.errors import UsageError
from dgcloud.suite.config.data_tables import InputTable
from dgcloud.suite.data import file_types, photo_files, photo_opening
from dgcloud.suite.data.slot import Slot
from dgcloud.suite.data.sound_files import open_recording
from dgcloud.suite.data.sounds import Sounds
from tests.support import models
from tests.support.suite.samples import entry

TONE = (np.sin(np.arange(8000) / 9) * 16384).round().astype("<i2")
PIXELS = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8).repeat(32, 0).repeat(48, 1)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


@pytest.fixture
def fed(project, plan):
    """What an input gets from a file. The default input takes sound."""

    def call(name, content, dtype="float32", shape=(None,), keys=""):
        models.onnx_identity(project / "m.onnx", dtype, list(shape))
        (project / name).write_bytes(content)
        return plan(toml=entry(f"inputs.x = {{ file = '{name}'{keys} }}"), for_phones=False).input()

    return call


@pytest.fixture
def photo(fed):
    return lambda name, content: fed(name, content, "uint8", [1, "H", "W", 3])[0].astype(int)


@pytest.fixture
def no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for module in (photo_files, photo_opening):
        monkeypatch.setattr(module, "readable_formats", lambda: photo_opening.PILLOW_FORMATS)


def refused(call, *arguments):
    with pytest.raises(UsageError) as raised:
        call(*arguments)
    return str(raised.value)


def image_file(pixels, image_format, **options):
    pillow_heif.register_heif_opener()
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, image_format, **options)
    return content.getvalue()


def tiff_file(samples, **tags):
    """An uncompressed TIFF of 2x1 pixels, with a strip for each item of `samples`."""
    numbers = {"bits": 258, "photometric": 262, "channels": 277, "planar": 284, "sample_format": 339}
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    directory.update({256: 2, 257: 1, 262: 1} | {numbers[name]: value for name, value in tags.items()})
    directory[279] = tuple(map(len, samples))
    directory[273] = tuple(len(samples[0]) * place for place in range(len(samples)))
    content = io.BytesIO()
    directory.save(content)
    return content.getvalue() + b"".join(samples)


def sound_file(sound_format, samples=TONE):
    content = io.BytesIO()
    soundfile.write(content, samples, 16_000, format=sound_format)
    return content.getvalue()


def phone_recording(container, codec):
    content = io.BytesIO()
    with av.open(content, "w", format=container) as file:
        stream = file.add_stream(codec, rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(TONE[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = 16_000, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()


@pytest.mark.parametrize("image_format", ["HEIF", "TIFF", "AVIF", "JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("name", ["IMG_1.HEIC", "a.jpg", "a.bin", "download"])
def test_a_photo_is_decoded_upright_whatever_it_is_called(photo, image_format, name):
    exif = Image.Exif()
    exif[0x112] = 6
    got = photo(name, image_file(np.rot90(PIXELS), image_format, exif=exif.tobytes()))
    assert np.abs(got - PIXELS).mean() < 5


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("trailer", [b"", b"\xff", b"\0\0\x01\x0aPanorama\xff\xe3\xff\xc0\0\x09\xff\xd8SEFT"])
def test_a_jpeg_needs_its_pixels_but_no_end_marker(photo, options, trailer):
    whole = image_file(NOISE, "JPEG", **options)
    assert np.array_equal(photo("a.jpg", whole[:-2] + trailer), photo("b.jpg", whole))
    for lost_bytes in (40, 700, 2000):
        assert "cut off or damaged" in refused(photo, "a.jpg", whole[:-lost_bytes])


def test_a_jpeg_that_lacks_scans_or_rows_is_cut_off(photo):
    progressive = image_file(NOISE, "JPEG", progressive=True)
    assert "cut off" in refused(photo, "a.jpg", progressive[: progressive.rindex(b"\xff\xda")])
    assert "cut off" in refused(photo, "a.jpg", image_file(NOISE, "JPEG")[:-1000] + b"\xff\xd9")
    assert "cut off" in refused(photo, "a.jpg", image_file(NOISE, "JPEG")[:-1000] + b"\xff\xff\xd9")
    assert np.all(photo("a.jpg", image_file(np.full_like(NOISE, 128), "JPEG")) == 128)


@pytest.mark.parametrize(
    "content",
    [
        tiff_file([b"\x40\x0f\xff"], bits=12),
        tiff_file([b"\xff\xbf\0\0"], bits=16, photometric=0),
        tiff_file([b"\xbf\0"], bits=8, photometric=0),
    ],
    ids=["12 bits", "16 bits, white is zero", "8 bits, white is zero"],
)
def test_a_grey_tiff_is_scaled_by_its_own_white(photo, content):
    assert photo("a.tif", content)[0, :, 0].tolist() == [64, 255]


def test_a_tiffs_thumbnail_is_passed_over(photo):
    picture = Image.fromarray(PIXELS)
    picture.encoderinfo = {"tiffinfo": {254: 0}}
    content = image_file(NOISE[:8, :8], "TIFF", tiffinfo={254: 1}, save_all=True, append_images=[picture])
    assert np.array_equal(photo("a.tif", content), PIXELS)


def deep_jpeg_2000():
    """Its header states 16 bits for each of three channels."""
    return image_file(PIXELS, "JPEG2000").replace(b"\7\1\1" * 3, b"\x0f\1\1" * 3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.dng", image_file(PIXELS, "TIFF"), "a camera's raw file"),
        ("a.tif", image_file(PIXELS, "TIFF", tiffinfo={50706: b"\1\4\0\0"}), "a camera's raw file"),
        ("a.tif", image_file(np.ones((4, 4), "f4"), "TIFF"), "float values"),
        ("a.heic", image_file(NOISE, "HEIF")[:-900], "cut off or damaged"),
        ("a.jpg", sound_file("FLAC"), "in the FLAC format"),
        ("a.mov", phone_recording("mov", "aac"), "a video's frames"),
        ("a.tif", tiff_file([b"\x80\x7f"], bits=8, sample_format=2), "signed"),
        ("a.tif", tiff_file([bytes(4)] * 3, bits=(16,) * 3, channels=3, photometric=2, planar=2), "separate planes"),
        ("a.tif", image_file(PIXELS, "TIFF", tiffinfo={254: 1, 330: (8,)}), "only its thumbnail"),
        ("a.jp2", deep_jpeg_2000(), "more than 8 bits"),
    ],
    ids=range(10),
)
def test_what_is_no_photo_is_named(photo, name, content, message):
    assert message in refused(photo, name, content)


@pytest.mark.parametrize("sound_format", ["WAV", "CAF", "AIFF", "FLAC", "RF64", "AU"])
@pytest.mark.parametrize("name", ["a.caf", "a.wav", "a.raw", "recording"])
def test_a_recording_is_decoded_whatever_it_is_called(fed, sound_format, name):
    assert np.array_equal(fed(name, sound_file(sound_format)) * 32768, TONE)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mp3", sound_file("MP3")),
        ("a.ogg", sound_file("OGG")),
        ("memo.m4a", phone_recording("ipod", "aac")),
        ("memo.bin", phone_recording("3gp", "aac")),
        ("browser.wav", phone_recording("webm", "libopus")),
        ("memo.caf", phone_recording("caf", "alac")),
    ],
    ids=range(6),
)
def test_a_compressed_recording_starts_on_time(fed, name, content):
    got = fed(name, content, shape=[7000], keys=", sample_rate = 16000")
    assert np.abs(got - TONE[:7000] / 32768).mean() < 0.03


def test_a_long_mp3_is_the_same_as_when_decoded_in_one_piece(fed):
    content = sound_file("MP3", np.sin(np.arange(300_000) / 9) / 2)
    np.testing.assert_allclose(fed("a.mp3", content), soundfile.read(io.BytesIO(content))[0], atol=1e-4)


def streamed_mp3(samples):
    """Its bit rate varies, and it lacks the first frame, in which the encoder states the length."""
    content = sound_file("MP3", samples)
    return content[content.index(b"\xff\xf3", 4) :]


def mp3_in_wav(content):
    layout = struct.pack("<HHIIHHH", 0x55, 1, 16_000, 4000, 1, 0, 12) + struct.pack("<HIHHH", 1, 2, 144, 1, 0)
    chunks = b"fmt " + struct.pack("<I", len(layout)) + layout + b"data" + struct.pack("<I", len(content)) + content
    return b"RIFF" + struct.pack("<I", len(chunks) + 4) + b"WAVE" + chunks


def streamed_flac():
    content = bytearray(sound_file("FLAC"))
    content[22:26] = bytes(4)  # The count of samples.
    return bytes(content)


LOUD_THEN_SILENT = np.concatenate([np.random.default_rng(0).uniform(-0.5, 0.5, 8000), np.zeros(40_000)])


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        ("a.mp3", streamed_mp3(LOUD_THEN_SILENT), 48_000),
        ("a.mp3", streamed_mp3(LOUD_THEN_SILENT[::-1]), 48_000),
        ("a.mp3", sound_file("MP3") * 2, 16_000),
        ("a.wav", mp3_in_wav(streamed_mp3(LOUD_THEN_SILENT)), 48_000),
        ("a.ogg", sound_file("OGG") + sound_file("OGG"), 15_800),
        ("a.flac", streamed_flac(), 8000),
        ("a.wv", phone_recording("wv", "wavpack"), 8000),
        ("a.mp2", phone_recording("mp2", "mp2"), 8000),
    ],
    ids=range(8),
)
def test_a_recording_that_does_not_state_its_length_is_read_to_its_end(fed, name, content, count):
    assert count <= len(fed(name, content)) < count + 3000


ID3_V1 = b"TAG" + bytes(124) + b"\xff"
ID3_V2 = b"ID3\3\0\0\0\0\0\x64" + bytes(100)


def count_by_ffmpeg(content):
    with av.open(io.BytesIO(content)) as container:
        return sum(frame.samples for frame in container.decode(audio=0))


@pytest.mark.parametrize("silent_count", [0, 1000, 3000, 40_000])
@pytest.mark.parametrize("tags", [(b"", b""), (ID3_V2, ID3_V1)], ids=["bare", "tagged"])
def test_an_mp3_with_no_length_header_loses_no_sample(fed, no_extra, capfd, silent_count, tags):
    content = streamed_mp3(LOUD_THEN_SILENT[: 8000 + silent_count])
    assert len(fed("a.mp3", content.join(tags))) == count_by_ffmpeg(content)
    assert capfd.readouterr().err == ""


def test_an_mp3_stream_may_stop_at_any_byte(tmp_path, no_extra):
    content = streamed_mp3(LOUD_THEN_SILENT[:12_000])
    last_frame, path = content.rindex(b"\xff\xf3"), tmp_path / "a.mp3"
    whole_count = count_by_ffmpeg(content)
    for end in range(last_frame, len(content)):
        path.write_bytes(content[:end])
        with open_recording(path, "a.mp3") as recording:
            assert sum(map(len, recording.blocks)) in (whole_count - 576, whole_count)


@pytest.mark.parametrize(
    "content",
    [
        sound_file("MP3") * 2,
        sound_file("MP3") + streamed_mp3(TONE[:100]),
        ID3_V2 * 2 + sound_file("MP3") + ID3_V1 + sound_file("MP3", TONE[:100]),
        mp3_in_wav(streamed_mp3(LOUD_THEN_SILENT)),
    ],
    ids=["joined", "joined to a short one", "joined with tags", "in a WAV file"],
)
def test_without_the_extra_no_recording_is_read_in_part(fed, no_extra, content):
    assert "`media` extra" in refused(fed, "a.mp3", content)


@pytest.mark.parametrize("tag", [ID3_V1, b"APETAGEX" + bytes(range(128)) * 2], ids=["ID3", "APE"])
def test_a_tag_after_an_mp3_is_no_sound(fed, no_extra, tag):
    assert len(fed("a.mp3", sound_file("MP3") + tag)) == len(TONE)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_piped_w64_is_read_without_a_traceback(fed):
    content = bytearray(sound_file("W64"))
    struct.pack_into("<q", content, 16, -1)
    struct.pack_into("<q", content, content.index(b"data") + 16, 2**63 - 1)
    assert np.array_equal(fed("a.w64", content) * 32768, TONE)


def test_a_tag_before_a_wav_does_not_cost_its_end(fed):
    try:
        samples = fed("a.wav", ID3_V2 + sound_file("WAV"))
    except UsageError as error:  # Only recent FFmpeg reads past the tag.
        assert "Convert it" in str(error)
    else:
        assert np.array_equal(samples * 32768, TONE)


@pytest.mark.parametrize(
    "content",
    [*map(sound_file, ["MP3", "AIFF", "CAF", "AU", "W64", "RF64", "FLAC"]), phone_recording("webm", "libopus")],
    ids=range(8),
)
def test_a_cut_off_recording_is_not_padded(fed, content):
    assert "cut off" in refused(fed, "a.wav", content[: len(content) * 3 // 5])


@pytest.mark.parametrize("image_format", ["TGA", "QOI", "PCX", "ICO"])
def test_a_rarer_picture_is_not_taken_for_numbers(fed, image_format):
    assert "Convert it" in refused(fed, f"a.{image_format}", image_file(PIXELS, image_format), "uint8", [1, 8, 8, 3])


def test_without_the_extra_the_format_and_the_remedy_are_named(fed, photo, no_extra):
    said = refused(photo, "a.jpg", image_file(PIXELS, "HEIF"))
    assert "a HEIC photo" in said and "`media` extra" in said
    said = refused(fed, "a.m4a", phone_recording("ipod", "aac"))
    assert "in the MP4 format" in said and "`media` extra" in said


def test_a_playlist_opens_no_other_file(fed, project):
    (project / "other.wav").write_bytes(sound_file("WAV"))
    assert "a.m4a is" in refused(fed, "a.m4a", b"ffconcat version 1.0\nfile other.wav\n")


@pytest.mark.parametrize(
    ("riff_bytes", "data_bytes", "tail"),
    [
        (16_036, 32_000, b""),
        (16_036, 8000, b""),
        (16_044, 16_044, b""),
        (0, 0, b""),
        (36, 0, b""),
        (4132, 4096, b""),
        (2**31 - 1, 2**31 - 1, b""),
        (16_048, 16_000, b"note\4\0\0\0text"),
        (16_036, 16_000, b"TAG" + b"title" * 25),
        (16_036, 16_000, bytes(400)),
    ],
    ids=range(10),
)
def test_a_wav_is_read_whole_whatever_sizes_it_states(fed, riff_bytes, data_bytes, tail):
    content = bytearray(sound_file("WAV") + tail)
    struct.pack_into("<I", content, 4, riff_bytes)
    struct.pack_into("<I", content, 40, data_bytes)
    assert np.array_equal(fed("a.wav", content) * 32768, TONE)


def test_only_the_needed_start_of_a_long_recording_is_read(tmp_path):
    samples = np.resize(TONE, 48_000 * 120)
    soundfile.write(tmp_path / "a.wav", samples, 48_000)
    table = InputTable(file=tmp_path / "a.wav", sample_rate=16_000)
    sounds = Sounds(Slot("x", "float32", [16_000], "x"), table, print)
    tracemalloc.start()
    (got,) = sounds.read(table.file, "a.wav", max_windows=1)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < samples.nbytes / 4
    np.testing.assert_allclose(got, soxr.resample(samples / np.float32(32768), 48_000, 16_000)[:16_000], atol=1e-6)


@pytest.mark.parametrize("start", [b"ID3", b"BM", b"\xff\xd8\xff", b"caff", b"\xff\xfb\x90", b"II*\0", b"\0\0\1\0"])
def test_raw_pixels_that_begin_like_a_format_stay_raw(fed, start):
    content = start + NOISE.tobytes()[len(start) :]
    assert fed("a.bin", content, "uint8", NOISE.shape).tobytes() == content


def test_ordinary_tensors_have_no_known_format(tmp_path):
    random = np.random.default_rng(0)
    arrays = [np.arange(200), np.arange(1, 200), np.zeros(200), np.ones(200), *random.normal(0, 50, (40, 200))]
    for array in arrays:
        for dtype in ("i1", "i2", "i4", "i8", "f2", "f4"):
            array.astype(int).astype(dtype).tofile(tmp_path / "a.bin")
            assert file_types.type_of(tmp_path / "a.bin") is None


def test_an_archive_is_not_taken_for_numbers(fed):
    content = io.BytesIO()
    np.savez(content, TONE)
    assert "in the ZIP format, not a tensor" in refused(fed, "a.bin", content.getvalue())
