"""Image files as cameras and screenshots save them, and those that must be refused."""

import io
import struct
import zlib

import pytest
from PIL import Image, ImageOps, PngImagePlugin

from tests.images.pictures import message, paint, saved
from tests.images.programs import TWINS, refusal, result, run, score

MODEL = TWINS / "idefics3/hf"
PICTURE = paint(61, 43, 3)


def read(file):
    return score(MODEL, {"messages": [message(file, "What is it?")]})


def as_viewed(file):
    """A plain PNG of what Pillow shows, on white."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    white = Image.new("RGBA", picture.size, "white")
    return saved(Image.alpha_composite(white, picture).convert("RGB"))


def turned(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(PICTURE, kind, exif=exif)


def translucent(mode="RGBA"):
    picture = PICTURE.convert(mode)
    picture.putalpha(paint(61, 43, 4).convert("L"))
    return picture


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, rows, interlaced=False):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, interlaced))
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def rows_of(left=0, top=0, across=1, down=1, repeats=1):
    return [
        bytes(
            v
            for x in range(left, 61, across)
            for v in PICTURE.getpixel((x, y))
            for _ in range(repeats)
        )
        for y in range(top, 43, down)
    ]


def with_gamma():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100000))
    return saved(PICTURE, pnginfo=chunks)


def with_late_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(PICTURE)
    return file[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + file[-12:]


STRAY = saved(PICTURE, "JPEG").replace(b"\xff\xda", b"abc\xff\xda", 1)
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]
SAVED = {
    **{f"JPEG turned {code}": turned("JPEG", code) for code in range(1, 9)},
    "PNG turned": turned("PNG", 6),
    "WebP turned": turned("WEBP", 8),
    "progressive JPEG": saved(PICTURE, "JPEG", progressive=True),
    "JPEG with a trailer": saved(PICTURE, "JPEG") + b"a phone's video" * 100,
    "grey JPEG": saved(PICTURE.convert("L"), "JPEG"),
    "CMYK JPEG": saved(
        Image.merge("CMYK", [*PICTURE.split(), paint(61, 43, 5).convert("L")]), "JPEG"
    ),
    "alpha": saved(translucent()),
    "grey": saved(PICTURE.convert("L")),
    "grey and alpha": saved(translucent("LA")),
    "one bit": saved(PICTURE.convert("1")),
    "palette": saved(PICTURE.quantize(16), transparency=2),
    "16 bits": png(61, 43, 16, rows_of(repeats=2)),
    "interlaced": png(
        61, 43, 8, [row for step in ADAM7 for row in rows_of(*step)], interlaced=True
    ),
    "gamma": with_gamma(),
    "EXIF after the pixels": with_late_exif(),
    "JPEG with stray bytes": STRAY,
    "WebP": saved(PICTURE, "WEBP"),
    "WebP with alpha": saved(translucent(), "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", SAVED)
def test_reads_what_a_viewer_shows(name):
    assert read(SAVED[name]) == read(as_viewed(SAVED[name]))


def test_one_pixel_shows():
    other = PICTURE.copy()
    other.putpixel((30, 20), (255, 0, 255))
    assert read(saved(other)) != read(saved(PICTURE))


def test_grey_of_16_bits_is_scaled_and_not_clipped():
    grey = PICTURE.convert("L")
    deep = Image.frombytes("I;16", grey.size, bytes(v for v in grey.tobytes() for _ in range(2)))
    assert read(saved(deep)) == read(saved(grey))


def huge_jpeg():
    file = bytearray(saved(PICTURE, "JPEG"))
    struct.pack_into(">HH", file, file.index(b"\xff\xc0") + 5, 32000, 32000)
    return bytes(file)


def half(file):
    return file[: len(file) * 3 // 4]


REFUSED = {
    "cut-off PNG": (half(saved(PICTURE)), "damaged or cut off"),
    "cut-off JPEG": (half(saved(PICTURE, "JPEG")), "damaged or cut off"),
    "cut-off JPEG with stray bytes": (half(STRAY), "damaged or cut off"),
    "cut-off JPEG with an end": (half(STRAY) + b"\xff\xd9", "damaged or cut off"),
    "JPEG with no tables": (STRAY.replace(b"\xff\xdb", b"\xff\xfe"), "damaged or cut off"),
    "cut-off WebP": (half(saved(PICTURE, "WEBP")), "cut off"),
    "PNG's first bytes": (saved(PICTURE)[:20], "damaged or cut off"),
    "text": (b"<html>Not found</html>", "not a PNG, JPEG or WebP"),
    "empty": (b"", "not a PNG, JPEG or WebP"),
    "GIF": (saved(PICTURE, "GIF"), "not a PNG, JPEG or WebP"),
    "PNG of a billion pixels": (png(32000, 32000, 8, []), "32000 by 32000 pixels, and the most"),
    "JPEG of a billion pixels": (huge_jpeg(), "32000 by 32000 pixels, and the most"),
    "one long line": (png(100_000_000, 1, 8, []), "the longest side"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses(name, tmp_path):
    file, reason = REFUSED[name]
    (tmp_path / "photo.png").write_bytes(file)
    assert reason in refusal(run("generate", MODEL, "--image", tmp_path / "photo.png", "-p", "Hi"))


def test_a_large_file_is_refused_unread(tmp_path):
    with (tmp_path / "film.mov").open("wb") as file:
        file.truncate(1 << 40)
    said = refusal(run("generate", MODEL, "--image", tmp_path / "film.mov", "-p", "Hi"))
    assert "film.mov: it has 1048576 MiB" in said


@pytest.mark.parametrize("name", ["qwen3_vl", "gemma4", "idefics3"])
@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (1, 5000)])
def test_takes_any_proportions(name, size, tmp_path):
    file = tmp_path / "écran 1.png"
    paint(*size, 6).save(file)
    flags = ("--image", file, "-p", "Hi", "-n", 2, "--ignore-eos", "--json")
    assert len(result(run("generate", TWINS / name / "hf", *flags))["tokens"]) == 2
