import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.compiled import twins
from support.tracing import capture

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight._ir.interpreter import interpret
from rushlight.errors import CaptureError, DomainError
from rushlight.graph import Graph, Session
from rushlight.vision import io as images
from rushlight.vision.transforms.v2.functional import to_dtype

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), dtype=np.uint8)
GREY, COLOUR, PALETTE, GREY_ALPHA, COLOUR_ALPHA = 0, 2, 3, 4, 6
ADAM7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
DEEP = np.random.default_rng(1).integers(0, 2**16, (5, 7, 4), dtype=np.uint16)


def as_tensor(data):
    return rushlight.tensor(np.frombuffer(data, np.uint8))


def png(samples, colour_type, depth=8, interlaced=False, **chunks):
    """A file made without Pillow, which cannot write all of these."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    def filtered(row):
        """By the Sub filter, which looks back a whole pixel."""
        if depth < 8:
            return b"\0" + np.packbits(np.unpackbits(row.astype(np.uint8)[:, None], 1)[:, -depth:]).tobytes()
        pixels = row.astype(f">u{depth // 8}").reshape(len(row), -1).view(np.uint8)
        return b"\1" + np.diff(pixels, axis=0, prepend=np.uint8(0)).tobytes()

    passes = [samples[top::down, left::across] for top, down, left, across in ADAM7] if interlaced else [samples]
    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], depth, colour_type, 0, 0, interlaced)
    body = zlib.compress(b"".join(filtered(row) for each in passes for row in each if row.size))
    parts = {"IHDR": header, **chunks, "IDAT": body, "IEND": b""}
    return as_tensor(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(name.encode(), data) for name, data in parts.items()))


def saved(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return as_tensor(file.getvalue())


def channels_last(image):
    assert image.dtype is rushlight.uint8 and image.is_contiguous()
    return image.permute(1, 2, 0).numpy()


@pytest.mark.parametrize(("channels", "colour_type"), [(1, GREY), (2, GREY_ALPHA), (3, COLOUR), (4, COLOUR_ALPHA)])
@pytest.mark.parametrize(("depth", "samples"), [(8, PIXELS), (16, DEEP)])
@pytest.mark.parametrize("interlaced", [False, True])
def test_png_keeps_its_channels_and_all_its_bits(channels, colour_type, depth, samples, interlaced):
    image = images.decode_png(png(samples[..., :channels], colour_type, depth, interlaced))
    np.testing.assert_array_equal(image.permute(1, 2, 0).numpy(), samples[..., :channels], strict=True)


def test_modes_of_16_bits():
    colour = png(DEEP[..., :3], COLOUR, 16, tRNS=DEEP[1, 2, :3].astype(">u2").tobytes())
    luma, alpha = images.decode_png(colour, "GRAY_ALPHA").numpy()
    np.testing.assert_allclose(luma, DEEP[..., :3] @ [0.299, 0.587, 0.114], atol=0.51)
    assert np.argwhere(alpha != 65535).tolist() == [[1, 2]] and alpha[1, 2] == 0
    grey = png(DEEP[..., :2], GREY_ALPHA, 16)
    assert images.decode_png(grey, "RGBA").permute(1, 2, 0).tolist() == DEEP[..., [0, 0, 0, 1]].tolist()
    assert images.decode_png(grey, "RGB").permute(1, 2, 0).tolist() == DEEP[..., [0, 0, 0]].tolist()
    assert images.decode_png(png(DEEP[..., 0], GREY, 16), "RGBA")[3].numpy().min() == 65535
    small = images.decode_png(png(np.array([[1000, 1002], [1004, 1006]]), GREY, 16), "GRAY", size=(1, 1))
    assert (small.dtype, small.item()) == (rushlight.uint16, 1003)
    assert to_dtype(small, rushlight.float32, scale=True).item() == pytest.approx(1003 / 65535)


def test_modes():
    data = png(PIXELS[..., :3], COLOUR)
    luma = PIXELS[..., :3] @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(images.decode_png(data, images.ImageReadMode.GRAY)[0].numpy(), luma, atol=0.51)
    assert images.decode_png(data, "gray_alpha")[1].eq(255).all()
    assert images.decode_png(data, "RGBA")[3].eq(255).all()
    np.testing.assert_array_equal(channels_last(images.decode_png(png(PIXELS, COLOUR_ALPHA), "RGB")), PIXELS[..., :3])
    grey = png(PIXELS[..., :1], GREY)
    np.testing.assert_array_equal(channels_last(images.decode_png(grey, "RGB")), PIXELS[..., [0, 0, 0]])


def test_palette_gives_indices_unless_a_mode_is_asked_for():
    colours = np.array([[9, 8, 7, 0], [50, 60, 70, 128], [255, 0, 1, 255]], np.uint8)
    indices = np.array([[0, 2], [2, 1]])
    data = png(indices, PALETTE, PLTE=colours[:, :3].tobytes(), tRNS=colours[:, 3].tobytes())
    assert images.decode_png(data).tolist() == [indices.tolist()]
    assert images.decode_png(data, size=(4, 4)).tolist() == [indices.repeat(2, 0).repeat(2, 1).tolist()]
    np.testing.assert_array_equal(channels_last(images.decode_png(data, "RGBA")), colours[indices])
    np.testing.assert_array_equal(channels_last(images.decode_png(data, "RGB")), colours[indices, :3])


def test_one_bit_grey_spans_the_range():
    assert images.decode_png(png(np.array([[0, 1, 1]]), GREY, 1)).tolist() == [[[0, 255, 255]]]


@pytest.mark.parametrize(("depth", "one", "white"), [(1, 255, 255), (2, 85, 255), (8, 1, 255), (16, 1, 65535)])
def test_a_transparent_grey_becomes_alpha(depth, one, white):
    data = png(np.array([[0, 1]]), GREY, depth, tRNS=struct.pack(">H", 1))
    assert images.decode_png(data, "GRAY_ALPHA").tolist() == [[[0, one]], [[white, 0]]]
    assert images.decode_png(data).tolist() == [[[0, one]]]


@pytest.mark.parametrize(
    ("mode", "colour", "unchanged", "rgb"),
    [
        ("L", 90, [90], [90, 90, 90]),
        ("RGB", (200, 30, 60), [200, 30, 60], [200, 30, 60]),
        ("CMYK", (255, 0, 55, 0), [0, 255, 200, 255], [0, 255, 200]),
    ],
)
def test_jpeg(mode, colour, unchanged, rgb):
    data = saved(Image.new(mode, (16, 8), colour), quality=100)
    assert images.decode_jpeg(data).shape == (len(unchanged), 8, 16)
    np.testing.assert_allclose(images.decode_jpeg(data)[:, 3, 3].tolist(), unchanged, atol=2)
    np.testing.assert_allclose(images.decode_jpeg([data, data], "RGB")[1][:, 3, 3].tolist(), rgb, atol=2)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_is_applied_on_request(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(Image.fromarray(PIXELS[..., :3]), kind, exif=exif)
    stored = Image.open(io.BytesIO(data.numpy().tobytes()))
    np.testing.assert_array_equal(channels_last(images.decode_image(data)), stored)
    upright = images.decode_image(data, apply_exif_orientation=True)
    np.testing.assert_array_equal(channels_last(upright), ImageOps.exif_transpose(stored))


def exif_of(order, *entries):
    """Each entry is a tag, a type, a count and four bytes."""
    directory = b"".join(struct.pack(order + "HHI4s", *each) for each in entries)
    return (
        b"Exif\0\0" + (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(entries)) + directory
    )


ODD_EXIF = {
    "text_for_a_number": exif_of("<", (0x112, 3, 1, b"\6"), (0x11A, 2, 1, b""), (0x128, 2, 2, b"x")),
    "a_value_past_the_end": exif_of("<", (0x10F, 2, 999, b"\xff\xff"), (0x112, 3, 1, b"\6")),
    "a_broken_directory": exif_of(">", (0x112, 3, 1, b"\0\6"), (0x8825, 4, 1, b"\0\0\0\1")),
    "a_long_orientation": exif_of(">", (0x112, 4, 1, b"\0\0\0\6")),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("name", ODD_EXIF)
def test_odd_exif_tags_are_passed_over(name, kind):
    data = saved(Image.fromarray(PIXELS[..., :3]), kind, exif=ODD_EXIF[name])
    assert images.decode_image(data, apply_exif_orientation=True).equal(images.decode_image(data).mT.flip(2))
    data = saved(Image.fromarray(PIXELS[..., :3]), kind, exif=ODD_EXIF[name][:19])
    assert images.decode_image(data, apply_exif_orientation=True).shape == (3, 5, 7)


def test_a_png_may_have_any_metadata():
    large = zlib.compress(bytes(3_000_000))
    chunks = {"iTXt": b"XML:com.adobe.xmp\0\1\0\0\0" + large, "iCCP": b"p\0\0" + large, "tEXt": b"transparency\0x"}
    data = png(PIXELS[..., :3], COLOUR, pHYs=b"", **chunks)
    data[60] ^= 1
    np.testing.assert_array_equal(channels_last(images.decode_png(data, "RGBA"))[..., :3], PIXELS[..., :3])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_the_limit_on_pixels_is_not_pillows(kind, monkeypatch):
    data = saved(Image.new("L", (64, 48)), kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert images.decode_image(data, "RGB").shape == (3, 48, 64)


def test_too_many_pixels_are_refused_before_they_are_decoded():
    huge = png(PIXELS, COLOUR_ALPHA, IHDR=struct.pack(">IIBBBBB", 2**15, 2**14 + 1, 8, COLOUR_ALPHA, 0, 0, 0))
    with pytest.raises(DomainError, match="too large: it has 536,903,680 pixels, and the limit is 536,870,912"):
        images.decode_png(huge)
    wide = animation("GIF")
    wide[6:10] = 60  # 15,420 pixels each way, in each of three frames
    with pytest.raises(DomainError, match="too large: it has 713,329,200 pixels"):
        images.decode_gif(wide)


def animation(kind):
    first, *rest = (Image.fromarray(np.roll(PIXELS[..., :3], shift, 0)) for shift in range(3))
    return saved(first, kind, save_all=True, append_images=rest, lossless=True)


@pytest.mark.parametrize(("kind", "decode"), [("GIF", images.decode_gif), ("WEBP", images.decode_webp)])
def test_gif_and_webp(kind, decode):
    still = saved(Image.fromarray(PIXELS[..., :3]), kind, lossless=True)
    np.testing.assert_array_equal(channels_last(decode(still)), PIXELS[..., :3])
    assert images.decode_image(still, "GRAY", size=(2, 3)).shape == (1, 2, 3)
    frames = images.decode_image(animation(kind), "RGB", size=(5, 7))
    assert frames.equal(rushlight.stack([decode(still).roll(shift, 1) for shift in range(3)]))


def test_webp_keeps_its_alpha():
    data = saved(Image.fromarray(PIXELS), "WEBP", lossless=True, exact=True)
    np.testing.assert_array_equal(channels_last(images.decode_webp(data)), PIXELS)


def test_size_is_height_then_width_and_interpolates():
    assert images.decode_png(png(PIXELS, COLOUR_ALPHA), size=(3, 9)).shape == (4, 3, 9)
    assert images.decode_png(png(np.array([[0, 100], [100, 200]]), GREY), size=(1, 1)).item() == 100


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_files_round_trip(channels, tmp_path):
    image = rushlight.tensor(PIXELS[..., :channels]).permute(2, 0, 1)
    images.write_png(image, tmp_path / "é.png")
    with Image.open(tmp_path / "é.png") as opened:
        np.testing.assert_array_equal(np.atleast_3d(opened), PIXELS[..., :channels])
    assert images.read_image(tmp_path / "é.png").equal(image)
    assert images.read_file(tmp_path / "é.png").equal(images.encode_png(image))


def test_compression_level_counts():
    blank = rushlight.zeros(1, 64, 64, dtype=rushlight.uint8)
    assert len(images.encode_png(blank, 0)) > 64 * 64 > len(images.encode_png(blank, 9))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WebP", "GIF"])
def test_every_truncation_is_refused_or_loses_nothing(kind):
    data = animation(kind) if kind in ("WebP", "GIF") else saved(Image.fromarray(PIXELS[..., :3]), kind)
    whole = images.decode_image(data)
    for length in range(12, len(data)):
        try:
            assert images.decode_image(data[:length]).equal(whole) and length >= len(data) - 4
        except DomainError as error:
            assert f"the {kind} image is truncated or corrupt" in str(error)


def test_a_flipped_bit_in_a_png_is_refused():
    data = png(PIXELS, COLOUR_ALPHA)
    data[-14] ^= 1
    with pytest.raises(DomainError, match="corrupt"):
        images.decode_png(data)


BYTE = rushlight.zeros(1, dtype=rushlight.uint8)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: images.decode_jpeg(png(PIXELS, COLOUR_ALPHA)), RuntimeError, "expected a JPEG image, got a PNG"),
        (lambda: images.decode_image(saved(Image.new("L", (1, 1)), "BMP")), RuntimeError, "starts with b'BM"),
        (lambda: images.decode_png(BYTE[:0]), RuntimeError, "decode_png: expected a PNG image, got no data"),
        (lambda: images.read_image(__file__), RuntimeError, "test_image_io.py: expected a PNG, JPEG, WebP or GIF"),
        (lambda: images.decode_png("a.png"), TypeError, "as bytes or a tensor"),
        (lambda: images.decode_png(BYTE.float()), RuntimeError, "must be uint8"),
        (lambda: images.decode_png(BYTE[None]), RuntimeError, "must be a vector"),
        (lambda: images.decode_png(BYTE, "BGR"), ValueError, "mode must be one of"),
        (lambda: images.decode_png(BYTE, size=32), ValueError, "height, width"),
        (lambda: images.decode_png(BYTE, size=(0, 3)), ValueError, "positive"),
        (lambda: images.encode_png(rushlight.zeros(3, 2, 2)), RuntimeError, "must be uint8"),
        (lambda: images.encode_png(BYTE.expand(8, 8, 3)), RuntimeError, "1 to 4 channels"),
        (lambda: images.encode_png(BYTE.expand(3, 2, 2), 10), RuntimeError, "from 0 to 9"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("run", [interpret, lambda graph, arrays: Plan(graph)(arrays)], ids=["reference", "native"])
def test_a_declared_shape_decodes_in_a_graph(run):
    def brightness(data):
        return [images.decode_image(data, "RGB", size=(4, 6)).float().mean(0) / 255]

    data = png(PIXELS, COLOUR_ALPHA)
    graph, arrays = capture(brightness, data)
    np.testing.assert_allclose(run(graph, arrays)[0], brightness(data)[0].numpy(), rtol=1e-6)
    with pytest.raises(DomainError, match="expected a PNG, JPEG"):
        run(graph, [np.zeros_like(arrays[0])])
    with pytest.raises(CaptureError, match="depends on values"):
        capture(lambda data: [images.decode_image(data, "RGB")], data)


def test_a_session_runs_calls_whose_sizes_depend_on_values():
    data, graph = png(PIXELS, COLOUR_ALPHA), Graph("images")
    file = graph.argument("file", data.shape, rushlight.uint8)
    image = images.decode_png(file)
    encoded = images.encode_png(255 - image)
    fetches = [image, encoded, images.decode_png(encoded, "RGBA", size=(5, 7))]
    assert [each.shape for each in fetches] == [(None, None, None), (None,), (4, 5, 7)]
    decoded, negative, round_trip = Session(graph).run(fetches, feed={file: data})
    np.testing.assert_array_equal(channels_last(decoded), PIXELS)
    np.testing.assert_array_equal(channels_last(round_trip), 255 - PIXELS)
    assert images.decode_png(negative).equal(round_trip)


def test_compiled_decoding_follows_its_input():
    def program(compile):
        load = compile(lambda data: images.decode_png(data, "RGB", size=(4, 6)) / 255)
        for _ in range(6):
            yield load(images.encode_png(rushlight.randint(256, (3, 5, 7), dtype=rushlight.uint8), 0))

    assert twins(program).native_calls


def test_16_bits_are_kept_by_a_compiled_function_and_refused_by_a_graph():
    def padded(data):
        return rushlight.cat([data, data.new_zeros(600 - len(data))])

    shallow, deep = padded(png(PIXELS, COLOUR_ALPHA)), padded(png(DEEP, COLOUR_ALPHA, 16))
    load = rushlight.compile(lambda data: images.decode_png(data, "RGBA", size=(5, 7)).float())
    for _ in range(5):
        assert load(shallow).permute(1, 2, 0).tolist() == PIXELS.tolist()
    with pytest.warns(UserWarning, match="runs deferred"):
        assert load(deep).permute(1, 2, 0).tolist() == DEEP.tolist()
    graph, _ = capture(lambda data: [images.decode_png(data, "RGBA", size=(5, 7))], shallow)
    with pytest.raises(DomainError, match="has 16-bit samples"):
        Plan(graph)([deep.numpy()])


def test_encoding_and_reading_files_are_not_replayed(tmp_path):
    def encoding(compile):
        encode = compile(lambda image: images.encode_png(image + 1))
        for _ in range(6):
            yield encode(rushlight.randint(3, (1, 9, 9), dtype=rushlight.uint8))

    def reading(compile):
        read = compile(lambda: images.read_file(tmp_path / "file") * 2)
        for value in range(6):
            (tmp_path / "file").write_bytes(bytes([value]))
            yield read()

    assert twins(encoding, warns=["depends on values"]).native_calls == 0
    assert twins(reading, warns=["reads a file"]).native_calls == 0


def test_pillow_is_loaded_on_first_use(monkeypatch):
    script = "import sys, rushlight.vision; sys.exit('PIL' in sys.modules or 'yaml' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ModuleNotFoundError, match=r"rushlight\[vision\]"):
        images.decode_png(BYTE)


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_pythons_bytes_are_decoded(kind):
    image = rushlight.tensor(PIXELS).permute(2, 0, 1)
    data = kind(images.encode_png(image).tolist())
    assert images.decode_png(data).equal(image) and images.decode_image(data).equal(image)
